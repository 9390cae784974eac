"""What run.json holds. A released format is read by every later version, so add fields only with defaults."""

from datetime import datetime
from typing import Any, Literal, SupportsInt

from pydantic import BaseModel

from distfair.core.cells import Cell

FORMAT = 1


class Account(BaseModel):
    """Where the rows (or users) of one input went: `read` is `kept` plus all of `dropped`."""

    role: str  # interactions, history, truth, providers, scores, users, held-out users, ...
    source: str = ""
    unit: str = "rows"
    read: int = 0
    dropped: dict[str, int] = {}  # reason, as users read it, to count

    @property
    def kept(self) -> int:
        return self.read - sum(self.dropped.values())

    def __str__(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
        return f"{self.read:,} {self.unit}" + (f", {self.kept:,} kept; dropped {reasons}" if reasons else ", all kept")

    def drop(self, reason: str, count: SupportsInt) -> None:
        if int(count):
            self.dropped[reason] = self.dropped.get(reason, 0) + int(count)


class DataFacts(BaseModel):
    accounts: list[Account] = []
    notes: list[str] = []
    generated: bool = False
    # After filtering, before the split.
    interactions: int = 0
    users: int = 0
    items: int = 0
    heldout_users: int = 0
    # What was evaluated.
    evaluated_users: int = 0
    catalogue: int = 0
    providers: int = 0
    class_bounds: tuple[float, float] | None = None


class ModelFacts(BaseModel):
    kind: str
    origin: Literal["trained", "reused", "loaded", "scores"]
    location: str | None = None
    curve: list[dict[str, float]] = []  # for each epoch: epoch, loss, validation_ndcg
    best_epoch: int | None = None
    accuracy: dict[str, dict[str, float]] = {}  # its kind, and popularity, to test ndcg_100, recall_20, recall_50


class MetricFacts(BaseModel):
    better: Literal["higher", "lower"]
    meaning: str
    per_user: bool = True  # False for those across lists, which have segment `all` alone and no interval


class Definitions(BaseModel):
    """What must be equal for two runs' metrics to mean the same."""

    k: int
    rounds: int
    candidates: int | Literal["all"]
    patience: float
    relevance: Literal["softmax", "minmax"]
    min_rating: float | None
    truth_share: float


class Verdict(BaseModel):
    outcome: Literal["passed", "failed", "accepted"]
    at: datetime
    baseline: str | None = None  # None on the first night
    anchor: str | None = None  # the older run that a slow slide is measured from
    checks: int = 0
    failures: list[str] = []
    notes: list[str] = []


class Record(BaseModel):
    format: int = FORMAT
    id: str
    name: str
    status: Literal["running", "interrupted", "failed", "finished"] = "running"
    error: str | None = None
    started: datetime
    finished: datetime | None = None
    job: dict[str, Any]  # resolved, without secrets
    hashes: dict[str, str]  # data, model, and evaluation: everything that decides the numbers
    versions: dict[str, str]
    definitions: Definitions
    budget: float
    accuracy_metric: Literal["ndcg", "ndcg_quality"] = "ndcg"  # what the budget limits; the latter without truth
    cells: list[Cell]  # always with the baseline, and each noise setting without re-ranking
    automatic: list[str] = []  # kinds of noise and re-ranker whose grid was `auto`
    metrics: dict[str, MetricFacts]
    segments: list[str]  # all, the classes that have users, then attribute=value
    attributes: list[str] = []  # their columns in users/ and population.parquet
    data: DataFacts
    model: ModelFacts
    hardware: str = ""
    timings: dict[str, float] = {}  # seconds
    files: dict[str, str] = {}  # digests of the result files
    gate: Verdict | None = None
