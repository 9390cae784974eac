"""Users' own parts, through the public interface: modules that get edited, and objects with options."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
import torch

import distfair
from tests.support.worlds import small_tables

SCORES, TRUTH, HISTORY, PROVIDERS = small_tables()
CONSTANT = """
BETTER = "higher"
VALUE = {}
def measure(tally, users): return tally.providers * 0 + VALUE
"""


def job(metrics=(), rerank=("none",), noise=("none",), **sections):
    return {
        "data": {"truth": TRUTH, "history": HISTORY},
        "model": {"scores": SCORES},
        "evaluate": {"k": 3, "rounds": 4, "metrics": list(metrics), "optimum_users": 0},
        "sweep": {"rerank": list(rerank), "noise": list(noise)},
        "cluster": {"workers": 0},
        "tracking": {"enabled": False},
    } | sections


def means(result, metric):
    return result.summary.filter(metric=metric, segment="all")["mean"].to_list()


@pytest.fixture
def lab(monkeypatch):
    """Writes a module of the package `lab`."""
    Path("lab").mkdir()
    monkeypatch.syspath_prepend(Path.cwd())

    def write(name, source):
        Path(f"lab/{name}.py").write_text(source)
        importlib.invalidate_caches()
        return f"lab.{name}"

    yield write
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]


def test_a_module_that_is_edited_after_import_runs_as_it_now_stands(lab):
    module = importlib.import_module(lab("constant", CONSTANT.format(1)))
    folders = set()
    for value in (2, 3):  # Edits of the same size within a second, which Python's own cache misses.
        result = distfair.run(job([lab("constant", CONSTANT.format(value))]))
        assert means(result, "constant") == [value]
        folders.add(str(result.folder))
    assert len(folders) == 2 and importlib.reload(module) is module


def test_warm_workers_run_edited_modules_and_objects_from_a_notebook(lab):
    source = (
        "class Constant:\n    BETTER, VALUE = 'higher', {}\n"
        "    def measure(self, tally, users): return tally.providers * 0 + self.VALUE\nconfigure = Constant\n"
    )
    with distfair.Session(workers=1):
        for value in (2, 3):
            result = distfair.run(job([lab("constant", source.format(value))], cluster={}))
            assert means(result, "constant") == [value] and "Ray" in result.record.hardware
        check_notebook_parts()


def test_a_module_takes_the_column_of_a_newer_built_in_metric_but_not_of_a_leading_one(lab):
    result = distfair.evaluate(SCORES, truth=TRUTH, history=HISTORY, metrics=[lab("popularity", CONSTANT.format(7))])
    assert means(result, "popularity") == [7]
    with pytest.raises(distfair.InputError, match="would take the column ndcg"):
        distfair.evaluate(SCORES, truth=TRUTH, metrics=[lab("ndcg", CONSTANT.format(7))])


def test_helpers_in_a_module_are_not_taken_for_hooks(lab, project):
    helpers = "".join(f"def {name}(): raise SystemError\n" for name in ("fit", "cost", "reach", "configure"))
    kind = lab("plain", helpers + "def lists(users, rounds, strength, received): return rounds.order\n")
    result = distfair.run(project.job(sweep={"rerank": [{"kind": kind, "lambda": 1}]}))
    unchanged, plain = means(result, "ndcg")
    assert plain == unchanged


def test_options_and_names(lab):
    source = (
        "from dataclasses import dataclass\n@dataclass\nclass Skip:\n    start: int = 0\n"
        "    def lists(self, users, rounds, strength, received): return rounds.order[..., self.start :]\n"
        "configure = Skip\n"
    )
    kind = lab("skip", source)
    settings = [{"kind": kind, "lambda": 1, "start": start, "name": f"from-{start}"} for start in (0, 2)]
    result = distfair.run(job(rerank=settings))
    assert [cell.reranker for cell in result.record.cells] == ["none", "from-0", "from-2"]
    unchanged, from_first, from_third = means(result, "ndcg_quality")
    assert unchanged == from_first > from_third
    best = SCORES.filter(user="u0").sort("score", descending=True)["item"]
    lists = distfair.recommend(job(rerank=settings), "from-2:1")
    assert lists.filter(user="u0", round=1)["item"].to_list() == best[2:5].to_list()

    for rerank, words in [
        ([{"kind": kind, "strat": 1}], "has no option strat; did you mean start?"),
        ([{"kind": kind, "start": 1}, {"kind": kind, "start": 2}], "Give one a `name`"),
        ([{"kind": "equity", "start": 1}], "takes no options"),
        ([{"kind": "equity", "lamda": 1}], "did you mean lambda"),
        ([{"kind": "equity", "name": "a:b"}], "cannot name a cell"),
        ([7], "neither a name nor a part"),
    ]:
        with pytest.raises(distfair.InputError, match=words):
            distfair.run(job(rerank=rerank))


def test_a_class_takes_its_options_from_the_setting_and_an_edit_of_it_starts_a_new_run():
    @dataclass
    class Skip:
        start: int

        def lists(self, users, rounds, strength, received):
            return rounds.order[..., self.start :]

    settings = job(rerank=[{"kind": Skip, "start": 2, "lambda": 1}])
    before = distfair.run(settings)
    Skip.lists = lambda self, users, rounds, strength, received: rounds.order
    after = distfair.run(settings)
    assert means(before, "ndcg_quality")[1] < means(after, "ndcg_quality")[1] == 1


def notebook_parts(top):
    """Classes that no worker can import, as in a notebook."""

    @dataclass
    class Head:
        """The attention that the best candidates get."""

        top: int
        BETTER = "lower"

        def measure(self, tally, users):
            return (tally.attention * (users.noiseless.rank < self.top)).sum(2)

    class Reverse:
        """Turns the list round."""

        GOAL = "unfairness"
        ASSUMES = "Users read to the end."

        def lists(self, users, rounds, strength, received):
            return rounds.order[..., : users.k].flip(2)

    class Coin:
        LATENT = False
        NAME = "toss"

        def epsilon(self, uniforms):
            return torch.sign(uniforms - 0.5)

    return {"metrics": [Head(top)], "rerank": [{"kind": Reverse(), "lambda": 1}], "noise": ["none", Coin()]}


def check_notebook_parts():
    """They run on workers, and their options decide the run's folder."""
    result = distfair.run(job(**notebook_parts(1), cluster={}))
    assert "Ray" in result.record.hardware
    assert list(map(str, result.record.cells)) == ["none", "reverse:1", "toss:1", "toss:1,reverse:1"]
    first, last = (0.85**position / (1 + 0.85 + 0.85**2) for position in (0, 2))
    assert means(result, "head")[:2] == pytest.approx([first, last])
    assert result.record.metrics["head"].meaning == "The attention that the best candidates get."
    facts = result.record.policies["reverse"]
    assert (facts.description, facts.goal, facts.assumes) == (
        "Turns the list round.",
        "unfairness",
        "Users read to the end.",
    )

    same, other = (distfair.run(job(**notebook_parts(top), cluster={})) for top in (1, 2))
    assert str(same.folder) == str(result.folder) != str(other.folder)
    assert pl.read_parquet(f"{other.folder}/summary.parquet").filter(metric="head")["mean"][0] > first


def test_annotations_may_name_what_is_imported_only_for_a_type_checker(lab):
    source = (
        "class Skip:\n    def __init__(self, start: Unimported = 0): self.start = start\n"
        "    def lists(self, users, rounds, strength, received): return rounds.order[..., self.start :]\n"
        "configure = Skip\n"
        "def score(users: Unimported, history) -> Unimported: return history.toarray() * 0 + range(history.shape[1])\n"
    )
    kind = lab("annotated", source)
    result = distfair.run(job(rerank=[{"kind": kind, "lambda": 1, "start": 2}], model={"callable": f"{kind}:score"}))
    unchanged, skipped = means(result, "ndcg_quality")
    assert unchanged > skipped
