"""A series' own record of its nights and their verdicts. It outlives the run folders, so a lost baseline is noticed."""

import os
import re
from datetime import date, datetime
from pathlib import PurePosixPath

from pydantic import BaseModel, ValidationError

from distfair.runs.record import Record
from distfair.runs.verdict import Verdict
from distfair.storage.digests import digest
from distfair.storage.folder import Folder

LOGS = ".series"


class Entry(BaseModel):
    id: str
    folder: str
    night: date | None  # None if version 0.1.0 wrote the run
    started: datetime
    # A dated night has one verdict, that of its latest run. Otherwise a day can hold several runs, in order.
    is_dated: bool = False
    evaluation: str = ""  # the hash of all that decides the run's numbers
    digests: dict[str, str] = {}  # of its inputs, by role
    verdict: Verdict

    @classmethod
    def of(cls, folder: Folder, record: Record, verdict: Verdict, is_dated: bool = False) -> "Entry":
        return cls(
            id=record.id,
            folder=str(folder),
            night=record.night,
            started=record.started,
            is_dated=is_dated or bool(record.data.dated),
            evaluation=record.hashes["evaluation"],
            digests=record.data.digests,
            verdict=verdict,
        )


def order(run: Entry | Record) -> tuple[date, datetime]:
    """By night, then by start. Runs of version 0.1.0 do not know their night, and come first."""
    return run.night or date.min, run.started


def recency(entry: Entry) -> tuple[datetime, datetime]:
    """A run that restores a lost one keeps its verdict, and takes its place by having started later."""
    return entry.verdict.at, entry.started


def night_is_given(record: Record) -> bool:
    return bool(record.data.dated or os.environ.get("DISTFAIR_DATE"))


class Log:
    """A file for each run, so that runs which end together need no lock."""

    def __init__(self, runs: Folder, name: str) -> None:
        plain = re.sub(r"[^\w-]+", "-", name)[:60]
        self.folder, self.runs = runs / LOGS / f"{plain}-{digest(name)[:8]}", runs

    def read(self) -> tuple[dict[str, Entry], list[str]]:
        """The entries by id, and the ids of those that are damaged."""
        entries, damaged = {}, []
        for identity in (name.removesuffix(".json") for name in self.folder.names() if name.endswith(".json")):
            try:
                entry = entries[identity] = Entry.model_validate_json(self.folder.read(f"{identity}.json"))
            except ValidationError:
                damaged.append(identity)
                continue
            if "/" not in entry.folder:
                entry.folder = str(self.runs / entry.folder)
        return entries, damaged

    def write(self, entry: Entry) -> None:
        # A run beside the log is named without its path, so that the runs folder can be moved.
        name = PurePosixPath(entry.folder.partition("?")[0]).name
        if entry.folder == str(self.runs / name):
            entry = entry.model_copy(update={"folder": name})
        self.folder.write(f"{entry.id}.json", entry.model_dump_json(indent=1).encode())
