"""A job's nights as a series: which run is the baseline, and when a verdict stands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

from distfair.errors import InputError, TrackingError
from distfair.gate import rules
from distfair.gate.history import History, parent_of, require_intact
from distfair.gate.log import Entry, Log, night_is_given, order, recency
from distfair.gate.spread import MOST_NIGHTS, night_spread
from distfair.job.gate import LAST_PASSED
from distfair.job.schema import Job
from distfair.runs.record import Record
from distfair.runs.run import Run, write_record
from distfair.runs.verdict import Verdict
from distfair.statistics.comparison import Comparison, other_definitions, require_same_definitions, verified_summary
from distfair.storage.folder import Folder


def check(job: Job, metrics: Sequence[str]) -> None:
    """What can be refused before the data are read. `metrics` are all that the run will have."""
    if not job.gate:
        return
    rules.require_known_metrics(job.gate, metrics)
    if job.gate.baseline != LAST_PASSED:
        Run.open(job.gate.baseline)


def open_series(job: Job, folder: Folder, record: Record) -> "Series":
    """Call it before evaluating: it refuses a baseline that is missing, damaged or of other definitions."""
    return Series(job, folder, record)


class Series:
    def __init__(self, job: Job, folder: Folder, record: Record) -> None:
        assert job.gate
        self.gate, self.record, self.is_dated = job.gate, record, night_is_given(record)
        self.history = History(job.name, [Folder(job.runs_folder), parent_of(folder)])
        self.stored = self._stored(folder)
        if self.stored:
            return
        self.history.ask_mlflow(job)
        self.history.require_readable()
        self.earlier = [entry for entry in self.history.entries() if self._is_earlier(entry)]
        self.passed = [entry for entry in self.earlier if entry.verdict.outcome != "failed"]
        self.standing = _since_acceptance(self.passed)
        self.baseline = self._baseline()

    def _stored(self, folder: Folder) -> Verdict | None:
        """The verdict on these very results, if it still stands."""
        record, verdicts = self.record, [self.record.gate] if self.record.gate else []
        for entry in self.history.known.values():
            is_again = entry.folder == str(folder) or (self.is_dated and entry.night == record.night)
            if entry.id == record.id or (is_again and entry.evaluation == record.hashes["evaluation"]):
                verdicts.append(entry.verdict)
        latest = max(verdicts, key=lambda verdict: verdict.at, default=None)
        stands = latest and (latest.outcome == "accepted" or latest.gate_digest == rules.gate_digest(self.gate))
        return latest if stands else None

    def _is_earlier(self, entry: Entry) -> bool:
        if entry.id == self.record.id:
            return False
        if self.is_dated:
            return (entry.night or date.min) < (self.record.night or date.min)
        return order(entry) < order(self.record)

    def _baseline(self) -> Run | None:
        if self.gate.baseline != LAST_PASSED:
            require_intact(baseline := Run.open(self.gate.baseline))
        elif not self.standing:
            return None
        else:
            entry = self.standing[-1]
            try:
                require_intact(baseline := self.history.open(entry))
            except (InputError, OSError) as error:
                # An older baseline, or none, would let through whatever got worse since.
                raise InputError(
                    f"gate.baseline: the run of {entry.night or entry.started.date()} passed, but it cannot be opened"
                    f" ({str(error).split('. ')[0].rstrip('.')}). Restore it or run that night again; or use `distfair"
                    " accept` on another run; or rename the job to start a new series."
                ) from None
        require_same_definitions(baseline, self.record)
        return baseline

    def judge(self, run: Run) -> Verdict:
        """Gives the finished run its verdict, and logs it. The caller saves the run's record."""
        verdict = self.stored or self._new_verdict(run)
        logged = self.history.known.get(run.record.id)
        self.history.save(Entry.of(run.folder, run.record, verdict, logged.is_dated if logged else self.is_dated))
        run.record.gate = verdict
        return verdict

    def _new_verdict(self, run: Run) -> Verdict:
        if not self.baseline and self.history.unreachable:
            problem = "The runs folder has no baseline, so the gate cannot judge without it"
            raise TrackingError(f"{self.history.unreachable}. {problem}")
        comparisons = [Comparison(self.baseline, run)] if self.baseline else []
        if self.gate.baseline == LAST_PASSED:
            window = self.standing[-max(self.gate.slide_runs, 1) : -1]
            if anchor := next(self._usable(window, require_intact), None):
                comparisons.append(Comparison(anchor, run))
        nights = list(self._usable(self.passed[-MOST_NIGHTS:], verified_summary))
        spread = night_spread(nights, [rule.metric for rule in self.gate.rules])
        verdict = rules.judge(self.gate, run, comparisons, spread, self.earlier)
        verdict.nights = 0 if spread is None or spread.is_empty() else len(nights)
        return verdict

    def _usable(self, entries: list[Entry], check: Callable[[Run], object]) -> Iterator[Run]:
        """Older runs may have been cleared away, and serve as far as they remain."""
        for entry in entries:
            try:
                run = self.history.open(entry)
                check(run)
            except (InputError, OSError):
                continue
            if not other_definitions(run.record, self.record):
                yield run


def _since_acceptance(passed: list[Entry]) -> list[Entry]:
    """Accepting a run says that whatever was judged before no longer counts."""
    accepted = [entry for entry in passed if entry.verdict.outcome == "accepted"]
    if not accepted:
        return passed
    start = max(accepted, key=recency)
    return [start, *(each for each in passed if order(each) > order(start) and each.verdict.at > start.verdict.at)]


def history_of(run: Run) -> History:
    """The series of a finished run. Its log is beside it, or else in its job's runs folder."""
    beside, name, runs = parent_of(run.folder), run.record.name, run.record.job.get("runs") or ""
    with suppress(InputError, OSError):
        # A record keeps no credentials, and the folder that it names may be another machine's.
        is_known = runs and "***" not in runs and not Log(beside, name).folder.names()
        if is_known and (Folder(runs).names() or not run.record.gate):
            return History(name, [Folder(runs), beside])
    return History(name, [beside])


def accept(run: Run) -> None:
    """Make a run the baseline, whatever its gate said."""
    if run.record.kind == "models":
        raise InputError(f"{run.folder}: holds several models, and a gate judges one. Accept a run of a single model.")
    require_intact(run)
    history, verdict = history_of(run), Verdict(outcome="accepted", at=datetime.now(UTC))
    logged = history.known.get(run.record.id)
    history.save(Entry.of(run.folder, run.record, verdict, bool(logged and logged.is_dated)))
    run.record.gate = verdict
    write_record(run.folder, run.record)
