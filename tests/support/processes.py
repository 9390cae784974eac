"""Real processes for tests: the command, and servers on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.project import REPOSITORY

BIN = Path(sys.executable).parent


def environment(**more):
    """The repository is on the path so that workers find the re-rankers and metrics in tests/support."""
    return os.environ | {"PYTHONPATH": str(REPOSITORY), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | more


def start(*arguments, **more):
    command = [sys.executable, "-m", "distfair", *map(str, arguments)]
    return subprocess.Popen(command, env=environment(**more), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def loopback_only(script):
    """A command that runs a shell script where there is no network but loopback, and no process outlives it."""
    need("unshare", "ip")
    isolate = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*isolate, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make namespaces")
    return [*isolate, "bash", "-ec", f"ip link set lo up; {script}"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def status_of(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def serving(command, url, **more):
    scratch = tempfile.TemporaryDirectory()  # A killed server leaves its temporary files.
    settings = environment(TMPDIR=scratch.name) | more
    with Path("server.log").open("a") as log:
        process = subprocess.Popen(list(map(str, command)), env=settings, stdout=log, stderr=log)
    try:
        wait_until(lambda: process.poll() is not None or status_of(url) == 200)
        assert process.poll() is None, Path("server.log").read_text()
        yield process
    finally:
        kill_tree(process)
        scratch.cleanup()
