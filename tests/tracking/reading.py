"""Read a store back, through MLflow's own client."""

from distfair.tracking.client import connected


def tracked_runs(uri, name=None):
    """The parents and the children, of one experiment or of all."""
    with connected(uri) as client:
        experiments = [each.experiment_id for each in client.search_experiments() if name in (None, each.name)]
        runs = client.search_runs(experiments, max_results=5000) if experiments else []
    return [[run for run in runs if ("mlflow.parentRunId" in run.data.tags) == child] for child in (False, True)]


def artifacts(uri, run, path=None):
    with connected(uri) as client:
        return {each.path for each in client.list_artifacts(run.info.run_id, path)}
