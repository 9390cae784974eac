"""Whole runs on an embedded Ray."""

import json
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import distfair
from tests.support.processes import environment, is_alive, kill_tree, need, start, wait_until
from tests.support.project import SMALL_VAE, assert_same_results


class TestInOneSession:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def warm(cls):
        before = set(psutil.Process().children(recursive=True))
        with distfair.Session():
            yield
        wait_until(lambda: not any(map(is_alive, set(psutil.Process().children(recursive=True)) - before)), 10)

    @pytest.mark.parametrize(("workers", "on_disk"), [(1, ""), (2, ""), (2, "1")])
    def test_any_number_of_workers_gives_the_same_bits(self, project, finished, workers, on_disk, monkeypatch):
        monkeypatch.setenv("DISTFAIR_PREPARE_ON_DISK", on_disk)
        result = distfair.run(project.job(evaluate={"optimum_users": 8}), out="run", workers=workers)
        assert "Ray CPU actor" in result.record.hardware
        assert_same_results("run", finished.folder.location)

    def test_a_worker_trains_the_same_model(self, project, monkeypatch, capsys):
        monkeypatch.setenv("DISTFAIR_PREPARE_ON_DISK", "1")
        distfair.run(project.job(model=SMALL_VAE, sweep={}), out="run", workers=2)
        [weights] = Path("runs/models").glob("*/weights.safetensors")
        assert weights.read_bytes() == (project.folder / "model/weights.safetensors").read_bytes()
        assert "through the driver" not in capsys.readouterr().err

    def test_warm_workers_run_a_plug_in_as_it_is_now(self, project, monkeypatch):
        monkeypatch.syspath_prepend(Path.cwd())
        job = project.job(evaluate={"metrics": ["edited.constant"]}, sweep={})
        Path("edited").mkdir()
        for value in (1, 2):
            code = f"BETTER = 'higher'\ndef measure(tally, users): return tally.providers * 0 + {value}\n"
            Path("edited/constant.py").write_text(code)
            assert distfair.run(job, workers=2).users["constant"].unique().to_list() == [value]

    def test_a_shard_that_keeps_failing_stops_the_run_and_no_user_is_stored(self, project):
        class Broken:
            BETTER = "higher"

            def measure(self, tally, users):
                raise KeyError("u123")

        with pytest.raises(distfair.RunError, match=r"shard \d+ \(\d+ users\) keeps failing: KeyError: 'u123'"):
            distfair.run(project.job(evaluate={"metrics": [Broken()]}, sweep={}), out="run", workers=2)
        record = json.loads(Path("run/run.json").read_text())
        assert record["status"] == "failed" and record["error"].endswith("keeps failing: KeyError")


@pytest.mark.parametrize(
    ("victim", "cause"),
    [("gcs_server", "Ray's head has not answered for 7 s"), ("raylet", "Ray has ended on the driver's node")],
)
def test_losing_ray_itself_is_a_failed_run_and_not_a_failed_gate(project, victim, cause):
    Path("slow").mkdir()
    Path("slow/endless.py").write_text(
        "import pathlib, time\nBETTER = 'higher'\n"
        f"def measure(tally, users): pathlib.Path({str(Path('began').absolute())!r}).touch(); time.sleep(600)\n"
    )
    job = project.job_file(evaluate={"metrics": ["slow.endless"]}, sweep={})
    driver = start("run", job, "--workers", 1, RAY_gcs_rpc_server_reconnect_timeout_s="10")
    try:
        wait_until(lambda: Path("began").exists() or driver.poll() is not None)
        assert driver.poll() is None, driver.stderr.read()
        family = psutil.Process(driver.pid).children(recursive=True)
        next(process for process in family if process.name() == victim).kill()
        _, said = driver.communicate(timeout=60)
    finally:
        kill_tree(driver)
    assert (driver.returncode, said.splitlines()[-1]) == (3, f"distfair: {cause}. Run the same command to resume.")
    wait_until(lambda: not any(map(is_alive, family)), 30)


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
        [*trace, sys.executable, "-m", "distfair", "demo", "--workers", "2"],
        env=settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    progress = r"Training|Sending|.*: [\d,]+/[\d,]+"
    assert all(re.match(progress, line) for line in result.stderr.splitlines()), result.stderr
    for words in ("Generated data", "Use equity:", "mlflow ui --backend-store-uri"):
        assert words in result.stdout
    [record] = Path("runs").glob("*/run.json")
    assert "Ray CPU actor" in json.loads(record.read_text())["hardware"]

    calls = Path("trace").read_text()
    addresses = re.findall(r'inet_addr\("(.*?)"\)|inet_pton\(AF_INET6, "(.*?)"', calls)
    assert len(addresses) > 10
    assert {"".join(address) for address in addresses} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls
