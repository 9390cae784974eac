"""MLflow's keys for our names. It allows few characters, and two names must never share a key."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from distfair.storage.digests import digest

LONGEST = 90  # of a name, so that two of them with their digests stay within the 250 that MLflow allows


def key(name: str) -> str:
    """`country=DE` is `country-DE`, and `ndcg@5` is `ndcg_at_5`. Where more was changed, a digest tells names apart."""
    attribute, equals, value = name.partition("=")
    plain = f"{attribute}-{value}" if equals else re.sub(r"@(?=\d+$)", "_at_", name)
    allowed = re.sub(r"[^\w -]", "_", plain.replace("=", "-"))[:LONGEST]
    return allowed if allowed == plain and plain == plain.strip() else f"{allowed}-{digest(name)[:4]}"


def distinct(names: Iterable[str], make: Callable[[str], str] = key) -> dict[str, str]:
    """The key of each name. Some databases ignore case, so keys that differ only in case get a long digest too."""
    keys = {name: make(name) for name in names}
    uses = Counter(each.casefold() for each in keys.values())
    return {name: each if uses[each.casefold()] == 1 else f"{each}-{digest(name)[:16]}" for name, each in keys.items()}


def dotted(path: str) -> str:
    """For a job's nested keys."""
    return ".".join(map(key, path.split(".")))[:200]
