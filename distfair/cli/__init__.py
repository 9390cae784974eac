"""The `distfair` command. Its modules import the rest only when a command needs it, so that help is instant."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

from distfair import __version__
from distfair.cli import comparing, exporting, jobs, runs, starting
from distfair.compute import hardware
from distfair.errors import InputError, RunError
from distfair.execution.on_ray.liveness import when_ray_is_lost
from distfair.storage.redaction import redact

BAD_INPUT, RUN_FAILED = 2, 3

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    *(starting.demo, starting.init, jobs.run, jobs.audit, jobs.train, jobs.recommend, exporting.export),
    *(runs.report, comparing.compare, comparing.trend, comparing.accept, runs.track),
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _about(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """How much fairer can your recommendations be, at what cost in accuracy, and for whom?

    Exit codes: 0 success, 1 a gate failed, 2 bad input, 3 the run failed.
    """
    if version:
        print(f"distfair {__version__}")
        raise typer.Exit


class _Stopped(BaseException):
    """Typer would turn a KeyboardInterrupt into an exit code of its own."""


def _skip_last_collection() -> None:
    # Triton, which training and GPUs import, prints a page about leaks if its objects are not collected.
    if "triton" not in sys.modules:
        gc.freeze()


def _stop(number: int, _: object) -> None:
    raise _Stopped(signal.Signals(number).name)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that cannot show a name still gets the results.
    # Importing torch makes a million lasting objects. Sweeping them, now and at exit, costs a short run a second.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    hardware.ask_for_huge_pages()
    try:
        with when_ray_is_lost(_end_at_once):
            app(prog_name="distfair")
    except SystemExit as leaving:
        # Libraries exit with 1 for reasons of their own, and that code is the gate's alone.
        sys.exit(RUN_FAILED if leaving.code == 1 else leaving.code)
    except jobs.GateFailed:
        sys.exit(1)
    except _Stopped as stop:
        _end_at_once(f"stopped by {stop}")
    except InputError as error:
        _fail(str(error), BAD_INPUT)
    except (RunError, OSError, MemoryError) as error:
        _fail(str(error) or "out of memory", RUN_FAILED)
    except BaseException as error:  # Polars' panics are no Exception.
        _fail(f"{error!r}. This is a fault in distfair; DISTFAIR_DEBUG=1 shows where.", RUN_FAILED)


def _end_at_once(cause: str) -> None:
    _say(f"{cause}. Run the same command to resume.")
    sys.stdout.flush()
    os._exit(RUN_FAILED)  # Threads may be deep in native code, under which Python cannot shut down in order.


def _fail(message: str, code: int) -> None:
    _say(message)
    sys.exit(code)


def _say(message: str) -> None:
    if os.environ.get("DISTFAIR_DEBUG"):
        print(redact(traceback.format_exc()), file=sys.stderr)
    line = "".join(letter if letter.isprintable() else " " for letter in redact(message))
    print(f"distfair: {line}", file=sys.stderr, flush=True)
