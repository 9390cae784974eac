"""A file as people save it reads as the clean one does, or gets a message that names the cause."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from distfair.data.interactions import read_interactions
from distfair.errors import InputError
from distfair.job.load import load_job
from distfair.runs.record import DataFacts
from tests.support.project import pairs

ROWS = [
    (user, item, 0.5 + (len(user) + len(item)) % 5)
    for user in ("007", "7", "NA", "Zoë", "12345678901234567890")
    for item in ("1", "01", "café", "null")
]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating"], orient="row")


def text(separator=",", header=("user", "item", "rating"), end="\n", cell=str):
    return "".join(separator.join(map(cell, row)) + end for row in [*([header] if header else []), *ROWS])


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def read(source, **data):
    job, facts = load_job({"data": {"interactions": source, **data}}), DataFacts()
    found = read_interactions("interactions", job.data.interactions, job.data, facts)
    assert found.account.kept == len(found.rows.columns)
    return pairs(found).with_columns(rating=found.rows.values).rows()


def written(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


FORMS = {
    "clean.csv": text(),
    "tabs.txt": text("\t"),
    "bars.csv": text("|"),
    "spaces.txt": text(" ", header=None),
    "decimal commas.csv": text(";").replace(".", ","),
    "decimal commas, no header.csv": text(";", header=None).replace(".", ","),
    "colons.txt": text("::"),
    "colons, no header.txt": text("::", header=None),
    "no header.csv": text(header=None),
    "bom.csv": text().encode("utf-8-sig"),
    "utf-16.txt": text("\t", end="\r\n").encode("utf-16"),
    "windows.csv": text(end="\r\n").encode("cp1252"),
    "cr.csv": text(end="\r"),
    "blank rows.csv": "\n\n" + text(end="\n\n") + "   \n,,\n",
    "title.csv": "Ratings export, March\n\n" + text(),
    "title, crlf.csv": "Ratings export\r\n\r\nMade: today\r\n" + text(";", end="\r\n"),
    "title, colons.txt": "Export\n\n" + text("::"),
    "sep line.csv": "sep=;\n" + text(";"),
    "words.csv": text(header=("User ID", "Item ID", "RATING")),
    "camel.csv": text(header=("userId", "movieId", "rating")),
    "recbole.inter": text("\t", ("user_id:token", "item_id:token", "rating:float")),
    "padded.csv": text(cell=lambda value: f"  {value} "),
    "quoted.csv": text(cell=lambda value: f'"{value}"'),
    "trailing separator.csv": text(end=",\n").replace("rating,", "rating", 1),
    "reordered.csv": FRAME.select("rating", pl.lit("a,\nb").alias("review"), "item", "user").write_csv(),
    "repeated.csv": text() + text(header=None),
    "r[1].CSV": text(),
    "packed.csv.GZ": gzip.compress(text().encode("cp1252")),
    "archive.zip": zipped(**{"set/ratings.csv": text(), "set/movies.csv": "x", "__MACOSX/._ratings.csv": "x"}),
    "lines.jsonl": FRAME.write_ndjson(),
    "lines.json.gz": gzip.compress(
        "\n\n".join(json.dumps(row | {"more": {"a": [1]}}) for row in FRAME.to_dicts()).encode()
    ),
    "table.parquet": parquet(FRAME),
    "categories.parquet": parquet(FRAME.cast({"user": pl.Categorical})),
}


@pytest.mark.parametrize("name", FORMS)
def test_file_forms(name):
    assert read(written(name, FORMS[name])) == sorted(ROWS)


@pytest.mark.parametrize(
    "frame", [FRAME, FRAME.lazy(), FRAME.to_arrow(), FRAME.to_pandas(), FRAME.to_pandas().set_index("user")]
)
def test_data_frames(frame):
    assert read(frame) == sorted(ROWS)


@pytest.mark.parametrize("source", ["parts", "parts/*/*.p*", "parts/**/*"])
def test_folders_and_globs(source):
    written("parts/day=1/a.parquet", parquet(FRAME[:7]))
    written("parts/day=2/b.psv", FRAME[7:].write_csv(separator="|"))
    for name in ("parts/_SUCCESS", "parts/day=2/.b.crc", "parts/day=2/empty.psv"):
        written(name, "" if "empty" in name else "\0\1")
    assert read(source) == sorted(ROWS)


def test_numbers_as_ids_are_their_digits():
    expected = [("7", "1", 1), ("8", "2", 1)]
    assert read(pd.DataFrame({"user": [7, 8, None], "item": [1, "2", 3]})) == expected
    assert read(written("floats.csv", "user,item\n7.0,1.0\n8.0,2.0\n")) == expected
    assert read(written("numbers.jsonl", '{"user": 7, "item": "1"}\n{"user": "8", "item": 2}')) == expected


def test_columns_by_name_or_position():
    assert read(
        written("a.csv", text(header=("kunde", "ware", "note"))),
        columns={"user": "Kunde", "item": "ware", "rating": "note"},
    ) == sorted(ROWS)
    swapped = written("b.csv", FRAME.select("rating", "item", "user").write_csv(include_header=False))
    assert read({"path": swapped, "columns": {"user": 3, "item": 2, "rating": 1}}) == sorted(ROWS)


def test_text_that_starts_plain_is_still_utf_8():
    lines = "user,item\n" + ("u" * 1000 + ",i\n") * 20_000 + "Zoë,i\n"
    assert read(written("long.csv", lines))[0] == ("Zoë", "i", 1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "has no rows"),
        ("a.csv", "user,item\n", "has no rows"),
        ("a.csv", "name\nx\ny\n", "has one column"),
        ("a.csv", text(header=("kunde", "ware", "note")), "no user column among 'kunde', 'ware', 'note'"),
        ("a.csv", "user,movie_id,product_id\n1,2,3\n", "'movie_id' and 'product_id' could each be the item"),
        ("a.csv", text() + "x,y,n/a\n", "rating: 'n/a' is not a finite number (user 'x', item 'y')"),
        ("a.csv", text() + "x,y,NaN\n", "'NaN' is not a finite number"),
        ("a.csv", "user\titem\tplays\na\tb\t1,234\nc\td\t12\n", "decimals or thousands"),
        ("a.csv", text() + "x,Tin, Kite,4\n", "does not have the header's 3 cells"),
        ("a.csv", "user,item\n" + "a,b\n" * 5 + 'c,"d\ne,f\ng,h"\n', "quote"),
        ("a.csv", bytes(range(256)) * 9, "is not Parquet, delimited text, JSON or a workbook"),
        ("a.xlsx", zipped(sheet="x"), "is not a workbook"),
        ("a.json", json.dumps(FRAME.to_dicts())[:-1], "one JSON object on each line"),
        ("a.csv.gz", gzip.compress(text().encode())[:-20], "cannot be read"),
        ("a.zip", b"nothing", "cannot be read"),
        ("a.parquet", parquet(FRAME)[:-20], "cannot be read"),
        ("a.csv.gz", gzip.compress(b"1,2\n" * 2**25, 1), "unpacks to more than the limit"),
        ("a.zip", zipped(a=b"1,2\n" * 2**25), "unpacks to more than the limit"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_names_its_cause(name, content, cause):
    with pytest.raises(InputError) as refusal:
        read(written(name, content))
    assert name in str(refusal.value)
    assert cause in str(refusal.value)
