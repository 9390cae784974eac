"""The terminal's screen, `distfair report`, and the figure files."""

import base64
import csv
import io
import json
import re
import shutil
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import distfair
from distfair.display import console
from distfair.runs.run import cell_of
from tests.report.conftest import HOSTILE, QUIET, shop
from tests.support.project import assert_refused

CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
SVG = "{http://www.w3.org/2000/svg}"


def flat(text):
    return " ".join(text.split())


def test_each_kind_of_run_fits_one_screen(sweep, finished, models, audit, nights):
    for run in (sweep, finished, models, audit, nights[-1]):
        lines = repr(run).splitlines()
        assert len(lines) <= 45
        assert max(len(line) for line in lines if "/" not in line) <= 100
        assert not CONTROL.search(repr(run)) and "<script>" not in run._repr_html_()


def test_the_screen_says_what_to_ship_and_how_concentrated_attention_is(sweep, models, nights):
    said = flat(repr(sweep))
    top = sweep.summary.filter(metric="top_provider_share")["mean"][0]
    assert f"{top:.1%} of attention goes to the top 1% of providers" in said
    assert "lower for users with @r=" in said and "paper_" not in said
    assert sweep.record.policies[sweep.decision["reranker"][0]].description in said
    for row in sweep.decision.iter_rows(named=True):
        assert f"For {row['goal']}: Use {cell_of(row)}." in said
        assert f"It costs {-row['accuracy_change']:.1%} of accuracy" in said

    change = models.table("comparison").filter(model="sharper", reranker="none", segment="all", metric="ndcg")["change"]
    assert f"{change.item():+.1%}*" in repr(models) and "<table>" in models._repr_html_()
    assert flat(repr(models)).count("quota:1 takes tier=small from ") == len(models.record.models)
    assert "Gate FAILED: " in flat(repr(nights[-1]))


def test_text_tables_are_bounded_and_ordered_and_csv_is_whole(sweep, cli):
    lines = cli("report", sweep.folder, "--table", "providers", "--rows", 5).stdout.splitlines()
    unchanged = sweep.providers.filter(reranker="none")["exposure"]
    shown = [float(re.search(r"([\d.]+)%", line)[1]) for line in lines[3:8]]
    assert shown == pytest.approx(
        (100 * unchanged / unchanged.sum()).sort(descending=True).head(5).to_list(), abs=0.051
    )
    assert lines[8].strip().startswith(f"5 of {len(unchanged)} providers")

    for table in ("summary", "changes", "gaps", "groups", "prices", "price_fits", "quotas", "decision", "budget"):
        text = cli("report", sweep.folder, "--table", table).stdout
        assert 2 < len(text.splitlines()) <= 40 and not CONTROL.search(text)
        stored = cli("report", sweep.folder, "--table", table, "--format", "csv").stdout
        assert len(list(csv.DictReader(io.StringIO(stored)))) == len(sweep.table(table))
    chosen = json.loads(cli("report", sweep.folder, "--table", "changes", "--cell", "far:2", "--format", "json").stdout)
    assert chosen["changes"] == sweep.table("changes").filter(pl.col("lambda") == 2, reranker="far").to_dicts()


def test_a_table_or_setting_that_the_run_lacks_is_refused(sweep, models, cli):
    assert_refused(cli("report", sweep.folder, "--table", "comparison"), "several `models`")
    assert_refused(cli("report", sweep.folder, "--table", "summary", "--cell", "far:7"), "no such setting")
    assert_refused(cli("report", sweep.folder, "--cell", "far:2"), "--table")
    refusal = cli("report", models.folder, "--table", "summary")
    assert_refused(refusal, "models/production")
    assert cli("report", refusal.stderr.split()[-1].removesuffix("."), "--table", "summary").returncode == 0
    assert "sharper" in cli("report", models.folder, "--table", "comparison").stdout


def test_names_stay_text_in_csv_markdown_json_and_notes(sweep, cli, capsys):
    for table, column in [("providers", "provider"), ("summary", "segment")]:
        printed = {
            form: cli("report", sweep.folder, "--format", form, "--table", table).stdout
            for form in ("text", "markdown", "csv", "json")
        }
        assert not any(CONTROL.search(text) for text in printed.values())
        names = [row[column] for row in csv.DictReader(io.StringIO(printed["csv"]))]
        assert any(name.startswith(("'=", "'@")) for name in names)
        assert not any(name.startswith(("=", "@")) for name in names)
        assert "\\<img" in printed["markdown"]
        assert [row[column] for row in json.loads(printed["json"])[table]] == sweep.table(table)[column].to_list()
    console.note(HOSTILE[3])
    assert capsys.readouterr().err.split() == ["[2Jx"]


