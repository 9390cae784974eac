import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import distfair
from tests.support.processes import environment, need, start, wait_until
from tests.support.project import assert_same_results


@pytest.mark.parametrize("workers", [1, 2])
def test_any_number_of_workers_gives_the_same_bits(project, finished, workers):
    before = set(psutil.Process().children(recursive=True))
    result = distfair.run(project.job(evaluate={"optimum_users": 8}), out="run", workers=workers)
    assert "Ray CPU actor" in result.record.hardware
    assert_same_results("run", finished.folder.location)
    wait_until(lambda: not any(map(is_alive, set(psutil.Process().children(recursive=True)) - before)), 10)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_demo_stays_on_loopback_and_shows_its_effects():
    need("strace")
    # MLflow is silent under CI and pytest, so those signs go, with our own switch.
    settings = {
        key: value for key, value in environment().items() if not key.startswith(("CI", "PYTEST", "MLFLOW", "AWS"))
    }
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=bind,connect,sendto,sendmsg,sendmmsg",
        "-s",
        "0",
        "-o",
        "trace",
    ]
    result = subprocess.run(
        [*trace, sys.executable, "-m", "distfair", "demo"], env=settings, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert all(re.match("Training|Evaluating|Sending", line) for line in result.stderr.splitlines()), result.stderr
    for words in ("Generated data", "actor", "Use equity:", "mlflow ui --backend-store-uri"):
        assert words in result.stdout

    calls = Path("trace").read_text()
    addresses = re.findall(r'inet_addr\("(.*?)"\)|inet_pton\(AF_INET6, "(.*?)"', calls)
    assert len(addresses) > 10
    assert {"".join(address) for address in addresses} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls


def test_no_ray_process_outlives_a_killed_driver(project):
    Path("slow").touch()
    job = project.job_file(evaluate={"metrics": ["tests.support.faulty"]}, cluster={"shard_users": 2, "workers": 2})
    process = start("run", job, "--out", "run", FAULTS=str(Path.cwd()))
    wait_until(lambda: list(Path("run").glob("users/*.parquet")))
    family = psutil.Process(process.pid).children(recursive=True)
    [folder] = {
        match for each in family for match in re.findall(r"/\S*/distfair-\w+(?=/session)", " ".join(each.cmdline()))
    }
    process.kill()
    process.communicate()
    assert len(family) > 4
    wait_until(lambda: not any(map(is_alive, family)), 10)
    assert not Path(folder).exists()
