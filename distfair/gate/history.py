"""The judged runs of one job, gathered from its log, from run folders and from MLflow."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from distfair.errors import InputError, TrackingError
from distfair.gate.log import Entry, Log, order, recency
from distfair.job.schema import Job
from distfair.runs.run import RECORD_FILE, Run, read_record
from distfair.runs.verdict import Verdict
from distfair.statistics.comparison import verified_summary
from distfair.storage.folder import Folder
from distfair.tracking import mirror

# Of a baseline's files, the ends of this many are looked at. Those that a comparison reads are checked in full.
MOST_FILES_CHECKED = 200


def parent_of(folder: Folder) -> Folder:
    path, mark, query = (folder.absolute, "", "") if folder.is_local else folder.absolute.partition("?")
    return Folder((path.rstrip("/").rpartition("/")[0] or "/") + mark + query)


def runs_in(folder: Folder, name: str | None = None) -> list[Run]:
    """The finished runs directly inside a folder, in the order of their nights."""
    runs = []
    for child in folder.names():
        with suppress(InputError, OSError):
            record = read_record(folder / child)
            if record.status == "finished" and name in (None, record.name):
                runs.append(Run(folder / child, record))
    return sorted(runs, key=lambda run: order(run.record))


def require_intact(run: Run) -> None:
    verified_summary(run)
    for name in sorted(run.record.files)[:MOST_FILES_CHECKED]:
        try:
            if name.endswith(".parquet"):
                with run.folder.open(name) as file:
                    pq.read_metadata(file)
        except (OSError, pa.ArrowException):
            raise InputError(f"{run.folder}: {name} is missing or damaged.") from None


class History:
    """`places` are the folders that hold the series' runs. The first has its log."""

    def __init__(self, name: str, places: list[Folder]) -> None:
        self.places = list({place.absolute: place for place in places}.values())
        self.log = Log(places[0], name)
        self.logged, self.damaged = self.log.read()
        self.known = dict(self.logged)
        self.folders: dict[str, Folder] = {}  # where runs are now, by id
        self.unreachable: TrackingError | None = None
        for place in self.places:
            for run in runs_in(place, name):
                self._add(run)

    def _add(self, run: Run) -> None:
        record, logged = run.record, self.logged.get(run.record.id)
        self.folders[record.id] = run.folder
        # The folder has the later verdict if the run was accepted where this log was out of reach.
        if record.gate and not (logged and logged.verdict.at >= record.gate.at):
            self.known[record.id] = Entry.of(run.folder, record, record.gate, bool(logged and logged.is_dated))

    def ask_mlflow(self, job: Job) -> None:
        """It knows of runs whose folders are elsewhere, or gone."""
        try:
            for entry in _in_mlflow(job) if job.tracking.enabled else []:
                if entry.id not in self.known and entry.id not in self.folders:
                    self.known[entry.id] = entry
                    with suppress(InputError, OSError):
                        self._add(self.open(entry))
        except TrackingError as error:
            self.unreachable = error

    def require_readable(self) -> None:
        """What cannot be read may have been the baseline."""
        for identity in set(self.damaged) - set(self.known):
            raise InputError(
                f"{self.log.folder}/{identity}.json: is damaged, and its run is gone. Restore or remove it."
            )
        # Without a log, the run folders are the only record.
        for folder in (place / name for place in self.places if not self.logged for name in place.names()):
            try:
                if folder.has(RECORD_FILE) and folder.has("summary.parquet"):
                    read_record(folder)
            except InputError:
                problem = f"its {RECORD_FILE} is damaged or too new, and it may be the gate's baseline"
                raise InputError(f"{folder}: {problem}. Restore it, or move the folder away.") from None
            except OSError:
                continue  # Someone else's folder.

    def entries(self) -> list[Entry]:
        """In order, without the runs of a dated night that a later verdict has replaced."""
        dated = {entry.night for entry in self.known.values() if entry.is_dated}
        by_time = sorted(self.known.values(), key=recency)
        return sorted(
            {entry.night if entry.night in dated else entry.id: entry for entry in by_time}.values(), key=order
        )

    def open(self, entry: Entry) -> Run:
        """With the verdict that the series holds."""
        run = Run.open(self.folders.get(entry.id, entry.folder))
        if run.record.id != entry.id:
            raise InputError(f"{run.folder}: holds another run now.")
        if entry.evaluation:  # Otherwise MLflow told of it, and the folder knows more.
            run.record.gate = entry.verdict
        return run

    def save(self, entry: Entry) -> None:
        """Logs it, and the runs that only their folders told of."""
        self.known[entry.id] = entry
        for identity, each in self.known.items():
            if each.evaluation and self.logged.get(identity) != each:
                self.log.write(each)
                self.logged[identity] = each


def _in_mlflow(job: Job) -> Iterator[Entry]:
    for run in mirror.judged_runs(job):
        verdict = Verdict.model_validate({"outcome": run.outcome, "at": run.started})
        night = date.fromisoformat(run.night) if run.night else None
        yield Entry(id=run.id, folder=run.folder, night=night, started=run.started, verdict=verdict)
