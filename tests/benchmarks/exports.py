"""Generated exports of an outside system: scores, truth, history and brands, with integer ids."""

import numpy as np
import polars as pl

ITEMS, PROVIDERS, TRUTH, HISTORY = 40_000, 2000, 5, 10


def brands(items=ITEMS, providers=PROVIDERS):
    sizes = np.arange(1.0, providers + 1) ** -0.8
    owner = np.random.default_rng(0).choice(providers, items, p=sizes / sizes.sum())
    return pl.DataFrame({"item": np.arange(items), "brand": pl.Series(owner).cast(pl.String).str.pad_start(5, "b")})


def tables(users, scores, first=0, items=ITEMS):
    """Each user's rows stand together, best first. Items follow a long tail, and better ones are likelier truth."""
    rng, width = np.random.default_rng(first), scores + HISTORY + TRUTH
    # Ascending draws plus their places are distinct.
    drawn = np.sort((items - width) * rng.random((users, width), np.float32) ** 3).astype(np.int64) + np.arange(width)
    item = rng.permuted(drawn, axis=1)
    score = np.sort(rng.gumbel(size=(users, scores)))[:, ::-1]
    places = (scores * rng.random((users, TRUTH)) ** 2).astype(int)
    truth = np.where(rng.random((users, TRUTH)) < 0.4, np.take_along_axis(item, places, 1), item[:, -TRUTH:])

    def rows(of_items, **more):
        user = np.arange(first, first + users).repeat(of_items.shape[1])
        return pl.DataFrame({"user": user, "item": of_items.ravel(), **more})

    return {
        "scores": rows(item[:, :scores], score=score.ravel()),
        "truth": rows(truth).unique(maintain_order=True),
        "history": rows(item[:, scores:-TRUTH]),
    }


def write(folder, users, scores, users_in_a_file=250_000):
    """As a warehouse would: a folder of Parquet files for each table."""
    for first in range(0, users, users_in_a_file):
        for name, frame in tables(min(users_in_a_file, users - first), scores, first).items():
            frame.write_parquet(folder / name / f"{first:09}.parquet", mkdir=True, compression="snappy")
    brands().write_parquet(folder / "brands.parquet")
