from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distfair
from distfair.statistics.segments import class_cuts


@given(st.lists(st.integers(0, 50) | st.integers(0, 2000), min_size=3, max_size=12))
def test_the_cuts_bring_the_classes_nearest_to_thirds(histogram):
    def distance(cuts):
        shares = [sum(part) / sum(histogram) for part in np.split(histogram, cuts)]
        return sum((share - 1 / 3) ** 2 for share in shares) if all(shares) else np.inf

    if np.count_nonzero(histogram) >= 3:
        best = min(map(distance, combinations(range(len(histogram)), 2)))
        assert distance(class_cuts(np.array(histogram))) == pytest.approx(best)


def run_with(history_sizes, truth_sizes=1, **data):
    users = np.arange(len(history_sizes))

    def rows(sizes, first):
        items = pl.int_ranges(first, first + pl.Series(np.broadcast_to(sizes, len(users))), eager=True)
        return pl.DataFrame({"user": users, "item": items}).explode("item")

    job = {
        "data": {"history": rows(history_sizes, 10), "truth": rows(truth_sizes, 0), **data},
        "model": {"scores": rows(10, 0).with_columns(score=(pl.col("item") * 7 + pl.col("user")) % 10)},
        "evaluate": {"k": 3, "rounds": 1, "optimum_users": 0},
        "sweep": {},
    }
    return distfair.run(job, workers=0, track=False)


def users_in(run):
    return dict(run.summary.filter(metric="ndcg").select("segment", "n").rows())


def test_classes_come_from_the_history_alone_and_none_is_empty():
    """Over half of the users have the least history, as in a 5-core set."""
    sizes = np.repeat([4, 5, 6, 9], [55, 20, 10, 15])
    run = run_with(sizes, truth_sizes=np.arange(100) % 9 + 1)
    assert users_in(run) == {"all": 100, "sparse": 55, "regular": 20, "dedicated": 25}
    assert run.record.data.class_bounds == (5, 6)


@pytest.mark.parametrize(
    ("sizes", "classes", "words"),
    [([2, 7], {"sparse": 20, "dedicated": 20}, "two classes"), ([3, 3], {"regular": 40}, "one class")],
)
def test_fewer_classes_are_said(sizes, classes, words):
    run = run_with(np.repeat(sizes, 20))
    assert users_in(run) == {"all": 40} | classes
    assert words in " ".join(str(run).split())


def test_no_output_but_the_users_own_rows_describes_a_few_people(tmp_path):
    users = pl.DataFrame({"user": range(120)}).with_columns(
        email=pl.when(pl.col("user") < 6).then(pl.format("person{}@example.org", "user")),
        country=pl.Series(["FI"] * 60 + ["SE"] * 20 + ["Andorra"] * 19 + ["Monaco"] * 11 + [None] * 10),
        plan=pl.Series(["free"] * 117 + ["paid"] * 3),
    )
    run = run_with(np.arange(120) % 3 + 1, users=users)
    segments = {name: count for name, count in users_in(run).items() if "=" in name}
    assert segments == {"country=FI": 60, "country=SE": 20, "country=other": 30, "plan=free": 117}
    assert "plan=free" not in run.table("gaps")["segment"]
    for file in (file for file in tmp_path.rglob("*") if file.is_file()):
        if file.parent.name != "users" and file.name != "population.parquet":
            text = pl.read_parquet(file).write_json().encode() if file.suffix == ".parquet" else file.read_bytes()
            assert b"example.org" not in text and b"Andorra" not in text, file
