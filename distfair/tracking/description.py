"""The description on a parent run's page, in Markdown."""

from distfair.display.formats import Block, percent, to_markdown
from distfair.runs.run import Run, cell_of
from distfair.tracking import contents

LONGEST = 5000  # that every MLflow takes for a tag


def describe(run: Run) -> str:
    record = run.record
    blocks: list[Block] = [_what_it_is(run)]
    if record.gate:
        blocks.append("\n".join([f"The gate {record.gate.outcome}.", *record.gate.failures[:3]]))
    for row in contents.decisions(run):
        blocks.append(f"{row['goal']}: {cell_of(row)} {percent(row['change'])} {percent(row['accuracy_change'])}")
    if record.kind == "sweep" and contents.child_segments(record) != record.segments:
        blocks.append("There are too many segments to show each as a metric. summary.parquet has them all.")
    ending = "\n\nThe full report is `report.html`, under Artifacts."
    return to_markdown(blocks)[: LONGEST - len(ending)] + ending


def _what_it_is(run: Run) -> str:
    record = run.record
    users = f"{record.data.evaluated_users:,} users"
    if record.kind == "audit":
        return f"An audit of the lists that {users} were shown."
    if record.kind == "models":
        first, *others = record.models
        return f"{', '.join(others)} against {first}, on the same {users}. Each model is a child run."
    return f"The metrics here are those of the unchanged lists, for {users}. Each setting tried is a child run."
