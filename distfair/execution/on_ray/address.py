"""Which Ray cluster to join, and whether it is there."""

import importlib.util
import os
import socket
from urllib.parse import urlsplit

from distfair.errors import InputError, RunError
from distfair.job.cluster import Cluster
from distfair.storage.redaction import redact

CONNECT_SECONDS = 10
DEFAULT_PORT = 6379
SCHEMES = {"http": "the dashboard's, for submitting jobs", "ray": "for Ray Client, which distfair does not use"}


def address_of(cluster: Cluster) -> str | None:
    address = cluster.address or os.environ.get("RAY_ADDRESS")
    return None if cluster.workers == 0 or address == "local" else address or None


def check_address(cluster: Cluster) -> None:
    """Ray itself would try a wrong address for minutes."""
    address = address_of(cluster)
    if address is None:
        return
    field = "cluster.address" if cluster.address else "RAY_ADDRESS"
    if "://" in address:
        purpose = SCHEMES.get(address.split("://")[0].removesuffix("s"), "not a Ray cluster's")
        raise InputError(
            f"{field}: the address {redact(address)} is {purpose}. Run distfair on a node of the cluster, as"
            f" `ray job submit -- distfair run …` does, with the address auto or HEAD:{DEFAULT_PORT}."
        )
    if importlib.util.find_spec("ray") is None:
        raise InputError(f"{field} names a cluster, but Ray is not installed. Install the cluster's version of ray.")
    if address == "auto":
        return
    try:
        target = urlsplit(f"//{address}")
        socket.create_connection((target.hostname, target.port or DEFAULT_PORT), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        message = f"{field}: no Ray answers at {address} ({error}). Start it, or use --workers 0."
        raise RunError(redact(message)) from None
