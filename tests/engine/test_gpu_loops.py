"""The GPU's loops without a GPU. The simulator must be chosen before Numba is imported, hence the new process."""

import subprocess
import sys
from pathlib import Path

import pytest

from distfair.compute import hardware


def check(mode):
    command = [sys.executable, "-m", "tests.engine.gpu_loops", mode]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_gives_the_cpus_results_under_the_simulator():
    check("simulate")


@pytest.mark.slow
@pytest.mark.skipif(not hardware.can_compile_for_gpu(), reason="needs numba-cuda")
def test_each_compiles_for_a_gpu():
    check("compile")
