"""What run.json holds. A released format is read by every later version, so add fields only with defaults."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel

from distfair.cells import Cell
from distfair.data.facts import DataFacts
from distfair.models.facts import ModelFacts
from distfair.runs.verdict import Verdict

FORMAT = 1


class MetricFacts(BaseModel):
    better: Literal["higher", "lower"]
    meaning: str
    per_user: bool = True  # False for those across lists, which have segment `all` alone and no interval


class PolicyFacts(BaseModel):
    description: str = ""
    goal: str | None = None  # the metric that it aims at
    assumes: str = ""
    needs_rounds: bool = False  # whether its gain takes many visits by one user
    exportable: bool = False


class Definitions(BaseModel):
    """What must be equal for two runs' metrics to mean the same."""

    k: int
    rounds: int
    candidates: int | Literal["all"]
    patience: float
    relevance: Literal["softmax", "minmax"]
    min_rating: float | None
    truth_share: float
    gain: str = "binary"
    split: str = "users"  # or time, last or given


class Record(BaseModel):
    format: int = FORMAT
    id: str
    name: str
    kind: Literal["sweep", "audit", "models"] = "sweep"
    night: date | None = None  # DISTFAIR_DATE, or else the day that it started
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
    policies: dict[str, PolicyFacts] = {}  # by the name in the noise or reranker column
    policy_notes: list[str] = []  # such as a quota that cannot be met
    segments: list[str]  # all, the classes that have users, then attribute=value
    attributes: list[str] = []  # their columns in users/ and population.parquet
    data: DataFacts
    model: ModelFacts
    models: list[str] = []  # their run folders are under models/; the first is the one to beat
    kept_users: int | None = None  # how many have rows in users/, if not all
    hardware: str = ""
    timings: dict[str, float] = {}  # seconds
    files: dict[str, str] = {}  # digests of the result files
    gate: Verdict | None = None
