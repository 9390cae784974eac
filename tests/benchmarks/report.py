"""The time to write the report, its size, and how soon a browser can use it."""

import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
import polars as pl

import distfair

WRITING = """
import sys, time, distfair
from distfair.report.page import write_page
run = distfair.open_run(sys.argv[1])
start = time.perf_counter()
write_page(run)
print(time.perf_counter() - start)
"""


def scored_run(out, users, providers, **job):
    """Each provider has one item and a random name, which cannot be compressed."""
    rng, candidates = np.random.default_rng(0), 20
    first = (providers * rng.random((users, 1)) ** 2).astype(int)
    items = (first + np.arange(candidates) * rng.integers(1, 40, (users, 1))) % providers
    scores = pl.DataFrame({"user": np.arange(users).repeat(candidates), "item": items.ravel()})
    scores = scores.with_columns(score=rng.normal(size=len(scores)))
    names = [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(providers)]
    owners = pl.DataFrame({"item": range(providers), "provider": names, "tier": rng.integers(30, size=providers)})
    data = {
        "truth": scores.filter(pl.col("score") + rng.normal(size=len(scores)) > 1.5).drop("score"),
        "history": pl.DataFrame({"user": range(users), "item": (first.ravel() - 1) % providers}),
        "providers": {"path": owners, "groups": ["tier"]},
        "users": pl.DataFrame({"user": range(users), "country": rng.integers(50, size=users).astype(str)}),
    }
    return distfair.run({"data": data, "model": {"scores": scores}, **job}, out=out, workers=0, track=False)


def largest_run(out):
    """1,000 settings and 50,000 providers."""
    sweep = {"rerank": ["none", {"kind": "equity", "lambda": np.geomspace(0.01, 3, 999).round(6).tolist()}]}
    evaluate = {"rounds": 2, "k": 5, "keep_users": 100, "optimum_users": 0}
    return scored_run(out, 8000, 50_000, sweep=sweep, evaluate=evaluate)


def opening(browser, page_file):
    """Seconds until the controls work, and until the first chart is drawn."""
    page = browser.new_page()
    page.goto(page_file.as_uri(), wait_until="commit")
    ready = page.wait_for_function("() => document.querySelector('html.ready') && performance.now()").json_value()
    page.locator("[data-chart]").first.scroll_into_view_if_needed()
    drawn = page.wait_for_function("() => document.querySelector('.main-svg') && performance.now()").json_value()
    page.close()
    return ready / 1000, drawn / 1000


def measure(name, folder, browser):
    written = float(subprocess.check_output([sys.executable, "-c", WRITING, folder]))
    ready, drawn = opening(browser, folder / "report.html")
    size = (folder / "report.html").stat().st_size / 1e6
    print(f"{name}: written in {written:.2f} s, {size:.2f} MB, usable after {ready:.2f} s, a chart after {drawn:.2f} s")


def main(device):
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        scored_run(small, 1000, 2000)
        largest_run(large)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure("The default sweep, 1,000 users, 2,000 providers", small, browser)
        measure("1,000 settings, 50,000 providers", large, browser)
