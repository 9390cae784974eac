"""What a run records of its model."""

from typing import Literal

from pydantic import BaseModel


class ModelFacts(BaseModel):
    kind: str
    origin: Literal["trained", "reused", "loaded", "scores"]
    location: str | None = None
    curve: list[dict[str, float]] = []  # for each epoch: epoch, loss, validation_ndcg
    best_epoch: int | None = None
    accuracy: dict[str, dict[str, float]] = {}  # its kind, and popularity, to test ndcg_100, recall_20, recall_50
