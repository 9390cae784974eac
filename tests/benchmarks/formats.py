"""Core-seconds to read (user, item, score) rows from each kind of source, as clean batches."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from distfair.job.source import Source
from distfair.reading.counts import RowCounts
from distfair.reading.table import open_table

USERS, ITEMS, SCORES_EACH = 100_000, 40_000, 100
TEXT_ROWS = 2_000_000


def core_seconds(source, repeats=1):
    start = time.process_time()
    for _ in range(repeats):
        counts = RowCounts(role="scores")
        for _ in open_table(Source(path=source), "scores").batches(counts):
            pass
    return (time.process_time() - start) / repeats, counts.read


def main(_):
    rng, rows = np.random.default_rng(0), USERS * SCORES_EACH
    frame = pl.DataFrame(
        {
            "user": np.repeat(np.arange(USERS), SCORES_EACH),
            "item": rng.integers(ITEMS, size=rows),
            "score": rng.random(rows, np.float32),
        }
    )
    named = frame[:TEXT_ROWS].with_columns(
        user="user-" + pl.col("user").cast(str), item="B0" + pl.col("item").cast(str)
    )
    core_seconds(frame[:500_000])  # loads the compiled loop
    print(f"A frame of 100 rows: {1e3 * core_seconds(frame[:100], 200)[0]:.2f} ms")
    print(f"The same with ids as text: {1e3 * core_seconds(named[:100], 200)[0]:.2f} ms")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame.write_parquet(folder / "integers.parquet")
        named.write_parquet(folder / "text.parquet")
        named.write_csv(folder / "plain.csv")
        named.write_csv(folder / "quoted.csv", quote_style="always")
        named[: TEXT_ROWS // 10].with_columns(review=pl.lit('Said "no",\nthen yes')).write_csv(folder / "reviews.csv")
        named.write_ndjson(folder / "rows.jsonl")
        sources = {"a frame of integers": frame, "a frame of text": named} | {
            f.name: f for f in sorted(folder.iterdir())
        }
        for label, source in sources.items():
            seconds, rows = core_seconds(source)
            print(f"{label}: {rows:,} rows in {seconds:.2f} core-seconds, {rows / seconds / 1e6:.1f} million a second")
