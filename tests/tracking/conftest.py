import shutil
from pathlib import Path

import mlflow  # noqa: F401  (The tests read the stores through it, so distfair uses it too, and starts no process.)
import pytest

import distfair
from tests.support.project import REPOSITORY


@pytest.fixture
def stored():
    """A finished run in runs/, that MLflow has not seen."""
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1/run", "runs/stored")
    return distfair.open_run("runs/stored")


@pytest.fixture
def uri():
    """The default store."""
    return f"sqlite:///{Path.cwd()}/runs/mlflow.db"
