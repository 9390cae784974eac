"""Text files of public data sets and of TREC, which have no header to tell what they hold."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from itertools import pairwise

from distfair.reading.layout import Layout
from distfair.reading.numbers import is_number, numbers_in

ML_100K_GENRES = (
    b"unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical"
    b" Mystery Romance Sci-Fi Thriller War Western"
).split()


def _with_movies(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The Netflix Prize lists ratings under a line that names their movie."""
    movie = b""
    for block in blocks:
        rows = []
        for line in block.split():
            if line.endswith(b":"):
                movie = b"," + line[:-1] + b"\n"
            else:
                rows.append(line + movie)
        yield b"".join(rows)


def _with_genres(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """MovieLens 100K has a flag for each genre."""
    for block in blocks:
        rows = []
        for cells in (line.split(b"|") for line in block.splitlines()):
            genres = (genre for genre, flag in zip(ML_100K_GENRES, cells[5:], strict=False) if flag == b"1")
            rows.append(b"|".join([*cells[:5], b"|".join(genres)]) + b"\n")
        yield b"".join(rows)


def _unquoted(delimiter: str, names: str) -> Layout:
    return Layout(delimiter, names.split(), quotes="none", last_takes_rest=True)


NETFLIX = Layout(",", ["user", "rating", "date", "item"], quotes="none", rewrite=_with_movies)
TREC_RUN = Layout(" ", ["user", "iteration", "item", "rank", "score", "run"], quotes="none", last_takes_rest=True)
TREC_JUDGEMENTS = Layout(" ", ["user", "iteration", "item", "relevance"], quotes="none")
_BY_NAME = {
    "u.data": _unquoted("\t", "user item rating timestamp"),
    "u.item": replace(_unquoted("|", "item title released video url genres"), rewrite=_with_genres),
    "u.user": _unquoted("|", "user age gender occupation zip"),
    "ratings.dat": _unquoted("::", "user item rating timestamp"),
    "movies.dat": _unquoted("::", "item title genres"),
    "users.dat": _unquoted("::", "user gender age occupation zip"),
    "movie_titles.*": _unquoted(",", "item year title"),
    "train_triplets.txt": _unquoted("\t", "user item plays"),
    "unique_tracks.txt": _unquoted("<SEP>", "track item artist title"),
}


def known_layout(name: str, lines: list[str]) -> Layout | None:
    """`lines` are the file's first that are not blank."""
    first = lines[0].strip()
    if re.fullmatch(r"\d+:", first):
        return NETFLIX
    for pattern, layout in _BY_NAME.items():
        # A file that only shares the name has a header or another separator.
        if fnmatch(name, pattern) and layout.delimiter in first and any(map(str.isdigit, first)):
            return layout
    rows = [line.split(None, 6) for line in lines] if len(first.split(None, 6)) >= 4 else [[]]
    if all(
        len(row) >= 6
        and row[1].upper() in ("Q0", "0")
        and row[3].isdigit()
        and (row[1] != "0" or not is_number(row[5]))
        for row in rows
    ):
        note = "it was read as a TREC run: query, iteration, document, rank, score, name"
        if _ranks_follow_scores(rows):
            return replace(TREC_RUN, notes=[note])
        names = [name.replace("rank", "unused") for name in TREC_RUN.names]
        return replace(TREC_RUN, names=names, notes=[note, "its ranks were ignored, as trec_eval ignores them"])
    if all(len(row) == 4 and re.fullmatch(r"-?\d+", row[3]) for row in rows) and (
        "qrel" in name or all(row[1].upper() in ("Q0", "0") for row in rows)
    ):
        note = "it was read as TREC judgements: query, iteration, document, relevance"
        return replace(TREC_JUDGEMENTS, notes=[note])
    return None


def _ranks_follow_scores(rows: list[list[str]]) -> bool:
    """Then they only break ties."""
    scores = numbers_in([row[4] for row in rows])
    ranked = sorted((row[0], int(row[3]), score) for row, score in zip(rows, scores, strict=False))
    steps = ((one, other) for one, other in pairwise(ranked) if one[0] == other[0])
    return all(other[1] == one[1] + 1 and other[2] <= one[2] for one, other in steps)
