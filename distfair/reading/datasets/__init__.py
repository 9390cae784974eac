"""All that is known about named data sets: their files, their columns and their layouts."""

import re
from fnmatch import fnmatch

# Columns that only these sets call so: Kiva's, Amazon's and MovieLens's.
USER_NAMES = ("lenders",)
ITEM_NAMES = ("parentasin",)
PROVIDER_NAMES = ("countryname",)
GENRE_NAMES = ("genres", "genre")

_INTERACTIONS = (
    *("interactions*", "ratings*", "u.data", "*.inter", "combined_data_*", "mv_*.txt"),
    *("train_triplets.txt*", "loans_lenders.csv*", "user_artists.dat"),
)
_PROVIDERS = ("providers*", "brands*", "movies.*", "u.item", "*.item", "unique_tracks.txt*", "loans.csv*", "meta_*")
_USERS = ("users.*", "u.user", "*.user")
_ID_LISTS = ("user_list.txt", "item_list.txt")  # LightGCN's
_WANTED = {
    "interactions": _INTERACTIONS,
    "survey": _INTERACTIONS,
    "history": ("train.txt",),
    "truth": ("test.txt",),
    "providers": _PROVIDERS,
    "users": _USERS,
}


def wanted_files(names: list[str], role: str) -> set[str]:
    """Which files to take from a folder or archive that may hold a whole data set."""

    def matching(patterns: tuple[str, ...]) -> set[str]:
        return {name for name in set(names) if any(fnmatch(name, pattern) for pattern in patterns)}

    others = (*_PROVIDERS, *_USERS, *_ID_LISTS) if role in ("interactions", "survey", "history", "truth") else ()
    return matching(_WANTED.get(role, ())) or set(names) - matching(others) or set(names)


def separator_of(field: str, column: str) -> str | None:
    """What stands between the values in one cell of this column."""
    if column.endswith(":token_seq"):  # RecBole's
        return " "
    return {("provider", "genres"): "|", ("user", "lenders"): ","}.get((field, re.sub(r"\W", "", column.lower())))
