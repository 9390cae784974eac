import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import requests

from tests.support.processes import environment, free_port, serving, status_of, wait_until
from tests.support.project import REPOSITORY

SERVE = REPOSITORY / "infra/mlflow/serve.sh"


@pytest.fixture
def postgres():
    """The PG variables of a real server that wants a password."""
    initdb = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb"))
    if not initdb:
        pytest.skip("needs PostgreSQL")
    programs = Path(initdb).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # It refuses root.
    settings = {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(free_port()),
        "PGUSER": "mlflow",
        "PGDATABASE": "postgres",
        "PGPASSWORD": secrets.token_hex(),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(settings["PGPASSWORD"])
        if user:
            shutil.chown(folder, user)
        there = {"user": user, "cwd": folder, "env": os.environ | settings, "stdout": subprocess.DEVNULL}
        subprocess.run(
            [initdb, "-D", "data", "-U", "mlflow", "--pwfile", "password", "-A", "scram-sha-256", "-N"],
            check=True,
            **there,
        )
        server = subprocess.Popen([programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", "", "-F"], **there)
        try:
            wait_until(lambda: subprocess.run([programs / "pg_isready"], **there).returncode == 0)
            yield settings
        finally:
            server.terminate()
            server.wait()


def test_the_server_needs_a_password_and_takes_a_run(postgres, finished, cli, monkeypatch, tmp_path):
    port, password = free_port(), secrets.token_hex()
    url = f"http://127.0.0.1:{port}"
    settings = postgres | {
        "PORT": str(port),
        "WORKERS": "1",
        "ARTIFACTS": str(tmp_path / "artifacts"),
    }
    settings |= {
        "ALLOWED_HOSTS": "mlflow:5000,localhost:*,127.0.0.1:*",
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(),
    }
    refused = subprocess.run([SERVE], env=environment(**settings), capture_output=True, text=True)
    assert refused.returncode and "MLFLOW_AUTH_ADMIN_PASSWORD" in refused.stderr

    with serving([SERVE], f"{url}/health", MLFLOW_AUTH_ADMIN_PASSWORD=password, **settings):
        assert status_of(f"{url}/api/2.0/mlflow/experiments/get?experiment_id=0") == 401
        assert cli("track", finished.folder, "--uri", url).returncode == 3
        client = {"username": "nightly", "password": secrets.token_hex()}
        requests.post(f"{url}/api/2.0/mlflow/users/create", json=client, auth=("admin", password)).raise_for_status()
        for name, value in client.items():
            monkeypatch.setenv(f"MLFLOW_TRACKING_{name.upper()}", value)
        sent = cli("track", finished.folder, "--uri", url)
    assert sent.returncode == 0, sent.stderr
    assert list((tmp_path / "artifacts").rglob("report.html"))
    assert not {password, postgres["PGPASSWORD"]} & set(Path("server.log").read_text().split())
