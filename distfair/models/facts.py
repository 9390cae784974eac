"""What a run records of its model."""

from typing import Any, Literal

from pydantic import BaseModel, model_validator


class ModelFacts(BaseModel):
    kind: str
    origin: Literal["trained", "reused", "loaded", "scores"]
    location: str | None = None
    curve: list[dict[str, float]] = []  # for each epoch: epoch, loss, validation_ndcg
    best_epoch: int | None = None
    accuracy: dict[str, dict[str, float]] = {}  # its kind, and popularity, to test ndcg_100, recall_20, recall_50
    holds_users: bool = False  # whether its saved files have a row for each user, and so must stay out of MLflow

    @model_validator(mode="before")
    @classmethod
    def _from_the_first_release(cls, facts: Any) -> Any:
        """Its records do not say which models hold users."""
        return {"holds_users": facts.get("kind") == "user-knn"} | facts if isinstance(facts, dict) else facts
