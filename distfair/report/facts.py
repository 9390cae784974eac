"""What a run read and did, as labelled lines."""

from pathlib import PurePosixPath

from distfair.models.facts import ModelFacts
from distfair.reading.counts import RowCounts
from distfair.report.words import count
from distfair.runs.record import DataFacts
from distfair.runs.run import Run

ACCURACY_NAMES = {"ndcg_100": "NDCG@100", "recall_20": "Recall@20", "recall_50": "Recall@50"}
GENERATED = "Generated data, not real users."

Lines = list[tuple[str, str]]


def source_name(counts: RowCounts) -> str:
    return PurePosixPath(counts.source).name or counts.role


def data_lines(data: DataFacts) -> Lines:
    lines = [("Read", GENERATED)] if data.generated else []
    lines += [("Read", f"{source_name(counts)}: {counts}") for counts in data.accounts]
    return [*lines, *(("Note", note) for note in notes(data))]


def notes(data: DataFacts) -> list[str]:
    """With the same short names for files as the lines that count their rows."""
    names = {counts.source: source_name(counts) for counts in data.accounts}
    parted = (note.partition(": ") for note in data.notes)
    return [names.get(source, source) + colon + rest for source, colon, rest in parted]


def model_origin(model: ModelFacts) -> str:
    epochs = f" (epoch {model.best_epoch} of {len(model.curve)} was best)" if model.curve else ""
    origins = {"trained": f"trained{epochs}", "reused": "reused from an earlier run"}
    origin = origins.get(model.origin, f"from {model.location}" if model.location else "")
    return f"{model.kind}, {origin}" if origin else model.kind


def model_lines(model: ModelFacts) -> Lines:
    lines = [("Model", model_origin(model))]
    width = max(map(len, model.accuracy), default=0)
    for name, accuracy in model.accuracy.items():
        figures = "  ".join(f"{ACCURACY_NAMES[measure]} {value:.3f}" for measure, value in accuracy.items())
        lines.append(("Model", f"{name:{width}}  test {figures}"))
    return lines


def _users(run: Run) -> str:
    """Accuracy rests on those who have truth, who may be far fewer."""
    users, measured = run.record.data.evaluated_users, next(iter(run.models.values()), run)
    with_truth = measured.summary.filter(segment="all", metric="ndcg")["n"].head(1).sum()
    return count(users, "user") + (f" ({with_truth:,} with choices to check)" if 0 < with_truth < users else "")


def size(run: Run) -> str:
    record = run.record
    data, k = record.data, record.definitions.k
    lists = f"{count(data.lists, 'list')} of up to {k}" if data.lists else f"lists of {k}"
    providers = count(data.providers, "provider") if data.providers else "no providers"
    said = [_users(run), lists, count(data.catalogue, "item"), providers]
    if record.models:
        said.append(count(len(record.models), "model"))
    if len(record.cells) > 1:
        said.append(count(len(record.cells), "setting"))
    return ", ".join(said)
