"""Notes and progress. Both go to stderr, so that stdout holds results alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from distfair.display.text import printable

LOG_EVERY_SECONDS = 15

# Users' names and paths pass through here, so nothing is read as markup.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    stderr.print("\n".join(map(printable, text.split("\n"))), style="dim")


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1, detail="")`: a bar on a terminal, an occasional line in a log."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task, done, logged = bar.add_task(printable(label), total=total, detail=""), 0, time.monotonic()

        def advance(steps: int = 1, detail: str = "") -> None:
            nonlocal done, logged
            done += steps
            bar.update(task, completed=done, detail=printable(detail))
            if bar.disable and time.monotonic() - logged > LOG_EVERY_SECONDS:
                logged = time.monotonic()
                note(f"{label}: {done:,}/{total:,} {detail}".rstrip())

        yield advance
