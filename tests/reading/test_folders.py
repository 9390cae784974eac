"""Tables of many files, and the pieces that they are cut into."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from distfair.errors import InputError
from distfair.reading.counts import RowCounts
from distfair.reading.formats.content import Part
from tests.support.tables import read, saved, written, zipped

FRAME = pl.DataFrame({"user": np.arange(3000) // 10, "item": np.arange(3000) % 37, "rating": 1.0 + np.arange(3000)})
ROWS = FRAME.cast({"user": str, "item": str}).rows()


@pytest.mark.parametrize("source", ["parts", "parts/*/*.p*", "parts/**/*"])
def test_folders_and_globs(source):
    written("parts/day=0/no rows.parquet", saved(FRAME[:0].write_parquet))
    written("parts/day=1/a.parquet", saved(FRAME[:7].write_parquet))
    written("parts/day=2/b.psv", FRAME[7:].cast(float).select("item", "rating", "user").write_csv(separator="|"))
    for name in ("parts/_SUCCESS", "parts/day=2/.b.crc", "parts/day=2/empty.psv"):
        written(name, "" if "empty" in name else "\0\1")
    assert read(source).rows == ROWS


def test_later_parts_without_a_header_take_the_first_ones():
    swapped = FRAME.select("rating", "item", "user")
    written("parts/aa", swapped[:7].write_csv())
    written("parts/ab", swapped[7:].write_csv(include_header=False))
    found = read("parts")
    assert found.rows == ROWS
    assert "2,993 from files where it has no header, so its columns were taken as rating, item, user" in found.said


@pytest.mark.parametrize("source", ["items", "items/*/*", "items.zip"])
def test_folder_names_are_columns(source):
    files = {
        "items/brand=Tin%20%26%20Kite/a.parquet": saved(pl.DataFrame({"item": [1], "title": ["Kite"]}).write_parquet),
        "items/brand=__HIVE_DEFAULT_PARTITION__/a.csv": "item,title\n2,Drum\n",
    }
    for name, content in (files | {"items.zip": zipped(**files)}).items():
        written(name, content)
    assert read(source, "providers").rows == [("1", ["Tin & Kite"]), ("2", [])]


def test_a_partition_may_leave_one_column_or_only_tell_the_day():
    written("items/brand=007/a.csv", "item\nTin drum\n")
    assert read("items", "providers").rows == [("Tin drum", ["007"])]
    written("daily/dt=2027-03-01/a.csv", "item,maker\nkite,Aero\n")
    assert read("daily", "providers").rows == [("kite", ["Aero"])]


@pytest.mark.parametrize("features", [{}, {"delta.enableDeletionVectors": "true"}])
def test_a_delta_table_gives_its_current_rows(features):
    from deltalake import DeltaTable, write_deltalake

    write_deltalake("table", FRAME[100:150].to_arrow(), partition_by="user", configuration=features)
    write_deltalake("table", FRAME[:30].to_arrow(), partition_by="user", mode="overwrite")
    DeltaTable("table").delete("rating > 25")
    found = read("table")
    assert sorted(found.rows) == sorted(ROWS[:25])
    assert "version 2 of this Delta table" in found.said
    with pytest.raises(InputError, match=r"superseded files of a Delta table\. Give its folder, .*/table\.$"):
        read("table/*/*.parquet")


def test_an_iceberg_table_gives_its_current_rows(tmp_path):
    from pyiceberg.catalog.memory import InMemoryCatalog

    catalogue = InMemoryCatalog("test", warehouse=str(tmp_path))
    catalogue.create_namespace("shop")
    rows = FRAME.rename({"item": "thing"}).to_arrow()
    table = catalogue.create_table("shop.ratings", rows.schema)
    table.append(rows[100:150])
    table.overwrite(rows[:25])
    with table.update_schema() as change:
        change.rename_column("thing", "item")
    found = read(table.location())
    assert found.rows == ROWS[:25]
    assert "Iceberg" in found.said


@pytest.mark.parametrize(
    ("mark", "words"),
    [
        (".hoodie/hoodie.properties", "is a Hudi table"),
        ("_delta_log/00000000000000000000.json", r"pip install 'distfair\[delta\]'"),
        ("metadata/v1.metadata.json", "this Iceberg table cannot be read"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_by_name_and_its_export_is_read(mark, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    written(f"table/{mark}", "{}")
    written("table/old.parquet", saved(FRAME.write_parquet))
    with pytest.raises(InputError, match=f"{words}.*export its current rows to a folder of plain Parquet"):
        read("table")
    written("exported/part-0.parquet", saved(FRAME[:5].write_parquet))
    assert read("exported").rows == ROWS[:5]


@pytest.mark.parametrize("parts", [2, 13])
@pytest.mark.parametrize(
    "content",
    [
        saved(FRAME.write_parquet, row_group_size=400),
        saved(FRAME.write_csv, line_terminator="\r\n", quote_style="always"),
        saved(FRAME.write_csv, line_terminator="\r"),
        saved(FRAME.write_ndjson),
        FRAME.write_csv().encode("utf-16"),
    ],
    ids=["parquet", "csv", "cr", "json", "utf-16"],
)
def test_the_parts_of_a_file_hold_each_row_once(content, parts):
    (piece,), counts = read(written("table", content)).table.pieces, RowCounts(role="")
    batches = [batch for at in range(parts) for batch in replace(piece, part=Part(at, parts)).batches(counts)]
    assert pl.concat(batch.frame() for batch in batches).rows() == ROWS
    assert counts.read == len(ROWS)
    assert (len(batches) > 1) != content.startswith(b"\xff\xfe")


def test_large_files_are_cut_and_small_ones_are_grouped(monkeypatch):
    monkeypatch.setattr("distfair.reading.formats.delimited.PIECE_BYTES", 10_000)
    written("parts/a.csv", FRAME[:2500].write_csv())
    for at, rows in enumerate(FRAME[2500:].iter_slices(100)):
        written(f"parts/b{at}.csv", rows.write_csv())
    found = read("parts")
    assert found.rows == ROWS
    assert [len(piece.files) for piece in found.table.pieces] == [1, 1, 1, 1, 5]
    assert found.table.size == sum(Path(each).stat().st_size for each in found.table.locations)


def test_fingerprints_follow_the_bytes_and_how_they_are_read(monkeypatch):
    monkeypatch.setattr("distfair.reading.formats.delimited.PIECE_BYTES", 10_000)

    def fingerprints(name, text, **columns):
        return [piece.fingerprint() for piece in read({"path": written(name, text), "columns": columns}).table.pieces]

    text = FRAME.write_csv()
    assert fingerprints("a.csv", text) == fingerprints("moved/b.csv", text)
    assert fingerprints("a.csv", text) != fingerprints("a.csv", text.replace("2000.0", "2000.5"))
    assert fingerprints("a.csv", text) != fingerprints("a.csv", text, rating=None)
