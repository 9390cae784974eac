import csv
import io
import json
import shutil

import polars as pl
import pytest

import distfair
from tests.support.processes import need
from tests.support.project import assert_refused

HOSTILE = ["<script>alert(1)</script>", "=HYPERLINK(1)", "$\\frac{a}$ | *b*", "\x1b[2Jx", "株式会社"]


@pytest.fixture(scope="module")
def hostile(project, tmp_path_factory):
    def named(frame, column):
        return frame.with_columns(
            pl.Series(column, HOSTILE).gather(pl.int_range(len(frame), eager=True) % len(HOSTILE))
        )

    data = {
        "providers": named(project.frames["providers"], "provider"),
        "users": named(project.frames["users"].rename({"region": "@r"}), "@r"),
    }
    job = project.job(name="</title><img src=x>", data=data, evaluate={"optimum_users": 4})
    return distfair.run(job, out=tmp_path_factory.mktemp("hostile"))


def test_the_page_opens_offline_without_an_error_and_names_stay_text(hostile):
    need("chromium")
    from playwright.sync_api import sync_playwright

    address, events = f"file://{hostile.folder}/report.html", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: request.url.startswith(("data:", address)) or events.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(address)
        widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        headings, text = page.locator("h2").all_inner_texts(), page.inner_text("body")
    assert events == []
    assert len(widths) == 6 and all(widths)
    assert headings[:2] == ["Which setting to ship", "The frontier"]
    assert "@r=<script>alert(1)</script>" in text and "</title><img src=x>" in text
    assert "$\\frac{a}$" in hostile.folder.read("figures/providers.svg").decode()
    assert "<script>" not in hostile._repr_html_()


def test_names_stay_text_in_csv_markdown_and_the_terminal(hostile, cli):
    for table, column in [("providers", "provider"), ("summary", "segment")]:
        rows = list(
            csv.DictReader(io.StringIO(cli("report", hostile.folder, "--format", "csv", "--table", table).stdout))
        )
        assert len(rows) == len(getattr(hostile, table))
        assert any(row[column].startswith(("'=", "'@")) for row in rows)
        assert not any(row[column].startswith(("=", "@")) for row in rows)
    assert "\\<script\\>" in cli("report", hostile.folder, "--format", "markdown", "--table", "providers").stdout
    assert "\x1b" not in cli("report", hostile.folder, "--table", "providers").stdout


def test_the_papers_tables_hold_the_runs_figures(finished, hostile, cli):
    tables = json.loads(cli("report", finished.folder, hostile.folder, "--table", "papers", "--format", "json").stdout)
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


def test_the_overview_fits_one_screen(finished):
    lines = repr(finished).splitlines()
    assert len(lines) <= 45
    assert max(len(line) for line in lines if str(finished.folder.root).rpartition("/")[0] not in line) <= 104


def test_a_dry_run_estimates_and_writes_nothing(project, cli, tmp_path):
    result = cli("run", project.job_file(model={}), "--dry-run")
    assert "12 rounds × 18 cells" in result.stdout and "core-seconds" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]


@pytest.mark.parametrize("column", ["rating", "score"])
def test_init_writes_a_job_that_runs(project, cli, tmp_path, column):
    project.frames["interactions"].with_columns((pl.int_range(pl.len()) % 5).alias(column)).write_csv("my: data #1.csv")
    assert (
        cli("init", "my: data #1.csv", "--providers", project.data["providers"], "--out", "jobs/first.yaml").returncode
        == 0
    )
    result = cli("run", "jobs/first.yaml", "--dry-run")
    assert ("scores, from" if column == "score" else "mult-vae") in result.stdout
    if column == "score":
        assert_refused(cli("run", "my: data #1.csv"), "scores or users' ratings", "distfair init")
        assert cli("run", "my: data #1.csv", "--set", "data.columns.rating=score", "--dry-run").returncode == 0
    assert "exists already" in cli("init", "my: data #1.csv", "--out", "jobs/first.yaml").stderr
