"""Each page's examples are run from top to bottom, in a folder of small generated tables.

A block whose first line is `# NAME.yaml` or `# NAME.py` is saved under that name. Other Python is executed, and other
YAML is checked as part of a job. A `distfair` command is run; in a block marked `console`, which needs something that
a test does not have, it is only parsed.
"""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer.main
import yaml

import distfair
from distfair.cli import app
from distfair.job.load import load_job, parse_assignments
from tests.documentation import api_reference, job_reference
from tests.support.project import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def tables(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    scores = distfair.recommend(project.job(evaluate={"k": 40, "rounds": 1}), "none").select("user", "item", "score")
    interactions, rng = project.frames["interactions"], np.random.default_rng(0)
    served = scores.with_columns(position=pl.int_range(pl.len()).over("user") + 1).filter(pl.col("position") <= 5)
    frames = {
        "ratings": interactions.with_columns(
            rating=3 + pl.int_range(pl.len()) % 3, timestamp=1_800_000_000 + rng.integers(10**7, size=len(interactions))
        ),
        "brands": project.frames["providers"].select(
            "item",
            brand="provider",
            tier=pl.when(pl.col("provider") < "E").then(pl.lit("large")).otherwise(pl.lit("small")),
        ),
        "users": project.frames["users"].rename({"region": "country"}),
        "scores": scores,
        "history": project.history,
        "truth": project.truth,
        "served": served.select("user", "item", "position", request="user", clicked=rng.random(len(served)) < 0.2),
    }
    for name, frame in frames.items():
        frame.write_csv(folder / f"{name}.csv")
    for side in ("user", "item"):
        ids = interactions[side].unique().sort()
        ids.to_frame().with_columns(embedding=rng.normal(size=(len(ids), 4))).write_parquet(
            folder / f"{side}_vectors.parquet"
        )
    for night, day in enumerate(("2027-03-01", "2027-03-02")):
        (folder / "exports" / day).mkdir(parents=True)
        for name in ("scores", "history", "truth"):  # The gate fails a night that repeats an earlier one's files.
            frames[name][night:].write_csv(folder / "exports" / day / f"{name}.csv")
    return folder


def commands_in(code):
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line.removeprefix("$ "), comments=True)
        if "distfair" in words[:2] or words[:3] == ["ray", "job", "submit"]:
            at = words.index("distfair")
            yield dict(word.split("=") for word in words[:at] if "=" in word), words[at + 1 :]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tables, cli, monkeypatch):
    shutil.copytree(tables, ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    scope = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if named := re.match(r"# (\S+\.(yaml|py))\n", code):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, scope)
        elif language == "yaml":
            part = yaml.safe_load(code)
            assert load_job(part | {"data": {"interactions": "ratings.csv"} | part.get("data", {})})
        elif language == "sh":
            for variables, arguments in commands_in(code):
                for name, value in variables.items():
                    monkeypatch.setenv(name, value)
                result = cli(*arguments)
                assert result.returncode == 0, (arguments, result.stderr)
        elif language == "console":
            for _, (name, *arguments) in commands_in(code):
                options = typer.main.get_command(app).commands[name].make_context(name, arguments).params
                assert load_job("ratings.csv", parse_assignments(options.get("assignments") or []))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_job_reference_is_that_of_the_schema():
    assert job_reference.PAGE.read_text() == job_reference.page(), "run `make format`"


def test_the_api_page_is_that_of_the_docstrings_and_those_name_every_parameter():
    assert api_reference.PAGE.read_text() == api_reference.page(), "run `make format`"
    public = {name: getattr(distfair, name) for name in distfair.__all__}
    assert {name for name, value in public.items() if inspect.isfunction(value)} <= set(api_reference.NAMES)
    for name in api_reference.NAMES:
        found = dict(api_reference.sections(name))
        assert re.findall(r"^(\w+):", found["Args"], re.MULTILINE) == list(inspect.signature(public[name]).parameters)
        assert "Example" in found and ("Returns" in found or inspect.isclass(public[name]))


@pytest.mark.parametrize("name", ["launch-review", "audit"])
def test_the_jobs_to_start_from_run(name, tables, cli, monkeypatch):
    monkeypatch.setenv("DISTFAIR_DATE", "2027-03-01")
    for folder in ("data", "data/2027-03-01"):
        shutil.copytree(tables, folder)
    result = cli("run", shutil.copy(REPOSITORY / f"jobs/{name}.yaml", "."), "--no-track")
    assert result.returncode == 0 and "Report" in result.stdout, result.stderr


def test_every_metric_command_and_page_is_named(finished):
    metrics, guide = ((REPOSITORY / f"docs/{name}.md").read_text() for name in ("metrics", "guide"))
    assert not [name for name in finished.record.metrics if f"`{name}`" not in metrics]
    assert not [name for name in typer.main.get_command(app).commands if f"`distfair {name}" not in guide]
    assert not [
        name for name in finished.record.files if not re.match("users/|serving_", name) and f"`{name}`" not in guide
    ]
    assert not [page for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()]
