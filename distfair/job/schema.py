"""The job as a whole, and its `evaluate`, `cluster` and `tracking` sections."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from distfair.job import limits
from distfair.job.data import Data
from distfair.job.fields import Count, Location, Number, Section, Whole
from distfair.job.gate import Gate
from distfair.job.model import Model
from distfair.job.sweep import Sweep, known_part


class Evaluate(Section):
    users: Count | Literal["all"] = Field("all", description="How many held-out users; a stable sample if not all.")
    rounds: Count = Field(100, le=limits.ROUNDS, description="Lists drawn for each user.")
    candidates: Count | Literal["all"] = Field(100, description="The best unseen items that lists are drawn from.")
    k: Count = Field(10, le=limits.LIST_LENGTH, description="The length of a list.")
    patience: Number = Field(0.85, gt=0, le=1, description="The share of attention that reaches the next position.")
    budget: Number = Field(0.05, gt=0, lt=1, description="The relative loss of accuracy that you accept.")
    relevance: Literal["softmax", "minmax"] | None = Field(
        None, description="How scores become relevance: `softmax` for Mult-VAE and `minmax` otherwise, if omitted."
    )
    metrics: list[str] = Field([], description="Your own metrics, each as `package.module`.")
    exposure: bool = Field(True, description="Sum exposure over users: Gini, coverage and providers.parquet.")
    optimum_users: Whole | None = Field(
        None,
        ge=0,
        le=10_000,
        description="Users for the exact optimum. If omitted, 32, or 0 if candidates × k > 2,500.",
    )

    @field_validator("metrics")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        return [known_part("metrics", name) for name in names]

    @model_validator(mode="after")
    def _list_fits(self) -> Self:
        if self.candidates != "all" and self.k > self.candidates:
            raise ValueError(f"k ({self.k}) is above candidates ({self.candidates}); raise candidates or lower k")
        return self


class Cluster(Section):
    address: str | None = Field(
        None, description="A Ray cluster to join. If omitted, `RAY_ADDRESS` or an embedded Ray."
    )
    workers: Whole | Literal["auto"] = Field(
        "auto", description="Ray actors; `auto` is one per GPU or core; 0, no Ray."
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto` uses GPUs where there are any.")
    gpus_per_worker: Number | None = Field(None, gt=0, le=1, description="A worker's share of a GPU.")
    shard_users: Count | None = Field(None, description="Users in a shard; follows the job's size if omitted.")
    wait_seconds: Number = Field(600, gt=0, description="How long to wait while the cluster offers no worker.")

    @field_validator("workers")
    @classmethod
    def _not_negative(cls, workers: int | str) -> int | str:
        if isinstance(workers, int) and workers < 0:
            raise ValueError("must be 0 or more, or auto")
        return workers


class Tracking(Section):
    uri: str | None = Field(None, description="If omitted, `MLFLOW_TRACKING_URI` or SQLite in the runs folder.")
    enabled: bool = Field(True, description="False is `--no-track`.")


class Job(Section):
    name: str = Field(
        "distfair", min_length=1, max_length=200, description="The MLflow experiment. The file's stem if omitted."
    )
    seed: Whole = Field(0, ge=0, lt=2**63, description="Decides the split, the training and every draw.")
    runs: Location | None = Field(
        None, description="Where run folders, models and the MLflow store go. `runs/` in the working folder if omitted."
    )
    data: Data = Field(Data(), description="What to read.")
    model: Model = Field(Model(), description="What to train or load.")
    evaluate: Evaluate = Field(Evaluate(), description="How lists are drawn and judged.")
    sweep: Sweep | None = Field(None, description="The settings to try. If omitted, all that suit the model and data.")
    cluster: Cluster = Field(Cluster(), description="Where the work runs.")
    tracking: Tracking = Field(Tracking(), description="Where MLflow keeps its copy.")
    gate: Gate | None = Field(None, description="Rules that fail the run when it is worse than a baseline.")

    @property
    def runs_folder(self) -> str:
        return self.runs or str(Path("runs").absolute())

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not (self.data.interactions or self.data.history or self.model.scores):
            raise ValueError("data: names nothing to evaluate; give `interactions`, or `history` and `truth`")
        return self
