"""Wait for many things at once, at a cost that does not grow with their number as that of `ray.wait` does."""

import queue
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any


class Events:
    """Handlers run one at a time, in the thread that calls `handle_next`. It obeys signals while it waits."""

    def __init__(self) -> None:
        self._due = queue.SimpleQueue[Callable[[], None]]()

    def when_done(self, future: Future, handler: Callable[..., None], *arguments: Any) -> None:
        """The handler gets the arguments, and then the future."""
        future.add_done_callback(lambda done: self._due.put(partial(handler, *arguments, done)))

    def handle_next(self, seconds: float) -> None:
        try:
            handler = self._due.get(timeout=seconds)
        except queue.Empty:
            return
        handler()
