"""The job as a whole, and its `tracking` section."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from distfair.job.cluster import Cluster
from distfair.job.data import Data
from distfair.job.evaluate import Evaluate
from distfair.job.fields import Location, Section, Whole
from distfair.job.gate import Gate
from distfair.job.model import Model
from distfair.job.sweep import Sweep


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
