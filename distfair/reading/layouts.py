"""How the public data sets name and lay out their files."""

from fnmatch import fnmatch
from typing import NamedTuple

ML_100K_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical"
    " Mystery Romance Sci-Fi Thriller War Western"
).split()


class Layout(NamedTuple):
    """A file with neither a header nor quoting. Its last column takes the rest of the line."""

    separator: str
    columns: tuple[str, ...]


NETFLIX = Layout(",", ("user", "rating", "date"))  # under lines that read `ITEM:`
ML_100K_ITEMS = Layout("|", ("item", "title", "released", "video", "url", "genres"))  # a flag for each genre
_LAYOUTS = {
    "u.data": Layout("\t", ("user", "item", "rating", "timestamp")),
    "u.item": ML_100K_ITEMS,
    "u.user": Layout("|", ("user", "age", "gender", "occupation", "zip")),
    "ratings.dat": Layout("::", ("user", "item", "rating", "timestamp")),
    "movies.dat": Layout("::", ("item", "title", "genres")),
    "users.dat": Layout("::", ("user", "gender", "age", "occupation", "zip")),
    "movie_titles.*": Layout(",", ("item", "year", "title")),
    "train_triplets.txt": Layout("\t", ("user", "item", "plays")),
    "unique_tracks.txt": Layout("<SEP>", ("track", "item", "artist", "title")),
}

# Which files to take from a folder or archive that holds a whole data set.
_WANTED = {
    "interactions": (
        *("interactions*", "ratings*", "u.data", "*.inter", "combined_data_*", "mv_*.txt"),
        *("train_triplets.txt*", "loans_lenders.csv*", "user_artists.dat"),
    ),
    "providers": (
        "providers*",
        "brands*",
        "movies.*",
        "u.item",
        "*.item",
        "unique_tracks.txt*",
        "loans.csv*",
        "meta_*",
    ),
    "users": ("users.*", "u.user", "*.user"),
}


def layout_of(name: str, first_line: str) -> Layout | None:
    if first_line.endswith(":") and first_line[:-1].isdigit():
        return NETFLIX
    for pattern, layout in _LAYOUTS.items():
        # A file that only shares the name has a header or another separator.
        if fnmatch(name, pattern) and layout.separator in first_line and any(map(str.isdigit, first_line)):
            return layout
    return None


def is_wanted(name: str, role: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _WANTED.get(role, ()))
