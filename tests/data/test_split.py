"""Filters and splits, and what is dropped on the way."""

import datetime

import numpy as np
import polars as pl
import pytest

import distfair
from distfair.data.datasets import dataset_for
from tests.support.project import inputs_of, split_of, training_of

QUICK = {"sweep": {}, "evaluate": {"rounds": 1, "optimum_users": 0}, "tracking": {"enabled": False}}


def frame(text, *columns):
    return pl.DataFrame([row.split() for row in text.split(",")], list(columns or ("user", "item")), orient="row")


def facts_of(data, **model):
    with inputs_of(data, **model) as inputs:
        return dataset_for(inputs, "").facts


@pytest.fixture(scope="module")
def timed(project):
    """A day's worth of distinct seconds."""
    rows = project.frames["interactions"]
    return rows.with_columns(timestamp=1_800_000_000 + np.random.default_rng(0).permutation(86_400)[: len(rows)])


def test_filters_apply_in_order_and_every_row_is_accounted_for():
    rows = [(f"u{user}", item, 5) for user in range(6) for item in "ab"]
    # `late` has two items only while the rare one counts. `twice` has one, however often it is repeated.
    rows += [
        ("late", "a", 5),
        ("late", "rare", 5),
        ("twice", "a", 4),
        ("twice", "a", 5),
        ("u0", "c", 3),
        (None, "a", 5),
    ]
    interactions = pl.DataFrame(rows, ["user", "item", "rating"], orient="row")
    filters = {"min_rating": 4, "min_item_users": 2, "min_user_items": 2, "heldout_users": 1}
    facts = facts_of({"interactions": interactions, **filters})
    assert (facts.interactions, facts.users, facts.items, facts.accounts[0].read) == (12, 6, 2, 18)
    assert list(facts.accounts[0].dropped.items()) == [
        ("with no user", 1),
        ("rated below 4", 1),
        ("repeating a pair", 1),
        ("of items with under 2 users", 1),
        ("of users with under 2 items", 2),
    ]


