import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# No test may reach a real cluster, tracking server or cloud account.
for name in [name for name in os.environ if name.startswith(("AWS_", "DISTFAIR_DEBUG", "MLFLOW_", "RAY_"))]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", MLFLOW_DISABLE_TELEMETRY="true")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("DISTFAIR_SHARED"):
        pytest.skip("DISTFAIR_SHARED is not set")
    return Path(os.environ["DISTFAIR_SHARED"])


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """Small generated data, and a model trained on it."""
    from tests.support.project import Project

    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def finished(project):
    """A run of the project's job. Tests that change it copy it first."""
    import distfair

    return distfair.run(project.job(evaluate={"optimum_users": 8}), out=project.folder / "finished")


@pytest.fixture
def cli(capsys, monkeypatch):
    """The command, in this process."""
    from distfair.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["distfair", *map(str, arguments)])
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        capsys.readouterr()
        with pytest.raises(SystemExit) as leaving:
            main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return subprocess.CompletedProcess(arguments, leaving.value.code, *capsys.readouterr())

    return call
