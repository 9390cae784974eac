"""Tables with awkward cells, in many dialects and cut anywhere, read back as the same rows or are refused."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distfair.errors import InputError
from tests.support.tables import read, written

AWKWARD = ['"', '""', ",", ";", "|", "::", "\t", " ", "\\", '\\"', "'", "é", "#", "\x1b[0m", "12", "a", "0.5"]
COLUMNS = ["user", "item", "rating", "title", "review"]


def doubled(cell):
    return '"' + cell.replace('"', '""') + '"'


def escaped(cell):
    return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'


def in_dialect(cell, delimiter, style):
    needs_quotes = any(mark in cell for mark in (delimiter, '"', "\n")) or (
        delimiter == " " and (not cell or "\t" in cell)
    )
    if style == "never":
        return cell
    if style == "always" or needs_quotes:
        return escaped(cell) if style == "backslash" else doubled(cell)
    return cell


def random_table(rng, delimiter, style):
    # A writer that never quotes cannot have these in a cell.
    marks = [mark for mark in AWKWARD if style != "never" or mark not in (delimiter, "\t" * (delimiter == " "))]
    rate = rng.choice([0.02, 0.3, 1])

    def awkward(marks):
        return "".join(rng.choices(marks, k=rng.randint(1, 4))) if rng.random() < rate else ""

    # Only a setting can tell one backslash in a quoted id from two.
    in_ids = [mark for mark in marks if style != "backslash" or "\\" not in mark]
    unused = marks + ["\n", "\r\n", "\n\n"] * (style != "never" and rng.random() < 0.5)
    digits = rng.choice(["", "7"])
    return [
        {
            "user": f"u{awkward(in_ids)}{digits}x",
            "item": f"i{awkward(in_ids)}{digits}y",
            "rating": str(rng.randint(1, 10) / 2),
            "title": awkward(unused) or "Tin",
            "review": awkward(unused) or "-" * (delimiter == " "),
        }
        for _ in range(rng.choice([1, 3, 40]))
    ]


def outcome(seed, patch):
    rng = random.Random(seed)
    delimiter = rng.choice([",", "\t", ";", "|", "::", " "])
    style = rng.choice(["minimal", "always", "backslash", "never"])
    end = rng.choice(["\n", "\r\n"])
    columns = COLUMNS[:2] + rng.sample(COLUMNS[2:], k=rng.randint(0, 3))
    rng.shuffle(columns)
    table = random_table(rng, delimiter, style)
    lines = [columns, *([row[name] for name in columns] for row in table)]
    text = end.join(delimiter.join(in_dialect(cell, delimiter, style) for cell in line) for line in lines)
    content = (text + rng.choice(["", end])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    patch.setattr("distfair.reading.formats.text.BLOCK_BYTES", rng.choice([200, 2**20]))
    patch.setattr("distfair.reading.formats.delimited.PIECE_BYTES", rng.choice([400, 2**20]))
    try:
        found = read(written("table.txt", content))
    except InputError:
        return style, "refused"
    expected = [(row["user"], row["item"], *[float(row["rating"])] * ("rating" in columns)) for row in table]
    assert (found.rows, found.counts.read) == (expected, len(table)), text
    return style, "same"


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_the_same_rows_or_a_refusal(seed):
    with pytest.MonkeyPatch.context() as patch:
        outcome(seed, patch)


def test_refusals_are_rare(monkeypatch):
    outcomes = [outcome(seed, monkeypatch)[1] for seed in range(60)]
    assert outcomes.count("refused") <= 3


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize(
    "odd", [{9: '"open'}, {9: '"open', 2900: 'closed"'}, {1500: '"40\\""', 2000: '"16\\""'}, {2999: '"Tin" drum'}]
)
def test_a_quote_in_an_unused_column_loses_no_row(delimiter, odd):
    rows = [(f"u{at}", f"i{at}") for at in range(3000)]
    lines = (delimiter.join([*row, odd.get(at, "fine")]) for at, row in enumerate(rows))
    found = read(written("a.txt", "\n".join([delimiter.join(["user", "item", "review"]), *lines])))
    assert found.rows == rows
    assert ("stray quote" in found.said) == ("\\" not in "".join(odd.values()))


def test_cells_of_several_lines_hold_across_blocks(monkeypatch):
    monkeypatch.setattr("distfair.reading.formats.text.BLOCK_BYTES", 500)
    rows = [(f"u{at}", f"i{at}") for at in range(200)]
    review = '"Said ""no"",\nthen yes, twice, even\n\nand left"'
    found = read(written("a.csv", "user,item,review\n" + "".join(f"{user},{item},{review}\n" for user, item in rows)))
    assert found.rows == rows
    assert str(found.counts) == "200 rows, all kept; read 200 with a cell of several lines"
