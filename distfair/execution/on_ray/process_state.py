"""Undo what importing and starting Ray do to the caller's process."""

import faulthandler
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def ray_environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Set variables for a while. Only these and Ray's own are restored, since other threads may change the rest."""
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in {*settings, "PYTHONBREAKPOINT", *(name for name in os.environ if name.startswith("RAY_"))}:
            if name in before:
                os.environ[name] = before[name]
            else:
                os.environ.pop(name, None)


def import_ray() -> None:
    hook, record_factory = sys.excepthook, logging.getLogRecordFactory()
    # Or Ray's native code would answer SIGTERM with a stack trace.
    with ray_environment({"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}):
        import ray  # noqa: F401
    sys.excepthook = hook
    logging.setLogRecordFactory(record_factory)


def restore_sigterm() -> None:
    """If the caller imported Ray first, that replaces the handler as it starts, and removes it as it ends."""
    handler = signal.getsignal(signal.SIGTERM)  # Python has not noticed.
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def quiet_start() -> Iterator[None]:
    """Around `ray.init`, which sets up logging and crash handlers as if the process were its own."""
    logger, had_faulthandler = logging.getLogger("ray"), faulthandler.is_enabled()
    level, handlers, propagate = logger.level, logger.handlers[:], logger.propagate
    formatters = [handler.formatter for handler in handlers]
    try:
        with ray_environment({}):
            yield
    finally:
        logger.setLevel(level)
        logger.handlers, logger.propagate = handlers, propagate
        for handler, formatter in zip(handlers, formatters, strict=True):
            handler.setFormatter(formatter)
        if not had_faulthandler:
            faulthandler.disable()
