"""Where prepared data lie: in the driver's memory if they are small, and else in files that workers share."""

import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from distfair.data import store
from distfair.execution.session import Session
from distfair.execution.stage import Stage
from distfair.reading.table import Table
from distfair.storage.folder import Folder

USED_FILE = "used"
DAY = 86_400
# A table is kept for reruns. A run removes its own scratch folder, unless it was killed and that is in object storage.
KEEP_TABLE_SECONDS, KEEP_SCRATCH_SECONDS = 3 * DAY, 14 * DAY
SCRATCH = "scratch-"


@dataclass(frozen=True)
class Workspace:
    session: Session
    tables: Folder | None = None  # lasts beyond the run
    scratch: Folder | None = None

    def map[Task, Result](
        self, stage: Stage[Task, Result], tasks: Sequence[Task], core_seconds: float = 0
    ) -> Iterator[Result]:
        return (result for _, result in self.session.map(stage, tasks, core_seconds=core_seconds))


@contextmanager
def workspace_for(tables: Iterable[Table], session: Session, runs: str | None) -> Iterator[Workspace]:
    """Without a runs folder, nothing outlasts the session."""
    on_disk = sum(table.size for table in tables if not table.in_memory)
    if on_disk <= store.MEMORY_BYTES and not os.environ.get("DISTFAIR_PREPARE_ON_DISK"):
        with closing(Session(workers=0, device="cpu")) as here:
            here.cache = session.cache
            yield Workspace(here)
        return
    root = Folder(runs) / "prepared" if runs else Folder(session.temporary_folder())
    _remove_unused(root)
    scratch = root / f"{SCRATCH}{uuid.uuid4().hex}"
    if scratch.is_local:
        session.remove_at_end(scratch.absolute)  # Also after kill -9.
    try:
        mark_used(scratch)
        yield Workspace(session, root, scratch)
    finally:
        _remove(scratch)


def mark_used(folder: Folder) -> None:
    folder.write(USED_FILE, b"")


def _remove_unused(root: Folder) -> None:
    for name in root.names():
        used = (root / name).info(USED_FILE)
        if used and used.age > (KEEP_SCRATCH_SECONDS if name.startswith(SCRATCH) else KEEP_TABLE_SECONDS):
            _remove(root / name)


def _remove(folder: Folder) -> None:
    with suppress(OSError):  # A later run tries again.
        folder.remove_tree()
