"""Undo what importing and starting Ray do to the caller's process."""

import faulthandler
import logging
import os
import sys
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
    with ray_environment({}):
        import ray  # noqa: F401
    sys.excepthook = hook
    logging.setLogRecordFactory(record_factory)


@contextmanager
def quiet_start() -> Iterator[None]:
    """Around `ray.init`, which sets up logging and crash handlers as if the process were its own."""
    logger, had_faulthandler = logging.getLogger("ray"), faulthandler.is_enabled()
    level, handlers, propagate = logger.level, logger.handlers[:], logger.propagate
    formatters = [handler.formatter for handler in handlers]
    try:
        # Or Ray's native code would answer SIGTERM with a stack trace.
        with ray_environment({"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}):
            yield
    finally:
        logger.setLevel(level)
        logger.handlers, logger.propagate = handlers, propagate
        for handler, formatter in zip(handlers, formatters, strict=True):
            handler.setFormatter(formatter)
        if not had_faulthandler:
            faulthandler.disable()
