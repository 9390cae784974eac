"""Which shards are done, and the sums over them. It is what a resumed run starts from."""

import io
import zipfile
from dataclasses import dataclass, field

import numpy as np

from distfair.runs.totals import Totals
from distfair.storage.folder import Folder

PROGRESS_FILE = "progress.npz"


def shard_file(number: int) -> str:
    return f"users/{number:07}.parquet"


@dataclass(frozen=True)
class Progress:
    shards: tuple[int, ...] = ()  # those that the totals include
    files: dict[str, str] = field(default_factory=dict)  # their digests
    totals: Totals | None = None

    def add(self, other: "Progress") -> "Progress":
        totals = self.totals.add(other.totals) if self.totals and other.totals else self.totals or other.totals
        return Progress(self.shards + other.shards, self.files | other.files, totals)

    def save(self, folder: Folder, evaluation: str) -> None:
        if self.totals:
            described = {"evaluation": evaluation, "shards": self.shards, "files": list(self.files.items())}
            np.savez(content := io.BytesIO(), **described, **self.totals.arrays())  # type: ignore[arg-type]
            folder.write(PROGRESS_FILE, content.getbuffer())

    @classmethod
    def load(cls, folder: Folder, evaluation: str) -> "Progress":
        """From the start, if the file is missing, damaged or another job's."""
        try:
            saved = dict(np.load(io.BytesIO(folder.read(PROGRESS_FILE))))
            if saved["evaluation"] == evaluation:
                return cls(tuple(saved["shards"].tolist()), dict(saved["files"].tolist()), Totals.of_arrays(saved))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            pass
        return cls()
