import numpy as np
import polars as pl
import pytest

from distfair.data.dataset import Dataset
from distfair.data.population import populate
from distfair.errors import InputError
from distfair.job.load import load_job
from tests.support.project import pairs


def dataset(interactions=None, model=None, **data):
    return Dataset(load_job({"data": {"interactions": interactions, **data}, "model": model or {}}))


def frame(text, *columns):
    return pl.DataFrame([row.split() for row in text.split(",")], list(columns or ("user", "item")), orient="row")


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
    facts = dataset(interactions, min_rating=4, min_item_users=2, min_user_items=2, heldout_users=1).facts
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
    training = dataset(project.frames["interactions"], heldout_users=heldout).training
    groups = [set(each.users) for each in (training.users, training.validation.history, training.test.history)]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 900
    assert [len(group) for group in groups[1:]] == ([100, 100] if heldout == 100 else pytest.approx([180, 180], abs=30))
    history, truth = training.test.history.rows.sizes, training.test.truth.rows.sizes
    assert (truth == (history + truth) // 5).all()


def test_new_rows_reshuffle_nothing(project):
    tomorrow = project.frames["interactions"].sample(fraction=1, shuffle=True, seed=0)
    today = tomorrow.filter(~pl.col("user").str.ends_with("7"), pl.col("item") != "i3")
    before, after = (pairs(dataset(rows, min_user_items=1).test.truth) for rows in (today, tomorrow))
    assert set(before["user"]) <= set(after["user"])
    assert len(before.join(after, on=["user", "item"], how="anti")) <= tomorrow["item"].eq("i3").sum() // 10


def test_classes_are_thirds_by_interaction_count(finished):
    users = finished.population
    low, high = np.quantile(users["interactions"], [1 / 3, 2 / 3])
    expected = [
        "sparse" if count < low else "regular" if count < high else "dedicated" for count in users["interactions"]
    ]
    assert users["class"].to_list() == expected


def test_what_the_model_cannot_use_is_dropped_and_counted():
    read = dataset(history=frame("u a, u new, lost new, idle b"), truth=frame("u a, u b, u new, lost b, stranger b"))
    population = populate(read, pl.Series(["b", "a"]), "the model")
    assert sorted(population.users["user"]) == ["idle", "u"]
    assert [account.dropped for account in read.facts.accounts] == [
        {"of items unknown to the model": 2},
        {"of items unknown to the model": 1, "repeating the history": 1, "of users with no history": 2},
        {"with no history": 2},
    ]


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
        ({"providers": frame("a x NaN", "item", "provider", "weight")}, ["weight: 'NaN' is not a finite"]),
        ({"providers": frame("a x 1, b x 2", "item", "provider", "weight")}, ["provider 'x'", "weight: null"]),
        ({"providers": frame("a 1", "item", "weight")}, ["no provider column"]),
        ({"providers": frame("a x -1", "item", "provider", "weight")}, ["provider 'x'", "0 or more"]),
        ({"scores": pl.DataFrame({"user": "u", "item": "a", "score": np.nan})}, ["score: nan is not a finite"]),
        ({"scores": frame("u a 1, u a 2", "user", "item", "score")}, ["'u' has several scores for item 'a'"]),
    ],
)
def test_a_mismatch_is_an_error_and_not_a_zero(tables, words):
    with pytest.raises(InputError) as refusal:
        read = dataset(model={"scores": tables.pop("scores", SCORES)}, **tables)
        populate(read, read.scored_items, "the scores")
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_a_model_for_other_items_is_refused(project):
    with pytest.raises(InputError, match=r"only 0 of its 200 item ids are in the model.*'i0'.*'x'"):
        populate(dataset(project.frames["interactions"]), pl.Series(["x", "y"]), "the model")


def test_scores_are_the_same_however_they_are_bucketed(project, monkeypatch):
    scores = (
        project.frames["interactions"]
        .with_columns(score=pl.int_range(pl.len()))
        .sample(fraction=1, shuffle=True, seed=1)
    )

    def arranged():
        read = dataset(model={"scores": scores}, history=project.history)
        population = populate(read, read.scored_items, "")
        rows = population.everyone.scores
        return sorted(
            zip(
                population.users["user"].gather(rows.row_of_entry),
                population.items.gather(rows.columns),
                rows.values,
                strict=True,
            )
        )

    expected = sorted(scores.join(project.truth, on=["user", "item"]).rows())
    assert arranged() == expected
    monkeypatch.setattr("distfair.data.scores.BUCKET_ROWS", 500)
    assert arranged() == expected
