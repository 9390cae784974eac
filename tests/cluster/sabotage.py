"""Faults for the stages of a real run. Each strikes just after a task has saved, before anyone knows that it has."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from distfair.execution.session import Session

MAP = Session.map


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def kill_node():
    os.kill(os.getppid(), signal.SIGKILL)  # A worker's parent is its node's raylet.
    kill_process()


def map_with_faults(faults):
    """For `Session.map`. `faults` has one for each start of a stage's label, and each strikes once.

    A fault that has struck leaves a folder `struck-LABEL`.
    """

    def changed_map(session, stage, tasks, **options):
        for label, fault in faults.items():
            if stage.label.startswith(label):
                stage.__class__ = _with_fault(type(stage), fault, Path(f"struck-{label}").absolute())
        return MAP(session, stage, tasks, **options)

    return changed_map


def _with_fault(kind, fault, sign):
    class Faulty(kind):
        def save(self, task, output):
            result = super().save(task, output)
            try:
                sign.mkdir()
            except FileExistsError:
                return result
            return fault()

    return Faulty


def map_saving_twice(session, stage, tasks, **options):
    """For `Session.map`: two copies of every task write at the same time."""

    class Twice(type(stage)):
        def save(self, task, output):
            with ThreadPoolExecutor(2) as threads:
                return list(threads.map(super().save, [task] * 2, [output] * 2))[-1]

    stage.__class__ = Twice
    return MAP(session, stage, tasks, **options)
