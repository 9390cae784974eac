import json
import logging
import os
import re
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import mlflow.store.db.utils
import polars as pl
import pytest

import distfair
from distfair.cells import CELL_COLUMNS, Cell
from distfair.runs.run import cell_of, is_cell
from distfair.tracking import mirror, sqlite_children, store
from distfair.tracking.client import connected
from tests.support.processes import environment, free_port
from tests.support.project import SMALL_VAE, assert_refused
from tests.tracking.reading import artifacts, tracked_runs

TRACKED = {"enabled": True}


def test_a_parent_a_child_for_each_cell_and_a_model_that_can_be_named(project, cli, tmp_path):
    users = project.frames["users"].with_columns(
        region=pl.col("region").replace({"north": "../n@rth's", "south": "../n#rth's"})
    )
    job = project.job(model=SMALL_VAE, tracking=TRACKED, data={"users": users})
    result, uri = distfair.run(job), f"sqlite:///{tmp_path}/runs/mlflow.db"
    distfair.run(job)
    assert cli("track", result.folder).returncode == 0

    [parent], children = tracked_runs(uri)
    assert (parent.info.status, parent.info.run_id) == ("FINISHED", result.mlflow_run)
    assert (parent.data.params["evaluate.k"], parent.data.params["data_hash"]) == ("5", result.record.hashes["data"])
    assert sorted(child.info.run_name for child in children) == sorted(map(str, result.record.cells))
    [child] = [child for child in children if child.info.run_name == "gaussian:2,far:1"]
    assert child.data.params == {"noise": "gaussian", "scale": "2", "reranker": "far", "lambda": "1"}
    rows = result.summary.filter(is_cell(Cell("gaussian", 2, "far", 1)))
    assert child.data.metrics["ndcg/sparse"] == rows.filter(metric="ndcg", segment="sparse")["mean"].item()
    assert len(child.data.metrics) == len(rows)
    with connected(uri) as client:
        curve = client.get_metric_history(parent.info.run_id, "training/validation_ndcg")
        [model] = client.search_logged_models([parent.info.experiment_id])
        client.create_registered_model("ours")
        client.create_model_version("ours", model.artifact_location)
        page = client.get_run(parent.info.run_id)
    assert len(curve) == len(result.record.model.curve)
    sent = artifacts(uri, parent)
    assert {"report.html", "tables", "model"} <= sent and not {"users", "population.parquet"} & sent
    assert [each.model_id for each in page.outputs.model_outputs] == [model.model_id]
    assert {each.dataset.digest for each in page.inputs.dataset_inputs} == set(result.record.data.digests.values())

    for path in (f"runs:/{result.mlflow_run}/model", model.model_uri, "models:/ours/1"):
        named = distfair.run(project.job(model={"path": path}, sweep={}))
        assert named.record.hashes["model"] == result.record.hashes["model"]
    assert_refused(cli("run", project.job_file(model={"path": "runs:/0123/model"})), "cannot fetch runs:/0123/model")
    assert {path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.*")} == {"runs", "job.yaml"}


def test_a_failed_run_shows_as_failed_until_it_is_resumed(project, tmp_path, monkeypatch):
    job, uri = (
        project.job(evaluate={"metrics": ["tests.support.faulty"]}, tracking=TRACKED, sweep={}),
        f"sqlite:///{tmp_path}/runs/mlflow.db",
    )
    monkeypatch.setenv("FAULTS", ".")
    Path("raise").touch()
    with pytest.raises(distfair.RunError):
        distfair.run(job)
    [parent], children = tracked_runs(uri)
    assert (parent.info.status, children) == ("FAILED", [])
    # A plug-in's error may name a user.
    assert "run.json" in parent.data.tags["distfair.error"] and "on cue" not in str(parent.data.tags)
    Path("raise").unlink()
    distfair.run(job, set={"cluster.wait_seconds": 5})
    [parent], [child] = tracked_runs(uri)
    assert parent.info.status == "FINISHED" and "faulty" in child.data.metrics
    assert "distfair.error" not in parent.data.tags


def test_the_gate_finds_its_baseline_through_mlflow(project, tmp_path):
    uri, gate = f"sqlite:///{tmp_path}/store.db", {"rules": [{"metric": "ndcg", "worse_by": 0.02}]}
    job = project.job(tracking=TRACKED | {"uri": uri}, sweep={}, gate=gate, evaluate={"relevance": "softmax"})

    def night(day, **changes):
        """Each has a runs folder of its own, so only MLflow knows of the others."""
        return distfair.run(job | changes | {"runs": day}, out=f"{day}/run")

    first, second = night("monday"), night("tuesday", model={"kind": "popularity"})
    assert (second.record.gate.outcome, second.record.gate.baseline) == ("failed", str(first.folder))
    assert sorted(parent.data.tags["distfair.gate"] for parent in tracked_runs(uri)[0]) == ["failed", "passed"]

    shutil.rmtree("monday")
    with pytest.raises(distfair.InputError, match="passed, but it cannot be opened"):
        night("wednesday")
    down = night("thursday", tracking={"uri": f"http://127.0.0.1:{free_port()}"})
    assert down.tracking_error and json.loads(down.folder.read("run.json"))["gate"] is None


def test_each_model_is_a_child_and_one_that_holds_its_users_stays_out(project, uri):
    models = {"popular": {"kind": "popularity"}, "neighbours": {"kind": "user-knn"}}
    sweep = {"rerank": [{"kind": "far", "lambda": 1}]}
    job = project.job(tracking=TRACKED, sweep=sweep, evaluate={"k": [3, 5], "rounds": 1}, models=models)
    del job["model"]
    result = distfair.run(job)
    mirror.send(result, uri)
    [parent], nested = tracked_runs(uri)
    under = {run.info.run_id: [] for run in (parent, *nested)}
    for run in nested:
        under[run.data.tags["mlflow.parentRunId"]].append(run)
    popular, neighbours = under[parent.info.run_id]
    assert [run.data.params["model"] for run in (popular, neighbours)] == list(models)
    assert [run.info.run_name for run in under[neighbours.info.run_id]] == ["none", "far:1"]
    row = result.table("comparison").filter(is_cell(Cell()), model="neighbours", segment="all", metric="ndcg@3")
    assert parent.data.metrics["ndcg_at_3/neighbours"] == neighbours.data.metrics["ndcg_at_3"] == row["mean"].item()
    assert parent.data.metrics["ndcg_at_3/neighbours/change"] == row["change"].item()
    assert "comparison.parquet" in artifacts(uri, parent) and "neighbours" in parent.data.tags["mlflow.note.content"]
    assert "model" in artifacts(uri, popular) and "model" not in artifacts(uri, neighbours)


def test_an_audit_is_one_run_and_names_no_user(project, cli, uri):
    private = pl.concat_str(pl.lit("person-"), "user").alias("user")
    served = project.truth.with_columns(private, request=1, position=pl.int_range(1, pl.len() + 1).over("user"))
    served.write_csv("served.csv")
    project.truth.with_columns(private).write_csv("truth.csv")
    project.frames["users"].with_columns(private).write_csv("users.csv")
    tables = "--truth", "truth.csv", "--users", "users.csv", "--providers", project.data["providers"]
    result = cli("audit", "served.csv", *tables, "--workers", 0)
    assert result.returncode == 0 and "/runs?workflowType=machine_learning" in result.stdout
    [parent], children = tracked_runs(uri)
    assert (parent.data.tags["distfair.kind"], children) == ("audit", [])
    assert parent.data.metrics["ndcg"] == pytest.approx(1, abs=2e-7)  # A float32 sum's last bit depends on the CPU.
    assert "gaps.parquet" in artifacts(uri, parent)
    sent = [Path("runs/mlflow.db"), *Path("runs/mlflow-artifacts").rglob("*.*")]
    assert not [file for file in sent if b"person-" in file.read_bytes()]
    assert not [file for file in sent if file.suffix == ".parquet" and "user" in pl.read_parquet_schema(file)]


def test_the_decided_settings_are_named_and_marked(stored, uri):
    stored.record.finished += timedelta(days=2)  # as if it had been resumed
    mirror.send(stored, uri)
    [parent], children = tracked_runs(uri)
    marked = {child.info.run_name: child.data.tags.get("distfair.decision") for child in children}
    decided = [(str(cell_of(row)), row) for row in stored.decision.iter_rows(named=True)]
    assert {name for name, goals in marked.items() if goals} == {name for name, _ in decided} - {"none"} != set()
    for name, row in decided:
        assert parent.data.tags[f"distfair.decision.{row['metric']}"] == name
        assert name == "none" or (row["goal"] in marked[name] and name in parent.data.tags["mlflow.note.content"])
    assert parent.info.end_time - parent.info.start_time == round(1000 * sum(stored.record.timings.values()))


def with_summary(run, cells, segments, metrics):
    """The run, as if it had these."""
    names = pl.DataFrame({"segment": segments}).join(pl.DataFrame({"metric": metrics}), how="cross")
    frame = pl.DataFrame(cells, run.summary.select(CELL_COLUMNS).schema, orient="row").join(names, how="cross")
    run.summary = frame.with_columns(mean=pl.int_range(pl.len()).cast(pl.Float64))
    run.record.cells, run.record.segments = cells, segments
    run.record.metrics = dict.fromkeys(metrics, run.record.metrics["ndcg"])
    return run


def test_awkward_names_get_keys_of_their_own(stored, uri):
    values = ["g=a=b", "g=a-b", "g-a=b", "g=A-b", "g=a/b", "g=a.b", "g=..", "g= ", "g=", "g=é", "g=" + "x" * 300]
    metrics = ["ndcg", "ndcg@5", "map@5", "map_at_5", "m" * 300]
    with_summary(stored, [Cell(), Cell("none", None, "pfar", 4.0)], ["all", "country=DE", *values], metrics)
    stored.record.job["sweep"] = {"floors": {"tier=small": 0.2, "tier-small": 0.3, "a..b/@": 1}}
    mirror.send(stored, uri)
    with connected(uri) as client:
        [found] = client.search_runs([stored.mlflow_experiment], 'params.lambda = "4"')
    [parent], _ = tracked_runs(uri)
    assert found.info.run_name == "pfar:4" and {"ndcg_at_5", "ndcg/country-DE"} <= set(found.data.metrics)
    assert len(found.data.metrics) == len(set(found.data.metrics.values())) == 13 * 5
    assert set(found.data.metrics) <= set(parent.data.metrics)  # which MLflow's client has checked


def test_many_segments_stay_in_the_summary(stored, uri):
    cells = [Cell(), *(Cell("none", None, "far", step / 10) for step in range(1, 83))]
    with_summary(stored, cells, ["all", "sparse", *(f"city={n}" for n in range(500))], ["ndcg", "apcr"])
    stored.record.data.segment_users = {"city=499": 1000}
    mirror.send(stored, uri)
    [parent], children = tracked_runs(uri)
    assert {len(child.data.metrics) for child in children} == {4}
    assert "ndcg/city-499" in parent.data.metrics and len(parent.data.metrics) < 250
    assert "summary.parquet has them all" in parent.data.tags["mlflow.note.content"]


def test_children_written_at_once_equal_those_from_mlflows_client(stored, uri, monkeypatch):
    def described(uri):
        _, children = tracked_runs(uri)
        with connected(uri) as client:
            history = client.get_metric_history(children[0].info.run_id, "ndcg")
        text = json.dumps([[child.to_dictionary() for child in children], list(map(dict, history))], sort_keys=True)
        return re.sub("[0-9a-f]{32}", "ID", text)

    with connected(uri):
        assert sqlite_children.knows(Path("runs/mlflow.db")), "this MLflow's tables differ, so cells go the slow way"
    mirror.send(stored, uri)
    monkeypatch.setitem(sqlite_children.COLUMNS, "runs", ("of another version",))
    mirror.send(stored, other := uri.replace("mlflow.db", "other.db"))
    assert described(uri) == described(other)


def test_databricks_is_refused_before_the_run_without_a_workspace_path(project, cli, monkeypatch):
    result = cli("run", project.job_file(tracking=TRACKED | {"uri": "databricks"}))
    assert_refused(result, "name:", "/Users/YOU/small")
    assert not Path("runs").exists()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/me/small")
    assert store.experiment_name("small", "databricks://profile") == "/Users/me/small"


def test_a_call_leaves_the_environment_and_the_loggers_as_they_were(stored, uri, monkeypatch):
    def state():
        levels = {name: logging.getLogger(name).level for name in ("", "mlflow", "alembic", "urllib3")}
        return dict(os.environ), levels, mlflow.store.db.utils.MAX_RETRY_COUNT, mlflow.get_tracking_uri()

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "77")
    before = state()
    mirror.send(stored, uri)
    with pytest.raises(distfair.RunError, match="cannot be used") as failure:
        mirror.send(stored, f"postgresql+psycopg2://me:hush@hush#?'@127.0.0.1:{free_port()}/db")
    assert state() == before and "hush" not in str(failure.value) and "refused" in str(failure.value)


def test_a_caller_without_mlflow_never_imports_it_and_is_left_no_process(stored, uri):
    script = """
import os, sys, psutil, distfair
from distfair.runs.run import Run
from distfair.tracking import mirror, sqlite_children, store
before = dict(os.environ)
mirror.send(Run.open("runs/stored"), sys.argv[1])
assert "mlflow" not in sys.modules and os.environ == before and not psutil.Process().children()
"""
    result = subprocess.run([sys.executable, "-c", script, uri], env=environment(), capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    assert len(tracked_runs(uri)[1]) == len(stored.record.cells)
