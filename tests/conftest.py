import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# No test may reach a real cluster, tracking server or cloud account.
for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_", "RAY_"))]:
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