def test_the_papers_tables_hold_the_runs_figures(finished, cli):
    tables = json.loads(cli("report", finished.folder, finished.folder, "--table", "papers", "--format", "json").stdout)
    assert [title[:7] for title in tables] == [*(f"Table {number}" for number in (1, 2, 3, 4, 5, 1))]
    _, unfairness, _, relative, summed, slides = (rows for rows in tables.values())
    rows = finished.summary.filter(reranker="none", segment="sparse")
    (plain, _, noisy), (_, _, ndcg) = (rows.filter(metric=name)["mean"] for name in ("paper_unfairness", "paper_ndcg"))
    assert (len(unfairness), unfairness[1]["Dataset"]) == (8, "small (Sparse)")
    assert unfairness[1]["N(0, 2.0)"].startswith(f"{noisy:.3f} (")
    assert relative[1]["Unfairness@40 N(0, 2.0)"] == f"{noisy / plain:.3f}"
    assert summed[1]["N(0, 2.0)"] == f"{noisy / plain + 1 - ndcg:.3f}"
    [far] = finished.budget.filter(noise="none", reranker="far", segment="all").to_dicts()
    assert slides[0]["FAR APCR@NDCG5%"] == f"{100 * far['apcr']:.2f} ({100 * far['gain']:+.2f})"


def test_figure_files_draw_the_runs_figures(sweep, finished, models, nights):
    names = {run: set(run.folder.names("figures")) for run in (finished, models, nights[-1])}
    released = ("frontier", "coverage", "classes", "lambdas", "providers", "tau")
    assert names[finished] >= {f"{name}.svg" for name in released}
    assert "models.svg" in names[models] and "trend.svg" in names[nights[-1]]
    bars = ElementTree.fromstring(sweep.folder.read("figures/providers.svg"))
    assert HOSTILE[2] in [text.text for text in bars.iter(f"{SVG}text")]

    # Read the points back through the axis' own ticks.
    figure = ElementTree.fromstring(sweep.folder.read("figures/equality.svg"))
    ticks = [text for text in figure.iter(f"{SVG}text") if text.get("text-anchor") == "end"]
    scale = np.polyfit([float(tick.get("y")) - 4 for tick in ticks], [float(tick.text) for tick in ticks], 1)
    heights = [float(point.get("cy")) for point in figure.iter(f"{SVG}circle")]
    ginis = sweep.summary.filter(metric="provider_gini")["mean"].to_numpy()
    distances = abs(np.polyval(scale, heights)[:, None] - ginis)
    assert distances.min(0).max() < 1e-3 and distances.min(1).max() < 1e-3


def test_the_page_names_no_user(sweep, audit):
    for run in (sweep, audit):
        page = run.folder.read("report.html").decode()
        visible, data = re.match(r'(.*)<script id="data" type="text/plain">(.*?)<', page, re.DOTALL).groups()
        assert "brand 99" in (unpacked := zlib.decompress(base64.b64decode(data)).decode())
        assert not re.search(r"person\d", visible + unpacked)


@pytest.mark.parametrize("lacking", ["truth", "providers", "history", "exposure", "rows of users"])
def test_a_run_that_lacks_something_still_gets_its_page(lacking):
    data, scores = shop(users=60)
    evaluate = {"rounds": 2, "k": 3, "optimum_users": 0, "exposure": lacking != "exposure"}
    job = {
        "data": {role: table for role, table in data.items() if role != lacking},
        "model": {"scores": scores},
        "evaluate": evaluate | {"keep_users": 0 if lacking == "rows of users" else "all"},
        "sweep": {"noise": ["none", {"kind": "gumbel", "scale": 0.1}]},
    }
    run = distfair.run(job, out="run", **QUIET)
    page = run.folder.read("report.html").decode().partition('<script id="data"')[0].partition("<body>")[2]
    assert 'id="goal-unfairness"' in page and not re.search(r"\bnan\b|\bNone\b", page + repr(run))
    assert ('id="search"' in page) == (lacking not in ("providers", "exposure"))
    assert ("predicted accuracy" in page) == (lacking == "truth")


def test_the_screen_says_how_few_users_accuracy_rests_on():
    data, scores = shop(users=60)
    job = {"data": {"truth": data["truth"].head(4 * 25)}, "model": {"scores": scores}, "sweep": {"rerank": ["none"]}}
    assert "60 users (25 with choices to check)" in repr(
        distfair.run(job, out="run", set={"evaluate.optimum_users": 0}, **QUIET)
    )


def test_report_restores_a_missing_page_and_rewrites_one_only_when_asked(audit, cli):
    page = Path(shutil.copytree(str(audit.folder), "copy"), "report.html")
    written = page.read_bytes()
    page.write_text("mine")
    assert cli("report", "copy").returncode == 0 and page.read_text() == "mine"
    assert cli("report", "copy", "--rewrite").returncode == 0 and page.read_bytes() == written
    page.unlink()
    assert cli("report", "copy").returncode == 0 and page.read_bytes() == written
