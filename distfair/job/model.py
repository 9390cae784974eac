"""The `model` section."""

from typing import Any, Literal, Self

from pydantic import Field, model_serializer, model_validator

from distfair.job.fields import Count, Location, Number, Section
from distfair.job.source import Source

Kind = Literal["mult-vae", "item-knn", "user-knn", "wrmf", "rank-als", "popularity"]
OPTIONS: dict[str, tuple[str, ...]] = {
    "mult-vae": ("epochs", "stop_after", "batch_size", "hidden", "latent", "learning_rate", "kl_weight", "kl_steps"),
    "item-knn": ("neighbours",),
    "user-knn": ("neighbours",),
    "wrmf": ("factors", "iterations", "regularisation", "confidence"),
    "rank-als": ("factors", "iterations", "regularisation"),
    "popularity": (),
}


class Model(Section):
    kind: Kind = Field("mult-vae", description="What to train. It is reused while data and settings are unchanged.")
    path: Location | None = Field(None, description="Or a saved model: a folder, a URI, or MLflow's `runs:/ID/model`.")
    scores: Source | None = Field(None, description="Or any system's (user, item, score) rows.")

    epochs: Count = Field(200, description="mult-vae: at most. The best on validation NDCG@100 is kept.")
    stop_after: Count = Field(8, description="mult-vae: epochs without a new best before training stops.")
    batch_size: Count | None = Field(None, description="mult-vae: if omitted, 500, or fewer on small data.")
    hidden: Count = Field(600, le=20_000, description="mult-vae: the width of the hidden layers.")
    latent: Count = Field(200, le=20_000, description="mult-vae: the width of z.")
    learning_rate: Number = Field(0.001, gt=0, description="mult-vae: Adam's.")
    kl_weight: Number = Field(0.2, ge=0, description="mult-vae: what the KL weight is annealed to.")
    kl_steps: Count | None = Field(None, description="mult-vae: steps to reach it; if omitted, fitted to the run.")
    neighbours: Count = Field(100, le=100_000, description="item-knn, user-knn: how many.")
    factors: Count = Field(64, le=1024, description="wrmf, rank-als: the width of the factors.")
    iterations: Count = Field(15, description="wrmf, rank-als: rounds of alternating least squares.")
    regularisation: Number | None = Field(None, gt=0, description="The L2 penalty: wrmf 20, rank-als 2, if omitted.")
    confidence: Number = Field(10, ge=1, description="wrmf: the weight of a chosen item; others have 1.")

    @property
    def keys(self) -> tuple[str, ...]:
        """Those that apply."""
        return ("scores",) if self.scores else ("path",) if self.path else ("kind", *OPTIONS[self.kind])

    @model_validator(mode="after")
    def _only_what_applies(self) -> Self:
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        if stray := sorted(given - {*self.keys} - ({"kind"} if self.path else set())):
            chosen = f"kind {self.kind}" if self.keys[0] == "kind" else f"`{self.keys[0]}`"
            raise ValueError(f"{stray[0]} does not go with {chosen}; remove one of them")
        return self

    @model_serializer(mode="wrap")
    def _without_the_rest(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in self.keys}
