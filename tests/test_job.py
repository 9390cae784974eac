import subprocess
import sys
from pathlib import Path

import pytest

from distfair.cells import Cell
from distfair.job.load import load_cell, load_job
from tests.support.project import assert_refused

DATA = "data: {interactions: a.csv}\n"
BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{b}: &{b} [{','.join([f'*{a}'] * 9)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (DATA + "evalute: {k: 5}", ["evalute", "did you mean evaluate"]),
        (DATA + "evaluate: {k: 0}", ["evaluate.k", "greater than or equal to 1"]),
        (DATA + "evaluate: {k: yes}", ["evaluate.k", "not true or false"]),
        (DATA + "evaluate: {k: 200}", ["k (200) is above candidates (100)"]),
        (DATA + "evaluate: {users: some}", ["evaluate.users", "'all'"]),
        (DATA + "evaluate: {rounds: 1000001}", ["evaluate.rounds", "1000000"]),
        (DATA + "evaluate: 5", ["evaluate", "key: value"]),
        (DATA + "sweep: {noise: [{kind: gauss}]}", ["sweep.noise.0.kind", "did you mean gaussian"]),
        (DATA + "sweep: {noise: [{kind: none, scale: 1}]}", ["takes no scale"]),
        (DATA + "sweep: {rerank: [{kind: far, lambda: -1}]}", ["sweep.rerank.0.lambda", "-1"]),
        (DATA + "sweep: {rerank: [{kind: far, lambda: .nan}]}", ["sweep.rerank.0.lambda"]),
        (DATA + "sweep: {rerank: [{kind: far, lambda: big}]}", ["sweep.rerank.0.lambda", "big"]),
        (DATA + "sweep: {rerank: [{kind: far, lambda: []}]}", ["is empty"]),
        (DATA + "sweep: {rerank: [{kind: far, lambda: {from: 0, to: 1}}]}", ["lambda.step", "missing"]),
        (DATA + "sweep: {rerank: [{kind: far, lambda: {from: 0, to: 1, step: 1e-12}}]}", ["limit of 20,000 cells"]),
        (DATA + "sweep: {rerank: [{kind: far, lambda: 1}]}", ["far needs providers"]),
        (DATA + "model: {kind: wrmf}\nsweep: {noise: [gaussian]}", ["latent space", "gumbel"]),
        (DATA + "model: {kind: wrmf, epochs: 3}", ["epochs does not go with kind wrmf"]),
        (DATA + "evaluate: {metrics: [nowhere.novelty]}", ["nowhere.novelty", "cannot be imported"]),
        (DATA + "gate: {rules: [{metric: ndgc, min: 0}]}", ["'ndgc' is unknown"]),
        (DATA + "gate: {rules: [{metric: ndcg}]}", ["gate.rules.0", "tests nothing"]),
        (DATA + "seed: 1\nseed: 2", ["line 3", "seed is given twice"]),
        (DATA + "name: !!python/object/apply:os.getcwd []", ["line 2"]),
        (DATA + "name: [", ["job.yaml", "line 2"]),
        (DATA, ["a.csv", "no such file"]),
        ("data: {interactions: a.csv, history: b.csv}", ["either `interactions`"]),
        ("name: x", ["names nothing to evaluate"]),
        ("", ["distfair init"]),
        pytest.param("a: " + "[" * 5000, ["limit of 20 levels"], id="deep"),
        pytest.param("#" * 1_000_001, ["limit of 1,000,000 bytes"], id="large"),
        pytest.param(BOMB, ["limit of 200,000 values"], id="aliases"),
        ("a: &a [*a]", ["limit of 200,000 values"]),
    ],
)
def test_a_bad_job_gets_one_line_and_writes_nothing(cli, text, words):
    Path("job.yaml").write_text(text)
    assert_refused(cli("run", "job.yaml"), *words)
    assert [path.name for path in Path().iterdir()] == ["job.yaml"]


def test_a_span_includes_its_ends_and_has_round_values():
    sweep = {"rerank": [{"kind": "far", "lambda": {"from": 0, "to": 2, "step": 0.05}}]}
    grid = load_job({"data": {"interactions": "a.csv"}, "sweep": sweep}).sweep.rerank[0].grid
    assert grid == [step / 20 for step in range(41)]


def test_paths_are_relative_to_the_file_and_can_hold_the_date(tmp_path, monkeypatch):
    monkeypatch.setenv("DISTFAIR_DATE", "2027-03-01")
    (tmp_path / "jobs").mkdir()
    text = "data: {history: '{date}.csv', truth: 's3://b/{yesterday:%Y/%m/%d}', providers: b.csv}"
    (tmp_path / "jobs/night.yaml").write_text(text, "utf-16")
    job = load_job("jobs/night.yaml", {"data.providers.provider": "brand", "evaluate.k": 3})
    assert (job.name, job.evaluate.k, job.data.providers.provider) == ("night", 3, "brand")
    assert (job.data.history.path, job.data.truth.path) == (str(tmp_path / "jobs/2027-03-01.csv"), "s3://b/2027/02/28")


@pytest.mark.parametrize(
    "cell", [Cell(), Cell("gumbel", 0.5), Cell(reranker="far", strength=1e-7), Cell("gaussian", 2, "equity", 0.4)]
)
def test_a_cell_reads_back_as_it_prints(cell):
    assert load_cell(str(cell)) == cell


def test_help_and_job_errors_do_not_wait_for_the_heavy_libraries():
    Path("job.yaml").write_text(DATA + "sweep: {noise: [gauss]}")
    for arguments in (["--help"], ["run", "job.yaml"]):
        imports = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "distfair", *arguments], capture_output=True, text=True
        )
        modules = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
        assert "typer" in modules
        assert not modules & {"torch", "numba", "numpy", "polars", "pyarrow", "ray", "mlflow"}
