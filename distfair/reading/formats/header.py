"""Find the header among a table's first rows, or tell from their values what the columns are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest

from distfair.errors import InputError
from distfair.reading.names import Header
from distfair.reading.numbers import is_empty, is_number, numbers_in
from distfair.reading.request import Request
from distfair.reading.times import LEAST_EPOCH

MOST_TITLE_ROWS = 50
LEAST_MATRIX_ITEMS = 6
Rows = list[list[str]]


@dataclass
class Found:
    names: list[str]
    first_row: int  # of data
    above: int  # rows above the header, or above the data
    has_header: bool = False
    is_lines: bool = False  # a user, then any number of items
    notes: list[str] = field(default_factory=list)


def header_score(rows: Rows, request: Request) -> tuple[int, int]:
    """The most required fields that one of the first rows names, and which row that is."""
    best = (0, 0)
    for at, row in enumerate(rows[:MOST_TITLE_ROWS] if request.settings.header is not False else []):
        words = sum(not is_number(cell) for cell in row[:100] if cell)
        # A title such as `Users` names a field too, but has no second cell.
        is_wide = sum(map(bool, row)) > 1 or all(len(other) == 1 for other in rows)
        if words and is_wide and (score := Header(row, request).recognised()) > best[0]:
            best = (score, at)
        if best[0] == len(request.required):
            break
    return best


def find_header(rows: Rows, request: Request, label: str, expected: Sequence[str] = ()) -> Found:
    """`rows` are not blank. `expected` are the columns of an earlier file of the same table."""
    settings, (score, at) = request.settings, header_score(rows, request)
    if settings.layout == "lines":
        return Found(["user", "items"], at + 1 if score else 0, at, bool(score), is_lines=True)
    if not score or settings.layout == "matrix":
        wide = [at for at, row in enumerate(rows) if sum(map(bool, row)) > 1 and not row[0].startswith("# ")]
        if not wide:
            remedy = f"Separate them with commas or tabs, or say what does with {request.setting(delimiter='~')}"
            raise InputError(f"{label}: has one column, but {request.role} need more. {remedy}.")
        at = wide[0]
        if settings.header is False or (not settings.header and not score and _is_data(rows[at], rows[at + 1 :])):
            return _without_header(rows, at, request, label, expected)
    names, below = list(rows[at]), rows[at + 1 :]
    if names[0] == "#" and below and len(below[0]) == len(names) - 1:
        del names[0]
    first_row = at + 1
    if below and all(re.fullmatch(r"[-+=:| ]*", cell) for cell in below[0]):  # a rule under the header
        first_row, below = first_row + 1, below[1:]
    found = Found(names, first_row, at, has_header=True)
    if _have_row_names(names, below):
        found.names.insert(0, "")
        found.notes.append("its header is one cell short, so the first column was taken as the rows' names")
    elif below and all(len(row) > len(names) and not any(row[len(names) :]) for row in below):
        found.names += [""] * (min(map(len, below)) - len(names))
    return found


def _have_row_names(names: list[str], below: Rows) -> bool:
    """R numbers its rows in a column that has no cell in the header."""
    if not below or any(len(row) != len(names) + 1 for row in below) or not any(row[-1] for row in below):
        return False
    firsts = [row[0] for row in below]
    return all(map(str.isdigit, firsts)) and len(set(firsts)) == len(firsts)


def _is_data(first: list[str], below: Rows) -> bool:
    """A header has words over numbers, or holds no digit and nothing that recurs beneath it."""
    if not first[0] and all(first[1:]):  # pandas leaves the cell over its index empty
        return False
    columns = [(cell, [row[at] for row in below if at < len(row) and row[at]]) for at, cell in enumerate(first[:50])]
    words = [(cell, others) for cell, others in columns if re.search(r"[^\d\W]", cell) and not is_number(cell)]
    if any(others and all(map(is_number, others)) for _, others in words):
        return False
    beneath = {cell for _, others in columns for cell in others}
    return any(any(map(str.isdigit, cell)) or cell in beneath for cell, _ in columns)


def _without_header(rows: Rows, at: int, request: Request, label: str, expected: Sequence[str]) -> Found:
    data, width = rows[at:], max(map(len, rows[at:]))
    if request.settings.layout == "matrix":
        note = "it has no header, so its first column was taken as the user, and the items are numbered from 1"
        return Found(["user", *map(str, range(1, width))], at, at, notes=[note])
    if (list(expected) == ["user", "items"] and width > 2) or (len(expected) != width and _are_lines(data, request)):
        note = f"each line was read as a user and their items (if it is not: {request.setting(layout='rows')})"
        return Found(["user", "items"], 0, 0, is_lines=True, notes=[note])
    if len(expected) == width:
        return Found(list(expected), at, at, notes=[] if _has_positions(request) else [_note(expected)])
    names, notes = names_by_position(data, request, label)
    return Found(names, at, at, notes=notes)


def _are_lines(rows: Rows, request: Request) -> bool:
    """Each user has one line, the lines differ in length, and no cell is a fraction or lies between empty ones."""
    if request.settings.layout or not request.has_pairs:
        return False
    rows = [row[: max(at for at, cell in enumerate(row) if cell) + 1] for row in rows]
    is_ragged = len({len(row) for row in rows if len(row) > 1}) > 1
    if not is_ragged or len({row[0] for row in rows}) < len(rows) or _has_positions(request):
        return False
    return not any(not cell or re.fullmatch(r"-?\d*[.,]\d+", cell) for row in rows for cell in row[:100])


def _has_positions(request: Request) -> bool:
    return any(isinstance(choice, int) for choice in request.named.values())


def names_by_position(rows: Rows, request: Request, label: str) -> tuple[list[str], list[str]]:
    """Names for columns that have none, and a note if they are a guess."""
    width = max(map(len, rows))
    names = [f"column {at + 1}" for at in range(width)]
    taken = {choice - 1 for choice in request.named.values() if isinstance(choice, int)}
    free = [at for at in range(width) if at not in taken]
    leading = [each for each in request.required if each != "time" and not isinstance(request.named.get(each), int)]
    for at, wanted in zip(free, leading, strict=False):
        names[at] = wanted
    if request.role == "embeddings":
        return names, ["it has no header, so its first column was taken as the id"]
    if not taken and request.has_pairs:
        columns = list(zip_longest(*(row[:50] for row in rows), fillvalue=""))
        _name_the_rest(names, [list(column) for column in columns], request, label)
    return names, [_note(names)] if leading else []


def _note(names: Sequence[str]) -> str:
    shown = ["(unused)" if name.startswith("column ") else name for name in names[:20]]
    while shown and shown[-1] == "(unused)":
        shown.pop()
    return f"it has no header, so its columns were taken as {', '.join(shown)}"


def _name_the_rest(names: list[str], columns: Rows, request: Request, label: str) -> None:
    """After the user and the item come a rating or a score, and perhaps a rank and a time."""
    value = request.value_field
    rest = [at for at in range(2, len(columns)) if not all(map(is_empty, columns[at]))]
    _refuse_other_layouts(columns, rest, request, label)
    time = next((at for at in rest if _are_times(columns[at])), None)
    if time and (value == "rating" or len(rest) > 1):
        names[time] = "time"
    rank = next((at for at in rest if value == "score" and _are_ranks(columns[0], columns[at])), None)
    if rank:
        names[rank] = "rank"
    rest = [at for at in rest if names[at].startswith("column ")]
    numeric = [at for at in rest if numbers_in(columns[at])]
    if not rest or value in request.named or (rank and not numeric) or (value == "rating" and rest[0] > 3):
        return
    words = [cell for cell in columns[rest[0]] if not is_empty(cell) and not is_number(cell)]
    if 2 * len(words) > len(columns[0]):
        problem = f"would be read as user, item, {value}, but column {rest[0] + 1} holds {words[0][:40]!r}"
        place = numeric[0] + 1 if numeric else None
    elif value == "score" and len(numeric) > 1 and request.role != "served":
        problem = f"columns {numeric[0] + 1} and {numeric[1] + 1} could each be the score"
        place = numeric[1] + 1
    else:
        names[rest[0]] = value
        return
    remedy = f"Give the positions, as in {request.setting(columns={'user': 1, 'item': 2, value: place})}"
    if len(set(columns[0])) == len(columns[0]):
        remedy += f". If each line is a user and their items, say {request.setting(layout='lines')}"
    raise InputError(f"{label}: has no header, and {problem}. {remedy}.")


def _refuse_other_layouts(columns: Rows, rest: list[int], request: Request, label: str) -> None:
    """Numbers that are no rating, time or rank: a matrix, or lists of item ids that are all equally long."""
    values = [numbers_in(columns[at]) for at in (1, *rest)] if rest else []
    if request.settings.layout or not values or not all(values):
        return
    items, third = values[:2]
    is_matrix = len(values) >= LEAST_MATRIX_ITEMS or any(item % 1 for item in items)
    are_ids = not any(value % 1 or value >= LEAST_EPOCH for column in values for value in column) and max(third) > 10
    is_like_items = len(values) > 2 or 2 * len(set(third) & set(items)) > len(set(third))
    if are_ids and is_like_items and len(set(columns[0])) == len(columns[0]):
        layout, likeness = "lines", "a user and their items on each line"
    elif is_matrix:
        layout, likeness = "matrix", "a matrix, with a column for each item after the user"
    else:
        return
    raise InputError(
        f"{label}: has no header and only numbers, and looks like {likeness}. If it is, say"
        f" {request.setting(layout=layout)}. If each row is one pair, say {request.setting(layout='rows')}."
    )


def _are_times(cells: list[str]) -> bool:
    if values := numbers_in(cells):
        return all(value >= LEAST_EPOCH and not value % 1 for value in values)
    return all(is_empty(cell) or re.match(r"\d{4}-\d\d-\d\d", cell) for cell in cells)


def _are_ranks(users: list[str], cells: list[str]) -> bool:
    """Each user's rows count up from 0 or from 1."""
    lists = [[cell for _, cell in rows] for _, rows in groupby(zip(users, cells, strict=True), key=lambda row: row[0])]
    return any(len(each) > 1 for each in lists) and any(
        all(each == [str(rank) for rank in range(base, base + len(each))] for each in lists) for base in (0, 1)
    )
