"""Each page's examples are run from top to bottom, in a folder of small generated tables.

A block whose first line is `# NAME.yaml` or `# NAME.py` is saved under that name. Other Python is executed, and other
YAML is checked as part of a job. A `distfair` command is run; in a block marked `console`, which needs something that
a test does not have, it is only parsed.
"""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
import typer.main
import yaml

import distfair
from distfair.cli import app
from distfair.job.load import load_job, parse_assignments
from tests.documentation import job_reference
from tests.support.project import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def tables(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    scores = distfair.recommend(project.job(evaluate={"k": 40, "rounds": 1}), "none").select("user", "item", "score")
    frames = {
        "ratings": project.frames["interactions"].with_columns(rating=3 + pl.int_range(pl.len()) % 3),
        "brands": project.frames["providers"].rename({"provider": "brand"}),
        "users": project.frames["users"].rename({"region": "country"}),
        "scores": scores,
        "history": project.history,
        "truth": project.truth,
    }
    for name, frame in frames.items():
        frame.write_csv(folder / f"{name}.csv")
    for day in ("2027-03-01", "2027-03-02"):
        shutil.copytree(folder, folder / "exports" / day, ignore=shutil.ignore_patterns("exports"))
    return folder


def commands_in(code):
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line.removeprefix("$ "), comments=True)
        if "distfair" in words[:2] or words[:3] == ["ray", "job", "submit"]:
            at = words.index("distfair")
            yield dict(word.split("=") for word in words[:at] if "=" in word), words[at + 1 :]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tables, cli, monkeypatch):
    shutil.copytree(tables, ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    scope = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if named := re.match(r"# (\S+\.(yaml|py))\n", code):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, scope)
        elif language == "yaml":
            part = yaml.safe_load(code)
            assert load_job(part | {"data": {"interactions": "ratings.csv"} | part.get("data", {})})
        elif language == "sh":
            for variables, arguments in commands_in(code):
                for name, value in variables.items():
                    monkeypatch.setenv(name, value)
                result = cli(*arguments)
                assert result.returncode == 0, (arguments, result.stderr)
        elif language == "console":
            for _, (name, *arguments) in commands_in(code):
                options = typer.main.get_command(app).commands[name].make_context(name, arguments).params
                assert load_job("ratings.csv", parse_assignments(options.get("assignments") or []))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_job_reference_is_that_of_the_schema():
    assert job_reference.PAGE.read_text() == job_reference.page(), "run `make format`"


def test_every_metric_command_and_page_is_named(finished):
    metrics, guide = ((REPOSITORY / f"docs/{name}.md").read_text() for name in ("metrics", "guide"))
    assert not [name for name in finished.record.metrics if f"`{name}`" not in metrics]
    assert not [name for name in typer.main.get_command(app).commands if f"`distfair {name}" not in guide]
    assert not [name for name in finished.record.files if "/" not in name and f"`{name}`" not in guide]
    assert not [page for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()]