@pytest.mark.parametrize("heldout", [0.2, 100])
def test_groups_are_disjoint_and_truth_is_the_share_rounded_down(project, heldout):
    data = training_of({"interactions": project.frames["interactions"], "heldout_users": heldout})
    held_out = [set(data.validation.users), set(data.test.users)]
    assert len(data.interactions) + len(set.union(*held_out)) == len(data.interactions) + sum(map(len, held_out)) == 900
    assert list(map(len, held_out)) == ([100, 100] if heldout == 100 else pytest.approx([180, 180], abs=30))
    history, truth = data.test.history.sizes, data.test.truth.sizes
    assert (truth == (history + truth) // 5).all()


def test_new_rows_reshuffle_nothing(project):
    tomorrow = project.frames["interactions"].sample(fraction=1, shuffle=True, seed=0)
    today = tomorrow.filter(~pl.col("user").str.ends_with("7"), pl.col("item") != "i3")
    before, after = (split_of({"interactions": rows, "min_user_items": 1})[1] for rows in (today, tomorrow))
    assert set(before["user"]) <= set(after["user"])
    assert len(before.join(after, on=["user", "item"], how="anti")) <= tomorrow["item"].eq("i3").sum() // 10


def test_held_out_items_that_the_model_does_not_know_are_dropped_and_counted(project):
    known = pl.Series([f"i{number}" for number in range(150)])
    facts = facts_of(project.data, items=known)
    unknown = pl.concat([project.history, project.truth]).filter(~pl.col("item").is_in(known.implode()))
    assert facts.accounts[0].dropped["of items unknown to the model (held out)"] == len(unknown)


def test_with_your_own_split_the_data_decide_the_population():
    history, truth = frame("u a, u new, v a, lost new, idle b"), frame("u a, u b, u other, lost b, stranger b")
    result = distfair.run(QUICK | {"data": {"history": history, "truth": truth}, "model": {"kind": "popularity"}})
    assert sorted(result.population["user"]) == ["idle", "lost", "stranger", "u", "v"]
    assert result.record.data.catalogue == 4
    assert [counts.dropped for counts in result.record.data.accounts] == [{}, {"repeating the history": 1}, {}]
    # The model cannot score `other`, which is then a miss.
    assert result.users.filter(user="u")["recall"].item() == 0.5


@pytest.mark.parametrize(
    "form",
    [
        pl.col("timestamp"),
        pl.col("timestamp") * 1000,
        pl.from_epoch("timestamp"),
        pl.from_epoch("timestamp").dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    ],
    ids=["seconds", "milliseconds", "timestamps", "text"],
)
def test_a_split_by_time_cuts_where_it_says(timed, form):
    cut = datetime.datetime(2027, 1, 16, 2, 30, tzinfo=datetime.UTC)
    data = {"interactions": timed.with_columns(form), "split": {"by": "time", "at": "2027-01-16 02:30"}}
    late = pl.col("timestamp") >= cut.timestamp()
    for found, rows in zip(split_of(data), (timed.filter(~late), timed.filter(late)), strict=True):
        assert len(rows) > 1000 and found.equals(rows.select("user", "item").sort(pl.all()))


def test_a_share_of_the_rows_and_each_users_last(timed):
    _, truth = split_of({"interactions": timed, "split": {"by": "time", "share": 0.1}})
    assert truth.equals(timed.top_k(round(len(timed) / 10), by="timestamp").select("user", "item").sort(pl.all()))
    _, truth = split_of({"interactions": timed, "split": {"by": "last", "items": 2}})
    latest = timed.filter(pl.col("timestamp").rank(descending=True).over("user") <= 2)
    assert truth.equals(latest.select("user", "item").sort(pl.all()))


def test_rows_are_split_before_repeats_are_merged():
    rows = frame("u a 1 5, u b 2 5, u a 8 5, u c 9 5, u d 9 0, v c 1 5", "user", "item", "time", "rating")
    history, truth = split_of({"interactions": rows, "split": {"by": "time", "at": 5}})
    assert (history.rows(), truth.rows()) == ([("u", "a"), ("u", "b"), ("v", "c")], [("u", "c")])


@pytest.mark.parametrize("model", [{"kind": "item-knn"}, {"epochs": 2, "hidden": 16, "latent": 8}], ids=str)
def test_rows_after_the_cut_change_neither_the_model_nor_any_list(project, timed, model):
    cut = 1_800_070_000
    early, late = (timed.filter((pl.col("timestamp") >= cut) == side) for side in (False, True))
    others = late.with_columns(
        pl.col("item").shuffle(0).replace("i5", "brand new"), pl.col("user").replace("u3", "new")
    )
    found = []
    for rows in (timed, pl.concat([early, others])):
        data = {"interactions": rows, "providers": project.frames["providers"], "split": {"by": "time", "at": cut}}
        job = QUICK | {
            "data": data | {"min_item_users": 15, "min_user_items": 6},
            "model": model,
            "runs": f"runs{len(found)}",
        }
        found.append((distfair.run(job).record.hashes["model"], distfair.recommend(job, "pfar:0.5")))
    assert found[0][0] == found[1][0] and found[0][1].equals(found[1][1])


SCORES = frame("u a 1, u b 2, v a 3", "user", "item", "score")


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"providers": frame("A x, B y", "item", "brand")}, ["only 0 of its 2 item ids", "'A', 'B'", "'a', 'b'"]),
        ({"truth": frame("u A")}, ["item ids", "'A'", "'a', 'b'"]),
        ({"truth": frame("U a")}, ["user ids", "'U'", "'u', 'v'"]),
        ({"users": frame("U FI", "user", "country")}, ["user ids", "'U'"]),
        ({"users": frame("u FI, u SE", "user", "country")}, ["'u' has rows that differ"]),
        ({"users": {"path": frame("u FI", "user", "country"), "segments": ["age"]}}, ["no column 'age'", "country"]),
        ({"providers": frame("a x NaN", "item", "provider", "weight")}, ["weight"]),
        ({"providers": frame("a x 1, b x 2", "item", "provider", "weight")}, ["provider 'x'", "weight: null"]),
        ({"providers": frame("a 1", "item", "weight")}, ["no provider column"]),
        ({"providers": frame("a x -1", "item", "provider", "weight")}, ["provider 'x'", "0 or more"]),
        ({"providers": {"path": frame("a x", "item", "brand"), "groups": ["tier"]}}, ["no column 'tier'"]),
        ({"scores": pl.DataFrame({"user": "u", "item": "a", "score": np.nan})}, ["score: nan is not a finite"]),
        ({"scores": frame("u a 1, u a 2", "user", "item", "score")}, ["'u' has several scores for item 'a'"]),
    ],
)
def test_a_mismatch_is_an_error_and_not_a_zero(tables, words):
    with pytest.raises(distfair.InputError) as refusal:
        distfair.run(QUICK | {"model": {"scores": tables.pop("scores", SCORES)}, "data": tables})
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_a_model_for_other_items_is_refused(project):
    with pytest.raises(distfair.InputError, match=r"only 0 of its 200 item ids are in the model.*'i0'.*'x'"):
        facts_of({"interactions": project.frames["interactions"]}, items=pl.Series(["x", "y"]), label="the model")


def test_a_split_that_leaves_no_truth_says_why_and_the_remedy_works():
    rows = pl.DataFrame(
        [(user, (user + step) % 20) for user in range(60) for step in range(3)], ["user", "item"], orient="row"
    )
    data = {"interactions": rows, "min_user_items": 1, "heldout_users": 10}
    assert any("no NDCG" in note and "truth_share" in note for note in facts_of(data).notes)
    assert facts_of(data | {"truth_share": 0.4}).truth_rows == 10
    with pytest.raises(distfair.InputError, match="leaves no truth"):
        facts_of({"interactions": rows.with_columns(time=1), "split": {"by": "time", "at": 2}})
