"""A run's tables as `distfair report --table` prints them: whole for programs, and in order for people."""

import polars as pl

from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.display.formats import TextTable, table_of
from distfair.errors import InputError
from distfair.report import findings, words
from distfair.report.exposure import ProviderShares, has_exposure
from distfair.runs.run import Run, cell_of, is_cell
from distfair.statistics.advice import BUDGET_CAPTION
from distfair.statistics.summary import cell_frame

NEEDS = {
    "providers": "data.providers, and evaluate.exposure set to true",
    "groups": "data.providers, and evaluate.exposure set to true",
    "prices": "a policy that is fitted across users",
    "price_fits": "a policy that is fitted across users",
    "quotas": "a quota in its sweep",
    "comparison": "several `models`",
}
WITHIN_A_SETTING = {
    "groups": [-pl.col("exposure")],
    "prices": [-pl.col("price").abs()],
    "gaps": [pl.col("metric") != "ndcg", pl.col("p").fill_null(1)],
}


def require(run: Run, name: str, cell: Cell | None) -> None:
    if not run.has(name):
        if run.record.models:
            remedy = f"Give a model's own folder, such as {run.folder.shown}/models/{run.record.models[0]}."
        else:
            remedy = f"It needs a job with {NEEDS[name]}." if name in NEEDS else "Run its job again into a new folder."
        raise InputError(f"--table {name}: {run.folder.shown} has no such table. {remedy}")
    if cell and cell not in run.record.cells:
        examples = ", ".join(map(str, words.spread_over(run.record.cells, 4)))
        raise InputError(
            f"--cell {cell}: {run.folder.shown} has no such setting. Give one of its own, as in {examples}."
        )
    if cell and name in ("budget", "optimum"):
        raise InputError(f"--cell: the rows of the {name} table are not settings. Leave it out.")


def stacked(runs: list[Run], name: str, cell: Cell | None = None) -> pl.DataFrame:
    """As stored. The rows of several runs get a column `run`."""
    frames = [run.scan(name).select(pl.lit(run.folder.shown).alias("run"), pl.all()) for run in runs]
    rows = pl.concat(frames, how="diagonal") if len(runs) > 1 else frames[0].drop("run")
    return (rows.filter(is_cell(cell)) if cell else rows).collect()


def for_reading(runs: list[Run], name: str, cell: Cell | None, most: int | None) -> list[TextTable]:
    tables = [_ordered(run, name, cell, most) for run in runs]
    for run, table in zip(runs, tables, strict=True):
        table.title += f" ({run.folder.shown})" * (len(runs) > 1)
    return tables


def _ordered(run: Run, name: str, cell: Cell | None, most: int | None) -> TextTable:
    """The unchanged lists and the decided settings come first."""
    decided = [cell_of(row) for row in findings.decision_rows(run)]
    if name == "providers" and has_exposure(run):
        return _providers(run, [cell] if cell else decided, most)
    rows = stacked([run], name, cell)
    if set(CELL_COLUMNS) <= set(rows.columns):
        cells = list(dict.fromkeys([BASELINE, *decided, *run.record.cells]))
        settings = cell_frame(cells).with_columns(setting=pl.Series(map(str, cells))).with_row_index("place")
        rows = rows.join(settings, CELL_COLUMNS, "left", nulls_equal=True, maintain_order="left")
        keys = [pl.col("segment") != "all"] if "segment" in rows.columns else []
        if name == "changes":  # The unchanged lists have none.
            keys.append(pl.col("place") == 0)
        keys += [pl.col("place"), *WITHIN_A_SETTING.get(name, [])]
        rows = rows.sort(keys, maintain_order=True).select("setting", pl.exclude("setting", "place", *CELL_COLUMNS))
    if name == "decision":  # It has few rows and many columns.
        table = table_of(name, rows)
        header, *lines = map(list, zip(table.header, *table.rows, strict=True))
        return TextTable(name, header, [[words.shortened(text, 26) for text in line] for line in lines])
    table = table_of(name, rows.head(most or len(rows)))
    table.note = " ".join(
        filter(None, [_more(len(table.rows), len(rows), "rows"), BUDGET_CAPTION * (name == "budget")])
    )
    return table


def _providers(run: Run, cells: list[Cell], most: int | None) -> TextTable:
    exposure = ProviderShares(run, cells, [])
    columns = [*exposure.shares, *exposure.sizes.values()]
    rows = [
        [words.shortened(name, 32) if most else name, *(words.share(column[at]) for column in columns)]
        for at, name in enumerate(exposure.names.head(most or len(exposure.names)))
    ]
    header = ["provider", *(words.setting_name(cell, run.record) for cell in exposure.cells), *exposure.sizes]
    groups = ["", *["attention"] * len(exposure.cells), *["size"] * len(exposure.sizes)]
    note = _more(len(rows), len(exposure.names), "providers")
    return TextTable("Each provider's share, the best served first", header, rows, groups, note)


def _more(shown: int, total: int, what: str) -> str:
    return f"{shown:,} of {total:,} {what}. --rows N shows more, and --format csv all." if shown < total else ""
