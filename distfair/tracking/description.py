"""The description on a parent run's page, in Markdown."""

from distfair.display.formats import Block, to_markdown
from distfair.runs.run import Run
from distfair.statistics import advice
from distfair.tracking import contents

LONGEST = 5000  # that every MLflow takes for a tag
MOST_GATE_LINES = 5


def describe(run: Run) -> str:
    record = run.record
    blocks: list[Block] = [_what_it_is(run)]
    if record.gate:
        blocks.append("\n".join(record.gate.lines()[:MOST_GATE_LINES]))
    if decisions := contents.decisions(run):
        blocks.append(f"{advice.heading(record)}:")
        blocks += [f"For {row['goal']}: {advice.advise(row, record)}" for row in decisions]
        blocks += filter(None, [advice.combining(run.decision)])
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
