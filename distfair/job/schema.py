"""The job as a whole, and its `tracking` section."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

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
    models: dict[str, Model] | None = Field(
        None, min_length=1, description="In place of `model`: several, by name. The first is the one to beat."
    )
    evaluate: Evaluate = Field(Evaluate(), description="How lists are drawn and judged.")
    sweep: Sweep | None = Field(None, description="The settings to try. If omitted, all that suit the model and data.")
    cluster: Cluster = Field(Cluster(), description="Where the work runs.")
    tracking: Tracking = Field(Tracking(), description="Where MLflow keeps its copy.")
    gate: Gate | None = Field(None, description="Rules that fail the run when it is worse than a baseline.")

    @property
    def runs_folder(self) -> str:
        return self.runs or str(Path("runs").absolute())

    def by_model(self) -> dict[str, "Job"]:
        """A job for each model, by its name. That of a lone model is empty."""
        if not self.models:
            return {"": self}
        return {name: self.model_copy(update={"model": model, "models": None}) for name, model in self.models.items()}

    @field_validator("models")
    @classmethod
    def _names_suit_folders(cls, models: dict[str, Model] | None) -> dict[str, Model] | None:
        for name in models or ():
            if not re.fullmatch(r"\w([\w .+=@()-]{0,78}[\w)])?", name):
                raise ValueError(f"{name!r} cannot name a folder; use letters, digits, spaces and . _ -")
        if models and len({name.casefold() for name in models}) < len(models):
            raise ValueError("has names that differ only in letter case; rename one")
        return models

    @model_validator(mode="after")
    def _sections_fit_together(self) -> Self:
        data, has_model = self.data, "model" in self.model_fields_set
        if self.models and has_model:
            raise ValueError("give either `model` or `models`")
        if self.models and self.gate:
            raise ValueError(
                "gate: judges one model; remove it, and use `distfair compare --gate` on the models' folders"
            )
        if data.served:
            if self.models or self.sweep or (has_model and not self.model.scores):
                raise ValueError("data.served: an audit judges the lists as they were; remove `sweep` and the model")
            return self
        for model in (self.models or {"": self.model}).values():
            names_users = model.scores or model.user_embeddings or (data.truth and model.callable)
            if not (data.interactions or data.history or names_users):
                raise ValueError("data: names nothing to evaluate; give `interactions`, or `history` and `truth`")
        return self
