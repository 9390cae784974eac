"""A process that outlives the driver by a moment, to end an embedded Ray's processes and remove its folder.

Even after `kill -9` the driver's end of a pipe closes, and that is the signal. Ray's agents would otherwise stay for
a minute, and its folder for good.
"""

import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

# Looking through all processes takes a while, and those that would linger all start early.
FIRST_POLL_SECONDS, SLOWER, LAST_POLL_SECONDS = 0.3, 1.08, 10


@contextmanager
def cleaning_up(folder: str) -> Iterator[None]:
    # In a session of its own, so that Ctrl-C does not reach it.
    with subprocess.Popen([sys.executable, "-P", __file__, folder], stdin=subprocess.PIPE, start_new_session=True):
        yield


def _watch(folder: str) -> None:
    janitor, found, released = psutil.Process(), set[psutil.Process](), False
    driver, pause = psutil.Process(janitor.ppid()), FIRST_POLL_SECONDS
    while not released:
        released = bool(select.select([sys.stdin], [], [], pause)[0])
        pause = min(pause * SLOWER, LAST_POLL_SECONDS) if found else pause
        found = {process for process in found if process.is_running()}
        with suppress(psutil.Error):
            # Ray's servers name the folder in their arguments. The rest descend from them.
            for child in driver.children():
                with suppress(psutil.Error):
                    if child != janitor and any(folder in argument for argument in child.cmdline()):
                        found |= {child, *child.children(recursive=True)}
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(sys.argv[1])
