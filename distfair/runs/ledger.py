"""Which shards are done, and the sums over them. It is what a resumed run starts from."""

import io
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from distfair.engine.exposure import Exposure
from distfair.execution.worker import Outcome
from distfair.runs.totals import Totals
from distfair.storage.digests import digest
from distfair.storage.folder import Folder

LEDGER_FILE = "progress.npz"
# Saving takes at most this share of the run's time. A crash costs the shards since the last save.
SAVING_SHARE = 0.02


def shard_file(number: int) -> str:
    return f"users/{number:07}.parquet"


def is_intact(folder: Folder, name: str, expected: str | None) -> bool:
    return expected is not None and folder.has(name) and digest(folder.read(name)) == expected


class Ledger:
    def __init__(self, folder: Folder, totals: Totals, evaluation: str, check_lock: Callable[[], None]) -> None:
        self.folder, self.totals, self.evaluation, self.check_lock = folder, totals, evaluation, check_lock
        self.files: dict[str, str] = {}  # the digest of each shard that the totals include
        self.next_save, self.consistent = 0.0, True
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):  # Then it starts afresh.
            self._load(dict(np.load(io.BytesIO(folder.read(LEDGER_FILE)))))

    def _load(self, saved: dict[str, np.ndarray]) -> None:
        if saved["evaluation"] == self.evaluation and saved["coarse"].shape == self.totals.coarse.shape:
            self.files = dict(saved["files"].tolist())
            self.totals.coarse, self.totals.fine = saved["coarse"], saved["fine"]
            self.totals.add_exposure(Exposure(saved["items"], saved["sums"]))

    def missing(self, shards: int) -> list[int]:
        """Those not done, and those whose file has been damaged since."""
        names = map(shard_file, range(shards))
        return [number for number, name in enumerate(names) if not is_intact(self.folder, name, self.files.get(name))]

    def add(self, outcome: Outcome) -> None:
        name = shard_file(outcome.number)
        self.check_lock()
        self.folder.write(name, outcome.parquet.data)
        self.consistent = False  # An interrupt can come between any two lines.
        if name not in self.files:
            self.totals.add(outcome.moments, outcome.exposure)
        self.files[name] = digest(outcome.parquet)
        self.consistent = True
        if time.monotonic() >= self.next_save:
            self.save()

    def save(self) -> None:
        if not (self.consistent and self.files):
            return
        start, content, totals = time.monotonic(), io.BytesIO(), self.totals
        sums = {"coarse": totals.coarse, "fine": totals.fine, **totals.exposure._asdict()}
        np.savez(content, evaluation=self.evaluation, files=list(self.files.items()), **sums)
        self.check_lock()
        self.folder.write(LEDGER_FILE, content.getbuffer())
        self.next_save = start + (time.monotonic() - start) / SAVING_SHARE
