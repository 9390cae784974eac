import json
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

import distfair
from distfair.cells import Cell
from distfair.runs.run import is_cell
from distfair.tracking import store
from tests.support.processes import BIN, free_port, kill_tree, serving, start, wait_until
from tests.support.project import SMALL_VAE, assert_refused

TRACKED = {"enabled": True}


def tracked_runs(uri, name="small"):
    """The parents and the children."""
    with store.connected(uri) as client:
        experiment = client.get_experiment_by_name(name)
        runs = client.search_runs([experiment.experiment_id]) if experiment else []
    return [[run for run in runs if ("mlflow.parentRunId" in run.data.tags) == child] for child in (False, True)]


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
    assert child.data.params == {"noise": "gaussian", "scale": "2.0", "reranker": "far", "lambda": "1.0"}
    rows = result.summary.filter(is_cell(Cell("gaussian", 2, "far", 1)))
    assert child.data.metrics["ndcg/sparse"] == rows.filter(metric="ndcg", segment="sparse")["mean"].item()
    assert len(child.data.metrics) == len(rows)
    with store.connected(uri) as client:
        curve = client.get_metric_history(parent.info.run_id, "training/validation_ndcg")
        artifacts = {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert len(curve) == len(result.record.model.curve)
    assert {"report.html", "figures", "tables", "model"} <= artifacts and not {
        "users",
        "population.parquet",
    } & artifacts

    named = distfair.run(project.job(model={"path": f"runs:/{result.mlflow_run}/model"}, sweep={}))
    assert named.record.hashes["model"] == result.record.hashes["model"]
    assert_refused(cli("run", project.job_file(model={"path": "runs:/0123/model"})), "cannot fetch runs:/0123/model")
    assert {path.name for path in tmp_path.iterdir()} == {"runs", "job.yaml"}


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
    assert "on cue" in parent.data.tags["distfair.error"]
    Path("raise").unlink()
    distfair.run(job, set={"cluster.wait_seconds": 5})
    [parent], [child] = tracked_runs(uri)
    assert parent.info.status == "FINISHED" and "faulty" in child.data.metrics


def test_a_server_that_stops_mid_run_costs_no_results(project, cli, tmp_path):
    port = free_port()
    url, secret_url = f"http://127.0.0.1:{port}", f"http://someone:hush-hush@127.0.0.1:{port}"
    command = [
        BIN / "mlflow",
        "server",
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/server.db",
        "--port",
        port,
        "--workers",
        1,
    ]
    sweep = {"rerank": [{"kind": "far", "lambda": {"from": 0, "to": 1, "step": 0.01}}]}
    job = project.job_file(tracking=TRACKED | {"uri": secret_url}, sweep=sweep)
    with serving(command, f"{url}/health", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as server:
        process = start("run", job, "--out", "run")
        wait_until(lambda: tracked_runs(url)[1])
        kill_tree(server)
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 3
    assert "Best within" in output and "distfair track run" in errors and len(errors.splitlines()) == 1
    assert_refused(cli("track", "run"), "without its secret")

    with serving(command, f"{url}/health", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        assert len(tracked_runs(url)[1]) < 102
        sent = [cli("track", "run", "--uri", secret_url) for _ in range(2)]
        [parent], children = tracked_runs(url)
    assert len(children) == len({child.info.run_name for child in children}) == 102
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    assert "hush-hush" not in output + errors + sent[0].stdout
    assert subprocess.run(["grep", "-r", "hush-hush", ".", "--exclude", "job.yaml"]).returncode == 1


def test_the_gate_finds_its_baseline_through_mlflow(project, tmp_path):
    uri, gate = f"sqlite:///{tmp_path}/store.db", {"rules": [{"metric": "ndcg", "worse_by": 0.02}]}
    job = project.job(tracking=TRACKED | {"uri": uri}, sweep={}, gate=gate)
    first = distfair.run(job, out="monday/run")
    second = distfair.run(
        job | {"model": {"kind": "popularity"}}, out="tuesday/run", set={"evaluate.relevance": "softmax"}
    )
    assert (second.record.gate.outcome, second.record.gate.baseline) == ("failed", str(first.folder))
    assert sorted(parent.data.tags["distfair.gate"] for parent in tracked_runs(uri)[0]) == ["failed", "passed"]

    shutil.rmtree("monday")
    with pytest.raises(distfair.InputError, match="passed, but it cannot be opened"):
        distfair.run(job, out="wednesday/run")
    down = distfair.run(job, out="thursday/run", set={"tracking.uri": f"http://127.0.0.1:{free_port()}"})
    assert down.tracking_error and json.loads(down.folder.read("run.json"))["gate"] is None
