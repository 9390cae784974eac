"""A real Ray cluster of several nodes, on this machine and as private as an embedded Ray."""

from contextlib import contextmanager

from distfair.execution.on_ray.embedded import private_folder, private_settings
from distfair.execution.on_ray.process_state import import_ray

NODE = {"object_store_memory": 2**27}
# Ray would take half a minute to notice a dead node.
QUICK = {"health_check_period_ms": 1000, "health_check_initial_delay_ms": 0, "health_check_failure_threshold": 4}


@contextmanager
def ray_cluster(workers):
    """A head without cores, and nodes with one each."""
    import_ray()
    from ray.cluster_utils import Cluster

    with private_folder() as folder, private_settings(folder):
        settings = QUICK | {"enable_metrics_collection": False}
        cluster = Cluster(True, head_node_args={"num_cpus": 0, "_system_config": settings, **NODE})
        try:
            for _ in range(workers):
                add_node(cluster)
            yield cluster
        finally:
            cluster.shutdown()


def add_node(cluster, **resources):
    return cluster.add_node(**{"num_cpus": 1, **NODE, **resources})
