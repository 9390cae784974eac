"""A call leaves its caller as it was, and a run leaves no secret behind."""

import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import distfair
from tests.support.processes import environment
from tests.support.project import SMALL_VAE


def caller():
    loggers = {name: logging.getLogger(name).level for name in ("", "mlflow", "alembic", "urllib3", "ray", "pooch")}
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), loggers, handlers, torch.get_num_threads(), torch.get_float32_matmul_precision()


def test_a_tracked_run_leaves_the_environment_threads_and_loggers_as_they_were(project):
    before = caller()
    result = distfair.run(project.job(model={"kind": "wrmf", "iterations": 1}, sweep={}), track=True)
    distfair.evaluate(distfair.recommend(project.job(), "none"), truth=project.truth)
    assert result.mlflow_run and caller() == before


@pytest.mark.parametrize(
    "lowering", ["torch.set_float32_matmul_precision('medium')", "torch.backends.fp32_precision = 'tf32'"]
)
def test_a_callers_lower_precision_is_set_aside_and_put_back(lowering):
    program = f"""
import torch, distfair
{lowering}
def precisions(): return {{each.matmul.fp32_precision for each in (torch.backends.cuda, torch.backends.mkldnn)}}
def score(users, history): seen.update(precisions()); return [[1.0, 2.0]] * len(users)
before, seen = precisions(), set()
data = {{name: {{"path": {{"u": [item]}}}} for name, item in [("history", "a"), ("truth", "b")]}}
distfair.run({{"data": data, "model": {{"callable": score, "items": ["a", "b"]}}, "sweep": {{}}}}, workers=0)
assert "tf32" in before and seen == {{"ieee"}} and precisions() == before, (before, seen)
"""
    subprocess.run([sys.executable, "-c", program], env=environment(), check=True)


@pytest.mark.parametrize(
    "uri", ["postgresql://me:hu#s?h'hush@127.0.0.1:1/db", "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhush"]
)
def test_no_password_reaches_the_run_folder(project, uri):
    result = distfair.run(project.job(sweep={}, tracking={"uri": uri}), out="run")
    assert "***" in json.loads(result.folder.read("run.json"))["job"]["tracking"]["uri"]
    assert not [path for path in Path("run").rglob("*.*") if b"hush" in path.read_bytes()]


def test_a_dry_run_checks_the_gate_and_leaves_no_temporary_file(project, cli, tmp_path):
    result = cli("run", project.job_file(gate={"rules": [{"metric": "ndgc", "min": 0}]}), "--dry-run")
    assert result.returncode == 2 and "'ndgc' is unknown" in result.stderr
    (tmp_path / "tmp").mkdir()
    settings = environment(DISTFAIR_PREPARE_ON_DISK="1", TMPDIR=str(tmp_path / "tmp"))
    subprocess.run([sys.executable, "-m", "distfair", "run", project.job_file(), "--dry-run"], env=settings, check=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["job.yaml", "tmp"]


def test_a_command_that_trains_leaves_no_librarys_complaint_on_the_terminal(project):
    command = [sys.executable, "-m", "distfair", "run", project.job_file(model=SMALL_VAE, sweep={})]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    assert "mult-vae, trained" in result.stdout
    assert [line for line in result.stderr.splitlines() if "leak" in line or "Warning" in line] == []
