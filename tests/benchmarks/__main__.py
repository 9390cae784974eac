"""python -m tests.benchmarks [PART ...] [--device cuda]. Run it on an otherwise idle machine."""

import argparse
import importlib
from pathlib import Path

from distfair.compute import hardware

PARTS = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "\ndef main(" in path.read_text()]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["ratios"], help=f"of {', '.join(PARTS)}; ratios if none is named")
parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
options = parser.parse_args()
if options.device == "cuda" and not (hardware.gpus() and hardware.can_compile_for_gpu()):
    parser.exit(message="Skipped: this needs a GPU and numba-cuda.\n")
for part in options.parts:
    if part not in PARTS:
        parser.error(f"{part} is none of {', '.join(PARTS)}")
    importlib.import_module(f"tests.benchmarks.{part}").main(options.device)
