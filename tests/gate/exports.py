"""A production system's nightly exports, and the command that judges them."""

import json
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import distfair

USERS, CANDIDATES, COUNTRIES = 800, 8, np.array(["FI", "SE", "SE", "NO", "NO"])
JOB = {
    "name": "nightly",
    "data": {role: f"exports/{{date}}/{role}.parquet" for role in ("history", "truth")} | {"users": "users.parquet"},
    "model": {"scores": "exports/{date}/scores.parquet"},
    "evaluate": {"k": 4, "rounds": 1, "optimum_users": 0},
    "sweep": {},
    "cluster": {"workers": 0},
    "tracking": {"enabled": False},
    "gate": {"rules": [{"metric": "ndcg", "worse_by": 0.02}]},
}


def date_of(night):
    return str(np.datetime64("2027-02-28") + np.timedelta64(night, "D"))


def set_up(**changes):
    users = np.arange(10 * USERS)
    pl.DataFrame({"user": users, "country": COUNTRIES[users % len(COUNTRIES)]}).write_parquet("users.parquet")
    Path("nightly.yaml").write_text(json.dumps(JOB | changes))


def tables(seed, users=None, hit_rate=0.7):
    """Only the truth depends on the seed: one to three items, each a listed one with chance `hit_rate`."""
    rng, users = np.random.default_rng(seed), np.arange(USERS) if users is None else users
    place = np.tile(np.arange(CANDIDATES), len(users))
    scores = pl.DataFrame({"user": users.repeat(CANDIDATES), "score": 1 / (1 + place)})
    items = pl.int_ranges(100, pl.Series(101 + users % 7), eager=True)
    wanted = np.arange(3) < rng.integers(1, 4, (len(users), 1))
    is_hit = rng.random(wanted.shape) < np.reshape(hit_rate, (-1, 1))
    chosen = rng.random((len(users), 4)).argsort()[:, :3] + np.where(is_hit, 0, 4)
    truth = pl.DataFrame({"user": users.repeat(3), "item": ((users[:, None] + chosen) % 100).ravel()})
    return {
        "history": pl.DataFrame({"user": users, "item": items}).explode("item"),
        "truth": truth.filter(wanted.ravel()),
        "scores": scores.with_columns(item=(pl.col("user") + place) % 100),
    }


def export(night, frames):
    (folder := Path("exports", date_of(night))).mkdir(parents=True, exist_ok=True)
    for role, frame in frames.items():
        frame.write_parquet(folder / f"{role}.parquet")


def on(night):
    return patch.dict(os.environ, DISTFAIR_DATE=date_of(night))


def run_night(night, frames=None, **options):
    if frames:
        export(night, frames)
    with on(night):
        return distfair.run("nightly.yaml", **options)
