"""Compiled code is reused exactly as long as everything that it was compiled from stays the same."""

import importlib
import sys
from pathlib import Path

import pytest
import torch

FILES = {
    "numbers": "STEP = 1\n",
    "inner": """
from distfair.compute.kernels import helper
from loops import numbers

@helper
def inner(x):
    return x + numbers.STEP
""",
    "outer": """
from distfair.compute.kernels import helper
from loops.inner import inner

@helper
def outer(x):
    return inner(x) * 2
""",
    "main": """
from distfair.compute.kernels import kernel
from loops.outer import outer

@kernel
def fill(out):
    out[0] = outer(10)
""",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports the package afresh; returns the kernel's result, and whether it came from the cache."""
    Path("loops").mkdir()
    for name, text in FILES.items():
        Path(f"loops/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def call():
        fill, out = importlib.import_module("loops.main").fill, torch.zeros(1)
        fill(out)
        for name in [name for name in sys.modules if name.partition(".")[0] == "loops"]:
            del sys.modules[name]
        return out.item(), bool(fill.on_cpu.stats.cache_hits)

    return call


def test_a_kernel_is_compiled_again_only_when_a_helper_or_constant_changes(run):
    assert run() == (22, False)
    Path("loops/outer.py").write_text("# Only a comment is new.\n" + FILES["outer"])
    Path("loops/main.py").touch()
    assert run() == (22, True)
    Path("loops/inner.py").write_text(FILES["inner"].replace("x +", "x -"))
    assert run() == (18, False)
    Path("loops/numbers.py").write_text("STEP = 3\n")
    assert run() == (14, False)
