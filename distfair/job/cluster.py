"""The `cluster` section."""

from typing import Literal

from pydantic import Field, field_validator

from distfair.job.fields import Count, Number, Section, Whole


class Cluster(Section):
    address: str | None = Field(
        None, description="A Ray cluster to join: `auto` or `HEAD:PORT`. If omitted, `RAY_ADDRESS`, else this machine."
    )
    workers: Whole | Literal["auto"] = Field(
        "auto", description="Ray actors; 0 for no Ray. `auto` is one per GPU or core, where Ray pays."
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
