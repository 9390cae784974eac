"""report.html in a real browser with no network, held to the run's Parquet files."""

import hashlib
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import distfair
from distfair.cells import BASELINE
from distfair.runs.run import cell_of, is_cell
from tests.benchmarks.report import largest_run
from tests.report.conftest import HOSTILE, QUIET
from tests.support.processes import need
from tests.support.project import REPOSITORY

DESKTOP, PHONE, A4_TEXT = {"width": 1280, "height": 800}, {"width": 390, "height": 844}, 688
ROWS = """table => [...table.tBodies[0].rows].filter(row => row.checkVisibility())
    .map(row => [...row.cells].map(cell => cell.textContent))"""
STICKING_OUT = """width => [...document.querySelectorAll("main :is(td, th, p, h1, h2, select, .chart)")]
    .filter(each => each.checkVisibility())
    .filter(each => each.getBoundingClientRect().right > width + 1
        || (each.tagName !== "SELECT" && each.scrollWidth > each.clientWidth + 1))
    .map(each => each.outerHTML.slice(0, 200))"""
# Observers are told in the order in which they were made, so the page's has redrawn the chart before this one hears.
ONCE_IN_VIEW = """chart => new Promise(done => new IntersectionObserver(
    changes => changes.some(each => each.isIntersecting) && done(chart.data)).observe(chart))"""
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser):
    """Opens a run's page. A request, an error or a dialog on it fails the test."""
    contexts, events = [], []

    def open_page(folder, until="ready", **options):
        address = Path(str(folder), "report.html").as_uri()
        contexts.append(browser.new_context(offline=True, **{"viewport": DESKTOP} | options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url.startswith(("data:", address)) or events.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(address)
        if until:
            page.wait_for_selector(f"html.{until}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert events == []


def rows(page, table):
    return page.eval_on_selector(f"table#{table}", ROWS)


def assert_shows(text, *values):
    """The text's first figures are these, rounded."""
    figures = re.findall(r"([-+]?\d[\d,]*\.?(\d*))(%?)", text)
    assert len(figures) >= len(values), text
    for (figure, decimals, percent), value in zip(figures, values, strict=False):
        shown, exact = float(figure.replace(",", "")), value * (100 if percent else 1)
        assert abs(shown - exact) <= 0.501 * 10.0 ** -len(decimals), (text, values)


def row_of(table, cell, **where):
    return table.filter(is_cell(cell), **where).row(0, named=True)


def drawn(page, section):
    """The section's first chart: each trace by its name."""
    chart = page.locator(f"#in-{section} [data-chart]").first
    chart.scroll_into_view_if_needed()
    chart.locator(".main-svg").first.wait_for()
    return {trace["name"]: trace for trace in chart.evaluate(ONCE_IN_VIEW)}


def shares(run, cell):
    rows = run.providers.filter(is_cell(cell))
    return dict(zip(rows["provider"], rows["exposure"] / rows["exposure"].sum(), strict=True))


def assert_tables_follow(page, run, cell):
    unchanged, changes = run.record.cells[0], run.table("changes")
    for segment, (_, before, after, change) in zip(run.record.segments, rows(page, "segments"), strict=True):
        for text, each in ((before, unchanged), (after, cell)):
            row = row_of(run.summary, each, segment=segment, metric="ndcg")
            assert_shows(text, row["mean"], row["ci_low"], row["ci_high"])
        row = row_of(changes, cell, segment=segment, metric="ndcg")
        assert_shows(change, row["change"], row["change_low"], row["change_high"])
    for label, _, after, change in rows(page, "metrics"):
        metric = re.search(r" (\w+): ", label)[1]
        assert_shows(after, row_of(run.summary, cell, segment="all", metric=metric)["mean"])
        assert_shows(change, row_of(changes, cell, segment="all", metric=metric)["change"])

    before, after = shares(run, unchanged), shares(run, cell)
    top, _, bottom, shown, gini = (row[2] for row in rows(page, "concentration"))
    for text, metric in ((top, "top_provider_share"), (shown, "providers_shown"), (gini, "provider_gini")):
        assert_shows(text, row_of(run.summary, cell, metric=metric)["mean"])
    assert_shows(bottom, sum(sorted(after.values())[: len(after) // 2]))
    by_move = sorted(before, key=lambda name: after[name] - before[name])
    for table, provider in (("gainers", by_move[-1]), ("losers", by_move[0])):
        assert_shows(" ".join(rows(page, table)[0][1:]), before[provider], after[provider])
    small = row_of(run.table("groups"), cell, group="tier=small")
    [(_, *texts)] = [row for row in rows(page, "groups") if row[0].startswith("tier=small")]
    assert_shows(" ".join(texts[:2]), small["catalogue"], small["demand"])
    assert_shows(texts[3], small["exposure"], small["ratio"], small["ratio_low"], small["ratio_high"])


def assert_cards_are(page, run):
    pictured = {"provider_gini": "top_provider_share", "apcr": "providers_per_list", "unfairness": "unfairness"}
    for row in run.decision.iter_rows(named=True):
        action, gain, cost = page.locator(f"#goal-{row['metric']} :is(.action, .point > span)").all_inner_texts()[:3]
        if row["outcome"] == "use":
            assert action.startswith(f"Use {cell_of(row)}\n")
            means = (row_of(run.summary, cell, metric=pictured[row["metric"]]) for cell in (BASELINE, cell_of(row)))
            assert_shows(gain, *(each["mean"] for each in means))
            assert_shows(
                cost, *[-row["accuracy_change"]] * (row["accuracy_change"] <= -0.0005), 0.95, run.record.budget
            )
        else:
            assert action.startswith("Change nothing")


def test_the_first_screen_says_what_to_ship_in_plain_words(opened, sweep):
    page, best = opened(sweep.folder), sweep.decision.row(0, named=True)
    headline, first = page.inner_text("h1"), page.inner_text("#in-answer")
    assert headline.startswith(f"Use {cell_of(best)} to cut inequality between providers by ")
    assert_shows(headline.partition(" by ")[2], -best["change"], -best["accuracy_change"])
    assert_cards_are(page, sweep)
    assert sweep.record.policies[best["reranker"]].description in first
    assert all(words in first for words in ("Gains", "Costs", "Who pays", "Accuracy is", "Choose one", "Assumes"))
    assert not re.search(r"ndcg|apcr|gini|lambda|\bcell|actor", first, re.IGNORECASE)
    quota = sweep.table("quotas").row(0, named=True)
    assert_shows(first.partition("quota:1 takes tier=small")[2], quota["before"], quota["exposure"])
    assert_shows(" ".join(rows(page, "quotas")[0][1:]), 0.5, quota["before"], quota["exposure"])
    fit = row_of(sweep.table("price_fits"), cell_of(best))
    assert_shows(" ".join(text for _, text in rows(page, "fit")), fit["duality_gap"], fit["carry_over"])
    payer = page.locator("#goal-provider_gini .point").last.bounding_box()
    assert payer["y"] + payer["height"] <= DESKTOP["height"]
    assert_tables_follow(page, sweep, cell_of(best))


def test_the_keyboard_moves_the_budget_to_what_a_run_with_that_budget_decides(opened, sweep, sweep_job):
    stricter = distfair.run(sweep_job, out="stricter", set={"evaluate.budget": 0.02}, **QUIET)
    assert stricter.decision["lambda"].to_list() != sweep.decision["lambda"].to_list()
    page = opened(sweep.folder)
    page.focus("#theme")
    for key in ("Tab", *["ArrowLeft"] * 6):
        page.keyboard.press(key)
    assert page.inner_text("#budget-text") == page.get_attribute("#budget", "aria-valuetext") == "2%"
    assert_cards_are(page, stricter)
    assert_tables_follow(page, sweep, cell_of(stricter.decision.row(0, named=True)))

    for key in ("Tab", "ArrowRight"):
        page.keyboard.press(key)
    coverage = cell_of(stricter.decision.row(1, named=True))
    assert page.inner_text("h1").startswith(f"Use {coverage} to put ")
    assert page.input_value("#measure") == "apcr"
    assert_tables_follow(page, sweep, coverage)
    for key in ("Tab", "End"):
        page.keyboard.press(key)
    assert_tables_follow(page, sweep, sweep.record.cells[-1])


def test_charts_and_the_table_of_settings_hold_the_runs_figures_and_choose_a_setting(opened, sweep):
    page, cells = opened(sweep.folder, "drawing"), sweep.record.cells
    costs = sweep.table("changes").filter(segment="all", metric="ndcg")["change"].to_numpy()
    near = len(drawn(page, "tradeoff")["balance"]["x"])
    page.check("#costly")
    page.select_option("#measure", "unfairness")
    traces, means = drawn(page, "tradeoff"), sweep.summary.filter(segment="all", metric="unfairness")["mean"].to_numpy()
    assert near < len(traces["balance"]["x"])
    assert {at for trace in traces.values() for at in trace["customdata"]} == set(range(len(cells)))
    assert len({trace["line"]["color"] for trace in traces.values()}) == len(traces)
    for trace in traces.values():
        assert trace["text"][1:] == [str(cells[at]) for at in trace["customdata"][1:]]
        np.testing.assert_allclose([trace["x"], trace["y"]], np.stack([-costs, means])[:, trace["customdata"]], 1e-5)

    lowest = traces["equity"]["customdata"][-1]
    point = page.locator("#in-tradeoff .trace").nth(list(traces).index("equity")).locator(".point").last
    point.hover(force=True)
    page.locator(".hovertext", has_text=str(cells[lowest])).wait_for()
    point.click(force=True)
    page.wait_for_function("at => document.getElementById('setting').value == at", arg=lowest)
    curve, after = drawn(page, "providers")[str(cells[lowest])], sorted(shares(sweep, cells[lowest]).values())
    np.testing.assert_allclose(curve["y"], [sum(after[: round(x * len(after))]) for x in curve["x"]], atol=1e-4)

    page.get_by_role("button", name="Change in accuracy").press("Enter")
    listed = rows(page, "settings")
    assert [row[0] for row in listed[:-1]] == [
        str(cells[1 + at]) for at in np.argsort(costs[1:].round(3), kind="stable")
    ]
    assert_shows(listed[0][1], costs.min())
    page.fill("#filter", "FAR")
    assert {row[0] for row in rows(page, "settings")} == {str(cell) for cell in cells if cell.reranker == "far"}
    page.get_by_role("button", name="far:20").press("Enter")
    assert_tables_follow(page, sweep, next(cell for cell in cells if str(cell) == "far:20"))
    page.get_by_role("link", name="Papers").press("Enter")
    assert drawn(page, "papers")


def test_any_provider_is_found_and_hostile_names_stay_text(opened, sweep):
    page = opened(sweep.folder)
    before, after = (
        shares(sweep, cell) for cell in (sweep.record.cells[0], cell_of(sweep.decision.row(0, named=True)))
    )
    ranked, sizes = sorted(before, key=lambda name: -before[name]), sweep.table("provider_shares")
    for typed, name in [("CREME", "Crème"), ("brand 12", "brand 12"), *((name, name) for name in HOSTILE[:3])]:
        page.fill("#search", typed)
        shown, *figures = rows(page, "found")[0]
        size = sizes.filter(provider=name).select("catalogue", "demand").row(0)
        assert shown == name
        assert_shows(" ".join(figures), ranked.index(name) + 1, before[name], after[name], *size)
    page.fill("#search", "nobody")
    assert (rows(page, "found"), page.inner_text("#search-count")) == ([], "0 found")

    text = page.inner_text("body")
    assert page.title().startswith(sweep.record.name) and sweep.record.name in text
    assert f"tier={HOSTILE[0]}" in text and f"@r={HOSTILE[5]}" in text
    assert page.locator("img, main script").count() == 0
    assert "\u202e" not in text and "\x1b" not in text


def test_with_scripts_off_it_shows_the_same_decision_and_tables(opened, sweep):
    pages = opened(sweep.folder), opened(sweep.folder, None, java_script_enabled=False)
    with_scripts, without = ([page.inner_text("h1"), *page.locator("table, .card").all_inner_texts()] for page in pages)
    assert len(without) > 15
    for plain, scripted in zip(without, with_scripts, strict=True):
        assert plain.split() == scripted.split()
    assert pages[1].locator("input:visible, select:visible, .chart:visible").count() == 0


def luminance(colour):
    parts = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    return np.where(parts > 0.04045, ((parts + 0.055) / 1.055) ** 2.4, parts / 12.92) @ [0.2126, 0.7152, 0.0722]


def test_both_themes_are_legible_and_paper_is_light_and_loses_no_column(opened, sweep):
    page = opened(sweep.folder, "drawing", color_scheme="dark")
    colours = """() => [
        getComputedStyle(document.querySelector(".card")).backgroundColor,
        getComputedStyle(document.querySelector(".xtick text")).fill,
        ...["h1", "small", ".note", "nav a", ".bad"].map(each => getComputedStyle(document.querySelector(each)).color),
    ]"""

    def is_dark():
        drawn(page, "tradeoff")
        ground, *inks = (luminance(colour) + 0.05 for colour in page.evaluate(colours))
        assert all(max(ink / ground, ground / ink) >= 4.5 for ink in inks)
        return ground < inks[0]

    assert is_dark()
    page.press("#theme", "Enter")
    assert not is_dark()
    page.press("#theme", "Enter")

    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = false)")
    page.emulate_media(media="print")
    assert page.eval_on_selector_all("section:not(:visible)", "all => all.map(each => each.id)") == ["in-papers"]
    page.evaluate(OPEN_ALL)
    # What the browser does to print, in steps that can be looked at.
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.set_viewport_size({"width": A4_TEXT, "height": 1000})
    assert not is_dark()
    assert page.evaluate(STICKING_OUT, A4_TEXT) == []
    assert page.locator("[data-chart]").count() == page.locator("[data-chart].js-plotly-plot").count() > 5
    assert page.locator("#settings thead th:visible").count() == 7
    boxes = re.findall(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]", page.pdf(prefer_css_page_size=True))
    np.testing.assert_allclose(np.array(boxes, float), [[595, 842]] * len(boxes), atol=1.5)
    assert 4 <= len(boxes) <= 14


def assert_fits_a_phone(page):
    page.evaluate(OPEN_ALL)
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => [...document.querySelectorAll('.main-svg')].every(each => each.clientWidth < 390)")
    assert page.evaluate(STICKING_OUT, PHONE["width"]) == []
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_phone_shows_every_figure_and_legible_charts(opened, sweep):
    page = opened(sweep.folder, "drawing", viewport=PHONE)
    drawn(page, "tradeoff")
    assert_fits_a_phone(page)
    heights = page.eval_on_selector_all(".xtick text", "all => all.map(each => each.getBoundingClientRect().height)")
    assert heights and min(heights) >= 11
    page.select_option("#setting", "1")
    assert page.get_attribute("#segments td:nth-child(3)", "data-label") == str(sweep.record.cells[1])


def test_several_models_lead_with_the_best(opened, models):
    page, table = opened(models.folder, "drawing"), models.table("comparison").filter(reranker="none")
    best = table.filter(model="sharper", segment="all", metric="ndcg").row(0, named=True)
    assert page.inner_text("h1") == f"sharper is {best['change']:.1%} more accurate than production"
    worse = page.locator(".card").last.inner_text()
    assert "Clearly less accurate" in worse and "The largest clear loss is for" in worse
    listed = {re.search(r" ([\w@]+): ", label)[1]: texts for label, *texts in rows(page, "metrics")}
    assert {"ndcg", "ndcg@3", "provider_gini"} <= set(listed)
    for metric, texts in listed.items():
        found = table.filter(segment="all", metric=metric).select("mean", "change", "change_low", "change_high")
        for text, figures in zip(texts, found.rows(), strict=True):
            assert_shows(text, *(figure for figure in figures if figure is not None))
    assert drawn(page, "providers")["sharper"]["x"] == pytest.approx([best["mean"]], 1e-5)
    for link in page.locator(".card a").all():
        assert models.folder.has(link.get_attribute("href"))
    assert_fits_a_phone(page)


def test_an_audit_gives_its_findings_counts_and_hashes(opened, audit):
    page, record = opened(audit.folder), audit.record
    assert_shows(page.inner_text("h1"), audit.summary.filter(metric="top_provider_share")["mean"].item())
    gaps = audit.table("gaps").filter(metric="ndcg")
    for (_, *figures, finding), gap in zip(rows(page, "gaps"), gaps.iter_rows(named=True), strict=True):
        assert_shows(" ".join(figures), *(gap[name] for name in ("mean", "others", "gap", "gap_low", "gap_high")))
        assert finding.startswith("Served worse") == (gap["p"] < 0.05 and gap["gap"] < 0)
    assert "Served worse" in page.inner_text("#gaps")
    for (_, *figures), counts in zip(rows(page, "inputs"), record.data.accounts, strict=True):
        assert_shows(" ".join(figures), counts.read, counts.kept, counts.read - counts.kept)
    assert_fits_a_phone(page)

    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_TEXT, "height": 1000})
    printed = page.inner_text("#in-method")
    reasons = [reason for counts in record.data.accounts for reason in counts.dropped]
    assert reasons and record.data.digests
    summary = hashlib.sha256(audit.folder.read("summary.parquet")).hexdigest()
    for fact in (*reasons, *record.data.digests.values(), *record.hashes.values(), summary):
        assert fact in printed
    assert page.locator("#budget, #setting").count() == 0


def test_a_failed_night_leads_with_its_cause_and_shows_the_trend(opened, nights):
    page, verdict = opened(nights[-1].folder, "drawing"), nights[-1].record.gate
    assert page.inner_text("h1") == "The nightly check failed"
    assert (
        page.locator(".verdict p").first.text_content().split()
        == re.sub("[\x1b\x9b\u202e]", " ", verdict.failures[0].replace("ndcg", "Accuracy", 1)).split()
    )
    failed, passed = rows(page, "rules")
    assert failed[1].startswith("Failed") and passed[1].startswith("Passed")
    assert_shows(" ".join(failed[2:5]), verdict.rules[0].before, verdict.rules[0].after, verdict.rules[0].change)
    means = [run.summary.filter(segment="all", metric="ndcg")["mean"].item() for run in nights]
    traces = drawn(page, "night")
    assert traces[""]["y"] == pytest.approx(means, 1e-5) and traces["failed the check"]["x"] == [2]
    assert_fits_a_phone(page)


def test_a_run_of_the_first_release_gets_a_page(opened, cli):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1/run", "old")
    assert cli("report", "old").returncode == 0
    run, page = distfair.open_run("old"), opened(Path("old").absolute())
    assert "An earlier release chose far:1" in page.inner_text("#in-answer")
    assert page.locator("#budget").count() == 0
    page.select_option("#setting", "3")
    assert_shows(rows(page, "segments")[0][2], row_of(run.summary, run.record.cells[3], metric="ndcg")["mean"])


@pytest.mark.slow
def test_a_thousand_settings_and_fifty_thousand_providers_fit_in_five_megabytes(opened, tmp_path):
    run = largest_run(tmp_path / "large")
    assert (len(run.record.cells), run.record.data.providers) == (1000, 50_000)
    assert len(run.folder.read("report.html")) < 5_000_000
    page = opened(run.folder)
    last = run.scan_providers().head(50_000).sort("exposure").filter(pl.col("exposure") > 0).head(1).collect()
    page.fill("#search", last["provider"].item())
    assert rows(page, "found")[0][0] == last["provider"].item()
    page.select_option("#setting", "999")
    assert f"--cell {run.record.cells[999]}" in page.inner_text("#in-providers")
    assert_shows(rows(page, "segments")[0][2], row_of(run.summary, run.record.cells[999], metric="ndcg")["mean"])
