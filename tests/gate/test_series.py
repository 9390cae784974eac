"""Broken nights, reruns and lost baselines, through the command."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import distfair
from distfair.gate.trend import trend_of
from tests.gate.exports import JOB, USERS, date_of, export, on, run_night, set_up, tables
from tests.support.project import REPOSITORY, assert_refused

EVERYONE = np.arange(USERS)


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("series")):
        set_up()
        names = [Path(run_night(night, tables(night)).folder.root).name for night in (1, 3)]
    return folder, names


@pytest.fixture
def passed(two_nights):
    """The folders of nights 1 and 3, in a series that has been moved here."""
    shutil.copytree(two_nights[0], ".", dirs_exist_ok=True)
    return [Path("runs", name).absolute() for name in two_nights[1]]


def without(frames, role, condition):
    return frames | {role: frames[role].filter(~condition)}


BROKEN = {
    "half of the users": (tables(4, EVERYONE[::2]), "The users fell from 800 to 400"),
    "99% of the users": (tables(4, EVERYONE[:8]), "fell from 800 to 8"),
    "a country": (tables(4, EVERYONE[EVERYONE % 5 > 0]), "country=FI fell from 160 to 0"),
    "a large country": (tables(4, EVERYONE[EVERYONE % 5 < 3]), "country=NO fell from 320 to 0"),
    "a country's truth": (without(tables(4), "truth", pl.col("user") % 5 == 0), "truth in country=FI"),
    "half of the truth": (without(tables(4), "truth", pl.int_range(pl.len()) % 2 == 0), "rows of truth"),
    "half of the history": (without(tables(4), "history", pl.col("item") > 101), "rows of history"),
    "half of the scores": (without(tables(4), "scores", pl.col("user") % 2 == 0), "users with a list"),
    "yesterday's files": (tables(3), f"same content on {date_of(3)}"),
    "older files, shuffled": (
        {role: rows.reverse() for role, rows in tables(1).items()},
        f"same content on {date_of(1)}",
    ),
    "yesterday's truth": (tables(4, np.arange(USERS + 50)) | {"truth": tables(3)["truth"]}, "truth had the same"),
    "poor lists for new users": (
        tables(4, EVERYONE + 200, np.where(EVERYONE < 600, 0.7, 0.08)),
        "ndcg for all users",
    ),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_night_fails_with_its_cause_first_and_once(fault, passed, cli):
    frames, cause = BROKEN[fault]
    export(4, frames)
    with on(4):
        result = cli("run", "nightly.yaml", "--out", "runs/broken")
    lines = distfair.open_run("runs/broken").record.gate.lines()
    assert result.returncode == 1
    assert cause in lines[0] and " ".join(result.stdout.split()).count(cause) == 1
    assert sum(" fell from " in line for line in lines) <= 1


def test_a_failed_night_is_no_baseline_and_new_users_alone_can_be_judged(passed):
    assert run_night(4, tables(4, EVERYONE[::2])).record.gate.outcome == "failed"
    verdict = run_night(5, tables(5, EVERYONE + USERS)).record.gate
    assert (verdict.outcome, verdict.baseline) == ("passed", str(passed[1]))
    assert 0.02 < verdict.rules[0].smallest_drop < verdict.rules[0].weakest_drop < 0.5
    assert f"ndcg {verdict.rules[0].smallest_drop:.1%}" in " ".join(verdict.lines())


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize("damage", ["the folder", "run.json", "summary.parquet", "users"])
def test_a_lost_baseline_is_refused_until_its_night_is_run_again(damage, passed, two_nights, cli):
    if damage == "the folder":
        shutil.rmtree(passed[1])
    else:
        truncate(next((passed[1] / damage).iterdir()) if damage == "users" else passed[1] / damage)
    export(4, tables(4, hit_rate=0.3))
    with on(4):
        assert_refused(cli("run", "nightly.yaml"), date_of(3), "cannot be opened")
    if damage == "the folder":
        for _ in range(2):  # Each loss leaves one more entry of that night in the log.
            shutil.rmtree(run_night(3).folder.root)
        run_night(3)
        with on(4):
            assert cli("run", "nightly.yaml").returncode == 1


def test_the_trend_keeps_each_job_to_itself(passed, cli):
    run_night(2, tables(2, hit_rate=0.1), set={"name": "other"})
    own, other = cli("trend").stdout.strip().split("\n\n")
    assert own == cli("trend", "--name", JOB["name"]).stdout.strip()
    assert other.startswith("other: ndcg") and other.endswith("+0.0%")


def test_a_night_is_judged_against_earlier_ones_and_keeps_its_verdict(passed, cli):
    first = distfair.open_run(passed[0]).record.gate
    assert run_night(1).record.gate == first and first.baseline is None
    assert run_night(2, tables(2)).record.gate.baseline == str(passed[0])
    trend = json.loads(cli("trend", "--format", "json").stdout)["trend"]
    assert [(row["night"], row["gate"]) for row in trend] == [(date_of(night), "passed") for night in (1, 2, 3)]
    assert date_of(2) in cli("trend").stdout

    third = run_night(3)
    assert third.record.gate.baseline_night.isoformat() == date_of(1)
    assert trend_of(third)["night"].cast(pl.String).to_list() == [date_of(night) for night in (1, 2, 3)]
    stricter = run_night(3, set={"gate.rules": [{"metric": "ndcg", "min": 0.9}]}).record.gate
    assert (stricter.outcome, stricter.baseline_night.isoformat()) == ("failed", date_of(2))


def test_mended_inputs_replace_a_nights_verdict_and_an_accepted_one_survives_a_resume(passed, cli):
    assert run_night(4, tables(4, hit_rate=0.9)).record.gate.outcome == "passed"
    assert run_night(4, tables(4)).record.gate.baseline == str(passed[1])
    lower = run_night(5, tables(5, hit_rate=0.4))
    assert lower.record.gate.outcome == "failed"
    assert cli("accept", lower.folder).returncode == 0
    truncate(Path(lower.folder.root, "summary.parquet"))
    assert run_night(5).record.gate.outcome == "accepted"
    after = run_night(6, tables(6, hit_rate=0.4)).record.gate
    assert (after.outcome, after.baseline) == ("passed", str(lower.folder))


def test_runs_without_dates_follow_one_another_within_a_day():
    def run(frames):
        data = {"history": frames["history"], "truth": frames["truth"]}
        return distfair.run(JOB | {"data": data, "model": {"scores": frames["scores"]}}).record.gate.outcome

    assert [run(tables(1)), run(tables(2, hit_rate=0.4)), run(tables(1))] == ["passed", "failed", "passed"]


def test_a_run_of_the_first_release_is_a_baseline_but_for_its_classes(cli):
    """Its classes counted the truth too, so their means differ although no user's values do."""
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1", ".", dirs_exist_ok=True)
    Path("runs").mkdir()
    old = distfair.open_run(shutil.move("run", "runs/old"))
    rules = [{"metric": name, "worse_by": 0, "segments": ["sparse", "regular"]} for name in ("ndcg", "unfairness")]
    new = distfair.run("job.yaml", set={"gate": {"rules": rules, "alpha": 0.9}})
    before, after = (run.summary.filter(segment="sparse", metric="ndcg")["mean"][0] for run in (old, new))
    assert after < 0.9 * before
    assert (new.record.gate.outcome, new.record.gate.baseline) == ("passed", str(old.folder))
    assert "defined classes otherwise" in " ".join(new.record.gate.lines())
    shutil.rmtree(new.folder.root), shutil.rmtree("runs/.series")
    truncate(Path("runs/old/run.json"))
    assert_refused(cli("run", "job.yaml"), "damaged")


def test_a_dry_run_refuses_a_misspelt_metric(cli):
    set_up(gate={"rules": [{"metric": "ndgc", "worse_by": 0.02}]})
    export(1, tables(1))
    with on(1):
        assert_refused(cli("run", "nightly.yaml", "--dry-run"), "ndgc")
