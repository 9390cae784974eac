"""Small stages whose right answer is known. They import no torch, so their workers start in a moment."""

import os
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from distfair.execution.stage import Stage
from distfair.storage.folder import Folder


class Counting(Stage):
    """Counts how often each task is in the result. A cue is a file named for a fault and a task, such as `hang-3`.

    The first worker to meet a cue takes it away, unless it ends in `-always`.
    """

    def __init__(self, cues=None, seconds=0):
        self.cues, self.seconds = cues and Path(cues).absolute(), seconds

    def start(self, worker):
        if self.is_cued("hang-start"):
            (self.cues / f"starting-{os.getpid()}").touch()
            time.sleep(600)
        return self.count

    def count(self, task):
        if self.is_cued(f"raise-{task}"):
            raise ZeroDivisionError("user u123 has no items")
        if self.is_cued(f"crash-{task}"):
            os._exit(1)
        if self.is_cued(f"freeze-{task}"):
            os.kill(os.getpid(), signal.SIGSTOP)
        time.sleep(600 if self.is_cued(f"hang-{task}") else 1.5 if self.is_cued(f"dawdle-{task}") else self.seconds)
        return Counter([task])

    def is_cued(self, name):
        try:
            return bool(self.cues and (self.cues / name).rename(self.cues / f"took-{name}"))
        except FileNotFoundError:
            return (self.cues / f"{name}-always").exists()

    def combine(self, one, other):
        one.update(other)
        return one

    def describe(self, task):
        return f"task {task}"


def assert_each_counted_once(results, tasks):
    for done, counts in results:
        assert Counter(done) == counts
    assert sorted(task for done, _ in results for task in done) == list(tasks)


class Copying(Stage):
    """Copies the file of each task's name, and says which processes loaded and saved it."""

    def __init__(self, source, target):
        self.source, self.target = source, target

    def reads(self):
        return [self.source]

    def writes(self):
        return [self.target]

    def load(self, task):
        return Folder(self.source).read(task), os.getpid()

    def start(self, worker):
        return lambda loaded: loaded

    def save(self, task, output):
        Folder(self.target).write(task, output[0])
        return output[1], os.getpid()


class Calling(Stage):
    """Calls a function with the worker and the task."""

    def __init__(self, function, **traits):
        self.function = function
        vars(self).update(traits)

    def start(self, worker):
        return lambda task: self.function(worker, task)


def results_of(session, function, tasks=(0,), **traits):
    return {task: result for [task], result in session.map(Calling(function, **traits), tasks)}


def stall_in_next_write(seconds, *_):
    """This worker's next write of a file returns late, as it may in a busy store."""
    write = Folder.write

    def stalled(*arguments):
        Folder.write = write
        write(*arguments)
        time.sleep(seconds)

    Folder.write = stalled


def blas_threads(*_):
    import threadpoolctl

    return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}


def process_id(*_):
    return os.getpid()


def has_torch(*_):
    return "torch" in sys.modules
