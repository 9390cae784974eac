"""Ids, times and embeddings of every type, and Python's own containers as tables."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distfair.errors import InputError
from distfair.job.data import ProviderSource
from distfair.job.source import Source
from distfair.reading import ids
from distfair.reading.counts import RowCounts
from distfair.reading.table import clean_ids, open_table, parse_time
from tests.support.tables import read, workbook, written

ROWS = [("7", "a", 0.5), ("7", "b", 0.25), ("8", "a", 1e-12)]
FRAME = pl.DataFrame(ROWS, ["user", "item", "score"], orient="row")
NESTED = FRAME.group_by("user", maintain_order=True).agg(recommendations=pl.struct(itemId="item", rating="score"))
KEY = uuid.UUID("12345678-9abc-def0-8234-56789abcdef0")
NOON = dt.datetime(2027, 3, 1, 12, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.to_arrow(),
        FRAME.to_arrow().to_reader(),
        FRAME.cast({"item": pl.Categorical, "user": pl.Int16}),
        FRAME.to_pandas(),
        FRAME.to_pandas().set_index("user"),
        FRAME.to_pandas().set_index(["user", "item"])["score"],
        FRAME.to_pandas().astype({"user": "int64", "item": object}).astype({"user": "category"}),
        FRAME.to_pandas().assign(anything=[object(), {1}, None]),
        FRAME.group_by("user", maintain_order=True).agg(items="item", scores="score"),
        NESTED,
        NESTED.to_pandas(),
        pa.table(
            {"user": [7, 8], "top": pa.array([{"a": 0.5, "b": 0.25}, {"a": 1e-12}], pa.map_(pa.string(), pa.float64()))}
        ),
        {7: {"a": 0.5, "b": 0.25}, "8": {"a": 1e-12}},
        {7: [("a", 0.5), ("b", 0.25)], 8: [("a", 1e-12)]},
        FRAME.to_dict(as_series=False),
        FRAME.to_dicts(),
        ROWS,
    ],
    ids=lambda table: type(table).__name__,
)
def test_tables_in_memory(table):
    assert read(table, "scores").rows == ROWS


def test_dictionaries_and_series():
    assert read({7: [2, 1], 8: np.array([1])}, "lists").rows == [("7", "2", 1), ("7", "1", 2), ("8", "1", 1)]
    assert read({7: {1}, 8: set(), 9: 2}, "truth").rows == [("7", "1"), ("9", "2")]
    assert read({7: {"a": 2, "b": 0}}, "truth").rows == [("7", "a", 2)]
    assert read({1: "Aero", 2: None}, "providers").rows == [("1", ["Aero"]), ("2", [])]
    assert read({1: ["Aero", "Boom"], 2: "Coil"}, "providers").rows == [("1", ["Aero", "Boom"]), ("2", ["Coil"])]
    assert read(pd.Series({"kite": "Aero"}), "providers").rows == [("kite", ["Aero"])]
    assert read({7: {"country": "FI", "age": 30}}, "users").frame.rows() == [("7", "FI", "30")]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([12.0, None, 0.5]), ["12", "0.5"]),
        (pa.array([2**64 - 1], pa.uint64()), [str(2**64 - 1)]),
        (pa.array([KEY.bytes], pa.uuid()), [str(KEY)]),
        (pa.array([KEY.bytes], pa.binary(16)), [str(KEY)]),
        (pa.array([b"kite", b"\xff\x00", None]), ["kite", "ff00"]),
        (pa.array([Decimal(10**40), Decimal(0)], pa.decimal256(60, 10)), [str(10**40), "0"]),
        (pa.array([Decimal("12.00")], pa.decimal128(9, 2)), ["12"]),
        (pa.array([" 12.0", "12", "\\N", "007"]).dictionary_encode(), ["12", "12", "007"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_ids_of_every_type(column, expected):
    table = pa.table({"user": column, "item": [1] * len(column)})
    pq.write_table(table, "a.parquet")
    for source in (table, "a.parquet"):
        found = read(source)
        assert found.frame["user"].to_list() == expected
        assert found.table.id_types["item"] == pl.Int64
        assert "user" in found.table.id_types


def test_a_dictionary_is_a_table_unless_it_holds_settings():
    for table in ({"item": ["kite"], "provider": ["Aero"]}, {"kite": "Aero"}):
        assert ProviderSource.model_validate(table).path == table
    assert ProviderSource.model_validate({"path": {"kite": "Aero"}, "separator": "|"}).separator == "|"


def test_python_objects_as_ids():
    assert read(pd.DataFrame({"user": [7, 8, None], "item": [1, "2", 3]})).rows == [("7", "1"), ("8", "2")]
    assert read(pd.DataFrame({"user": [KEY], "item": [10**30]})).rows == [(str(KEY), str(10**30))]
    assert clean_ids(pl.Series("id", [3.0, None])).to_list() == ["3", None]


def test_each_id_is_one_value_with_its_own_spelling():
    frame = pl.DataFrame({"user": ["e\u0301", "é ", "1.0", "1", "gone"], "item": ["a", "a", "a", "a", None]})
    (batch,) = open_table(Source(path=frame), "truth").batches(RowCounts(role="truth"))
    user = batch.ids["user"]
    assert (user.codes.tolist(), user.values.to_list()) == ([0, 0, 1, 1], ["é", "1"])
    assert user.spellings.to_list() == ["e\u0301", "1"]


@given(st.lists(st.integers(-3, 9), min_size=1), st.sampled_from([0, -(2**62), 2**62]), st.sampled_from([1, 10**9]))
def test_whole_numbers_are_their_digits(numbers, offset, step):
    numbers = [offset + step * number for number in numbers]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ids, "MANY_ROWS", 1)
        found = ids.encode(pa.array(numbers), "")
    assert found.text().to_list() == list(map(str, numbers))
    assert len(found.values) == len(set(numbers))


@pytest.mark.parametrize(
    "column",
    [
        *([int(NOON.timestamp()) * scale] for scale in (1, 10**3, 10**6, 10**9)),
        [str(NOON.timestamp())],
        [20270301120000],
        [NOON],
        [NOON.replace(tzinfo=None)],
        pl.Series([NOON]).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"),
        ["2027-03-01T12:00:00Z", "2027-03-01 14:00:00+02:00"],
        ["2027-03-01 12:00", "2027-03-01 12:00:00.000 UTC", "2027/3/1 06:30:00 -0530", None],
    ],
)
def test_times(column):
    found = read(pl.DataFrame({"timestamp": column}).with_columns(user=1, item=2), time=True)
    assert set(found.frame["time"]) == {NOON.timestamp()}
    assert found.table.dated_times


def test_dates_and_plain_numbers():
    midnight = NOON.timestamp() - 12 * 3600
    assert parse_time("2027-03-01") == parse_time("20270301") == parse_time(str(int(midnight) * 1000)) == midnight
    book = written("a.xlsx", workbook(Sheet=[["user", "item", "date"], [1, 2, NOON.date()]]))
    for source in (book, {"user": [1], "item": [2], "date": [NOON.date()]}):
        assert read(source, time=True).rows == [("1", "2", midnight)]
    steps = read({"user": [1], "item": [2], "time": [17]}, time=True)
    assert (steps.rows, steps.table.dated_times, parse_time("17")) == ([("1", "2", 17)], False, 17)
    assert read({1: [5, 4]}, time=True).rows == [("1", "5", 1), ("1", "4", 2)]
    with pytest.raises(InputError, match="is not a time"):
        parse_time("March")


@pytest.mark.parametrize(
    "source",
    [
        pl.DataFrame({"item": [7, 8], "embedding": np.array([[1, 2], [3, 4]], np.float32), "bias": [0.5, 0]}),
        pl.DataFrame({"id": [7, 8], "features": [[1.0, 2.0], [3.0, 4.0]], "bias": [0.5, 0]}),
        pl.DataFrame({"item": [7, 8], "year": [1, 1], "d10": [2, 4], "d9": [1, 3], "bias": [0.5, 0]}),
        pd.DataFrame({0: [1, 3], 1: [2, 4], "bias": [0.5, 0]}, index=["7", "8"]),
        'item_id,title,vector,bias\n7,Kite,"[1.0, 2.0]",0.5\n8,Drum,"[3.0, 4.0]",0\n',
        "item_id:token\titem_emb:float_seq\tbias\n7\t1 2\t0.5\n8\t3 4\t0\n",
        "movie,x,y,bias\n7,1,2,0.5\n8,3,4,0\n",
    ],
)
def test_embeddings(source):
    source = Source(path=written("a.txt", source) if isinstance(source, str) else source)
    (batch,) = open_table(source, "item_embeddings").batches(RowCounts(role="embeddings"))
    assert batch.ids["item"].text().to_list() == ["7", "8"]
    assert batch.numbers["vector"].dtype == np.float32
    assert (batch.numbers["vector"].tolist(), batch.numbers["bias"].tolist()) == ([[1, 2], [3, 4]], [0.5, 0])
