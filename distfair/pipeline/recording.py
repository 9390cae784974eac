"""Start a run's record or resume it, and never mix two jobs in one folder."""

import importlib.metadata
import os
import platform
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

from distfair import __version__
from distfair.analysis import across_lists
from distfair.data.facts import DataFacts
from distfair.errors import InputError
from distfair.job.fields import tonight
from distfair.job.schema import Job
from distfair.pipeline.evaluation import Evaluation
from distfair.runs.record import Definitions, MetricFacts, PolicyFacts, Record
from distfair.runs.run import RECORD_FILE, Run, read_record
from distfair.storage.digests import digest
from distfair.storage.folder import Folder
from distfair.storage.redaction import redact_values

LIBRARIES = ("torch", "numpy", "numba", "polars", "pyarrow", "ray", "mlflow")


def hashes_of(evaluations: Mapping[str, Evaluation]) -> dict[str, str]:
    first = next(iter(evaluations.values())).hashes
    if len(evaluations) == 1 and "" in evaluations:
        return first
    return {key: digest([(name, each.hashes[key]) for name, each in evaluations.items()]) for key in first}


def default_folder(job: Job, evaluations: Mapping[str, Evaluation]) -> Folder:
    """The same job on the same data comes back to the same folder, and so resumes."""
    name = re.sub(r"[^\w.-]+", "-", job.name)[:60].strip(".-")
    return Folder(job.runs_folder) / f"{name}-{hashes_of(evaluations)['evaluation'][:10]}"


def earlier_record(folder: Folder, job: Job, hashes: dict[str, str] | None = None) -> Record | None:
    """Of this job's earlier start in the folder. Without `hashes`, only its settings are compared."""
    if not folder.has(RECORD_FILE):
        if any(not name.startswith(".") for name in folder.names()):
            raise InputError(f"{folder}: holds files that are not a run's. Choose a new or empty folder.")
        return None
    record, settings = read_record(folder), _resolved(job)
    differing = [f"{key} settings" for key in ("seed", "evaluate", "sweep") if record.job[key] != settings[key]]
    differing += [key for key in ("data", "model") if hashes and record.hashes[key] != hashes[key]]
    if differing or (hashes and hashes != record.hashes):
        what = " and ".join(differing) or "code, hardware, night or shard size"
        if record.versions["distfair"] != __version__:
            what = f"code (distfair {record.versions['distfair']})"
        raise InputError(
            f"{folder}: holds the results of a job with other {what}. Choose another folder, or remove it."
        )
    return record


def start_or_resume(folder: Folder, job: Job, evaluations: Mapping[str, Evaluation]) -> Run:
    hashes, first = hashes_of(evaluations), next(iter(evaluations.values()))
    record = earlier_record(folder, job, hashes) or _new_record(job, first, hashes)
    # What does not decide the numbers may have changed since an earlier start.
    record.name, record.job, record.data = job.name, _resolved(job), data_facts(first)
    record.timings = first.timings | record.timings
    return Run(folder, record)


def data_facts(evaluation: Evaluation) -> DataFacts:
    facts, segments = evaluation.dataset.facts, evaluation.segments
    found = {"class_bounds": segments.class_bounds, "segment_users": segments.users}
    return facts.model_copy(update=found | {"notes": [*facts.notes, *segments.notes]})


def _resolved(job: Job) -> dict[str, Any]:
    tracking = job.tracking.model_copy(update={"uri": job.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")})
    unused = {"model"} if job.models or (job.data.served and not job.model.scores) else {"models"}
    resolved = job.model_copy(update={"runs": job.runs_folder, "tracking": tracking})
    return redact_values(resolved.model_dump(mode="json", exclude=unused))


def _new_record(job: Job, evaluation: Evaluation, hashes: dict[str, str]) -> Record:
    plan, users = evaluation.plan, evaluation.dataset.shards.users
    metrics = {name: MetricFacts(better=better, meaning=text) for name, (better, text) in plan.metric_facts().items()}
    return Record(
        id=uuid.uuid4().hex,
        name=job.name,
        kind="models" if job.models else "audit" if job.data.served else "sweep",
        night=tonight(),
        started=datetime.now(UTC),
        job=_resolved(job),
        hashes=hashes,
        versions=_versions(),
        definitions=Definitions(
            **{name: getattr(plan, name) for name in ("k", "rounds", "patience", "relevance", "gain")},
            candidates="all" if plan.given_lists else job.evaluate.candidates,
            min_rating=job.data.min_rating,
            truth_share=job.data.truth_share,
            split=job.data.way,
        ),
        budget=job.evaluate.budget,
        accuracy_metric="ndcg"
        if evaluation.dataset.facts.truth_rows or "ndcg_quality" not in metrics
        else "ndcg_quality",
        cells=list(plan.cells),
        automatic=list(plan.automatic),
        metrics=metrics | (across_lists.METRICS if plan.exposure else {}),
        policies={name: PolicyFacts(**facts) for name, facts in plan.policy_facts().items()},
        segments=evaluation.segments.names,
        attributes=list(evaluation.dataset.shards.attributes),
        data=data_facts(evaluation),
        model=evaluation.model.facts,
        models=list(job.models or ()),
        kept_users=evaluation.kept_users if evaluation.kept_users < users else None,
    )


@cache
def _versions() -> dict[str, str]:
    found = {"distfair": __version__, "python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found
