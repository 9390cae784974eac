"""MovieLens archives, fetched once and checked."""

import logging
import os

from distfair.display import console
from distfair.errors import InputError
from distfair.job.source import MOVIELENS
from distfair.storage.redaction import redact

GROUPLENS = "https://files.grouplens.org/datasets/movielens"


def fetch(name: str) -> str:
    """The path of the cached archive."""
    import pooch

    url = f"{os.environ.get('DISTFAIR_MOVIELENS_URL', GROUPLENS).rstrip('/')}/{name}.zip"
    cache = os.environ.get("DISTFAIR_CACHE") or pooch.os_cache("distfair")

    def download(*arguments: object) -> None:
        console.note(redact(f"Downloading {url} to {cache}"))
        pooch.HTTPDownloader(timeout=60)(*arguments)

    pooch.get_logger().setLevel(logging.ERROR)
    try:
        return pooch.retrieve(url, f"md5:{MOVIELENS[name]}", f"{name}.zip", cache, downloader=download)
    except ValueError:
        raise InputError(redact(f"{name}: {url} has the wrong checksum, and was not kept. Try again.")) from None
    except OSError as error:
        cause = f"{name}: cannot download {url} to {cache} ({type(error).__name__})"
        raise InputError(redact(f"{cause}. Fetch it yourself and give its path, or set DISTFAIR_CACHE.")) from None
