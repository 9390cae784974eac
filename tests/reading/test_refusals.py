"""Each refusal names its cause, and doing what it says gives the rows."""

import ast
import gzip
import re
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
import yaml

from distfair.errors import InputError
from distfair.reading import limits
from tests.support.tables import read, saved, tarred, workbook, written, zipped

GOOD = "user,item,rating\n7,a,4\n"
RATED = [("7", "a", 4)]
MATRIX = "7,0.5,0,,0,0,0\n8,0,0,0,0,0,2.5\n"
BETWEEN = 'user,item,review\n7,a,"Good\n8,b,a 12"\n'
SHEET = [["user", "item", "rating"], [7, "a", 4]]


def locked(archive):
    flags = archive.rindex(b"PK\x01\x02") + 8
    return archive[:flags] + b"\x01" + archive[flags + 1 :]


def nested(depth):
    return zipped(**{"inner.zip": nested(depth - 1)}) if depth else zipped(a=GOOD)


def refusal_of(source, role="interactions", **options):
    with pytest.raises(InputError) as refusal:
        read(source, role, **options)
    assert "\n" not in str(refusal.value)
    return str(refusal.value)


# The role, the file, the cause, which of the message's settings to apply, and the rows that it gives.
SETTINGS = [
    ("truth", "NAME,item\n7,a\n", "no user column among 'NAME', 'item'", 0, [("7", "a")]),
    ("truth", "user,movie_id,product_id\n7,a,b\n", "'movie_id' and 'product_id' could each be", 0, [("7", "a")]),
    ("truth", "eva,lamp\nmax,rug\n", "a row and no header", 1, [("eva", "lamp"), ("max", "rug")]),
    ("truth", "user~item\n7~a\n", "has one column", 0, [("7", "a")]),
    ("truth", "a|b,c|d\na|b,e|f\n", "separated by ',' or by '|'", 0, [("a|b", "c|d"), ("a|b", "e|f")]),
    ("truth", "7,a,buy,4\n7,b,play,2\n", "column 3 holds 'buy'", 0, [*RATED, ("7", "b", 2)]),
    ("truth", "7,a,buy\n7,b,play\n", "column 3 holds 'buy'", 0, [("7", "a"), ("7", "b")]),
    ("truth", MATRIX, "looks like a matrix", 0, [("7", "1", 0.5), ("8", "6", 2.5)]),
    ("truth", "7,0.5,0\n8,0,2.5\n", "looks like a matrix", 0, [("7", "1", 0.5), ("8", "2", 2.5)]),
    ("truth", "7 31 12\n8 12 31\n", "a user and their items", 0, [("7", "31"), ("7", "12"), ("8", "12"), ("8", "31")]),
    ("truth", "7 31 12 1\n8 12 50 2\n", "a user and their items", 1, [("7", "31", 12), ("8", "12", 50)]),
    ("truth", "7 a b\n", "column 3 holds 'b'", 1, [("7", "a"), ("7", "b")]),
    ("truth", "user,a,b,c,d,e,f\n7,4,,,,,\n", "a matrix of users by items", 1, RATED),
    ("truth", "user,item\n7,a,b\n7,c\n", "not have the header's 2 cells", 0, [("7", "a"), ("7", "b"), ("7", "c")]),
    ("truth", BETWEEN, "may enclose other cells or rows", 0, [("7", "a"), ("8", "b")]),
    ("truth", BETWEEN, "may enclose other cells or rows", 1, [("7", "a")]),
    ("truth", GOOD + "8,b,n/a\n", "'n/a' is not a finite number (user '8', item 'b')", 0, [("7", "a"), ("8", "b")]),
    ("truth", "user,item,label\n7,a,click\n7,b,view\n", "'view' is not", 0, [("7", "a"), ("7", "b")]),
    ("truth", workbook(May=SHEET, June=SHEET), "has the sheets 'May', 'June'", 0, RATED),
    ("interactions", "user,item,score\n7,a,4\n", "a model's scores or users' ratings", 0, RATED),
    ("interactions", "user,item,position\n7,a,1\n", "`distfair audit`", 0, [("7", "a")]),
    ("scores", "user,item,NAME\n7,a,4\n", "neither rank nor score", 0, RATED),
    ("scores", "user,item,rating,svd\n7,a,4,3.25\n", "'rating' looks like true ratings", 0, [("7", "a", 3.25)]),
    ("scores", "7,a,4,3.25\n", "columns 3 and 4 could each be the score", 0, [("7", "a", 3.25)]),
    ("scores", "user,item,score,rank\n7,a,,4\n", "score: is empty", 0, RATED),
    ("lists", "user,items,scores\n7,a b,0.5 0.2 0.1\n", "one entry for each item", 0, [("7", "a", 1), ("7", "b", 2)]),
    ("served", "user,item,NAME\n7,a,4\n", "no column of positions", 0, RATED),
    ("served", "user,item,rank,date\n7,a,1,02/01/1970\n", "'02/01/1970' is not a time", 0, [("7", "a", 1, 86_400)]),
    ("providers", "item,title,NAME\na,Kite,Aero\n", "no provider column", 0, [("a", ["Aero"])]),
]


@pytest.mark.parametrize(("role", "content", "cause", "choice", "rows"), SETTINGS, ids=[each[2] for each in SETTINGS])
def test_the_setting_that_a_refusal_names_reads_the_file(role, content, cause, choice, rows):
    path = written("a.txt", content)
    in_a_job = refusal_of(path, role)
    assert "a.txt" in in_a_job
    assert cause in in_a_job
    setting = yaml.safe_load(re.findall(r"`(\w+: \{path.*?)` in the job", in_a_job)[choice])
    assert read(setting[role] | {"path": path}, role).rows == rows

    in_python = refusal_of(path, role, argument="given")
    assert not re.search(r"\bjob\b|data\.", in_python)
    assert ast.literal_eval(re.findall(r"`given=(.*?)`", in_python)[choice]) == setting[role] | {"path": ...}


# The file's name, its content, the cause, the remedy, and the content once that is done.
MENDED = [
    ("a.csv", "", "has no rows", "Check the export", GOOD),
    ("a.csv", "user,item\n", "has no rows", "Check the export", GOOD),
    ("a.csv", "user,item,rating\n7,a,NaN\n", "'NaN' is not a finite number", "Mend or remove", GOOD),
    ("a.csv", "user;item;plays\n7;a;1,234\n", "decimals or thousands", "no thousands", "user;item;plays\n7;a;1234\n"),
    ("a.csv", GOOD + "8,a,1.234\n" * 5 + "9,a,120\n", "decimals or thousands", "no thousands", GOOD + "8,a,1234\n"),
    ("a.csv", GOOD + "8,Tin, Kite,4\n", "the header's 3 cells", "Put quotes", GOOD + '8,"Tin, Kite",4\n'),
    ("a.csv", 'user,item,x\n7,"a\nb",\n', "runs over several lines", "Close the quote", 'user,item,x\n7,"a",\n'),
    ("a.csv", GOOD + "9.78031E+12,a,4\n", "has lost digits", "as text", GOOD + "9780306406157,a,4\n"),
    ("a.csv", 'user,items\n7,"[1 2 ... 9]"\n', "cut short", "a row of its own", "user,item\n7,1\n7,2\n"),
    ("a.csv", bytes(range(256)) * 9, "is not Parquet", "Save it as one of them", GOOD),
    ("a.csv", (GOOD + "é,a,4\n" * 30_000).encode() + b"\xe9,a,4\n", "cannot be read", "UTF-8", GOOD + "é,a,4\n"),
    ("a.xlsx", zipped(sheet="x"), "is not a workbook", "Save it as .xlsx", workbook(Sheet=SHEET)),
    ("a.xlsx", workbook(Sheet=[SHEET[0], [10**17 + 1, "a", 4]]), "has lost digits", "as text", workbook(Sheet=SHEET)),
    ("a.json", '[{"user": 7, "item": 1}', "not valid JSON", "one JSON object on each line", '{"user": 7, "item": 1}'),
    ("a.csv.gz", gzip.compress(GOOD.encode())[:-12], "cannot be read", "is whole", gzip.compress(GOOD.encode())),
    ("a.jsonl", '{"user": 7, "item": 1}\n7\n', "is not JSON Lines", "one JSON object", '{"user": 7, "item": 1}\n'),
    ("a.zip", locked(zipped(a=GOOD)), "locked with a password", "Unpack it", zipped(a=GOOD)),
    ("a.zip", nested(3), "more than 3 archives", "Unpack them", nested(2)),
    ("a.zip", zipped(**{"a": GOOD, "_delta_log/0.json": ""}), "holds a Delta table", "Unpack it", zipped(a=GOOD)),
    ("a.zip", b"nothing", "cannot be read", "is whole", zipped(a=GOOD)),
    ("a.tgz", tarred(a=GOOD)[:40], "cannot be read", "is whole", tarred(a=GOOD)),
    ("a.parquet", b"PAR1" + bytes(50), "cannot be read", "is whole", saved(pl.read_csv(GOOD.encode()).write_parquet)),
]


@pytest.mark.parametrize(("name", "content", "cause", "remedy", "mended"), MENDED, ids=[each[2] for each in MENDED])
def test_a_file_that_is_mended_as_its_refusal_says_is_read(name, content, cause, remedy, mended):
    message = refusal_of(written(name, content))
    assert name in message
    assert cause in message
    assert remedy in message
    assert read(written(name, mended)).rows[0][0] == "7"


@pytest.mark.parametrize(
    ("role", "table", "cause", "mended"),
    [
        ("truth", pa.table({"user": [2.0**60], "item": [1]}), "have lost digits", {"user": [2**60], "item": [1]}),
        ("truth", {"user": [7, 8], "item": [1]}, "differ in length", {"user": [7], "item": [1]}),
        ("truth", [(7, 1), (8,)], "rows are not alike", [(7, 1)]),
        ("truth", {7: [[1, 2, 3]]}, "holds lists or objects", {7: [1]}),
        ("lists", {7: {1}}, "sets, which have no order", {7: [1]}),
        ("scores", {7: {1: float("inf")}}, "not a finite number", {7: {1: 1e300}}),
        ("item_embeddings", {7: [1.0], 8: [1.0, 2.0]}, "from 1 to 2 numbers", {7: [1.0]}),
        ("item_embeddings", {7: [float("nan")]}, "not a finite number (item '7')", {7: [1.0]}),
        ("item_embeddings", {"item": [7], "title": ["a"]}, "has no embedding", {"item": [7], "x": [1.0]}),
    ],
)
def test_a_frame_that_is_mended_as_its_refusal_says_is_read(role, table, cause, mended):
    assert cause in refusal_of(table, role)
    assert read(mended, role).counts.kept == 1


def test_files_that_differ_in_their_columns_are_refused_until_they_agree():
    written("parts/a.csv", GOOD)
    written("parts/b.csv", "user,item\n8,b\n")
    assert "b.csv: differs from the first file in having rating" in refusal_of("parts")
    written("parts/b.csv", "item,rating,user\nb,,8\n")
    assert read("parts").rows == [*RATED, ("8", "b", None)]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.tgz"])
def test_what_grows_too_much_is_refused_until_it_is_unpacked(name, monkeypatch):
    monkeypatch.setattr("distfair.job.limits.ANY_RATIO_BYTES", 1000)
    text = GOOD + "7,a,4\n" * 50_000
    packed = {"a.csv.gz": gzip.compress(text.encode()), "a.zip": zipped(a=text), "a.tgz": tarred(a=text)}[name]
    assert "unpack it first" in refusal_of(written(name, packed))
    assert read(written("a.csv", text)).counts.read == 50_001


def test_the_settings_that_notes_name_undo_their_guesses():
    for content, guessed, told in [
        ("user,items\n7,Tin drum\n", [("7", "Tin"), ("7", "drum")], [("7", "Tin drum")]),
        ("7 1\n8 1 4\n", [("7", "1"), ("8", "1"), ("8", "4")], [("7", "1", None), ("8", "1", 4)]),
        ("user,item,score\n7,a,0.5\n", [("7", "a")], [("7", "a", 0.5)]),
        ("user,item\n7,Барабан\n".encode("cp1251"), [("7", "Áàðàáàí")], [("7", "Барабан")]),
    ]:
        found = read(written("a.txt", content), "truth")
        assert found.rows == guessed
        setting = yaml.safe_load(re.search(r"`(truth: .*?)`", found.said)[1])["truth"]
        assert read(setting | {"path": "a.txt"}, "truth").rows == told


@pytest.mark.parametrize("row", [0, 30, 2999])
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_long_cell_is_treated_the_same_on_any_row(row, quote, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 2**19)
    monkeypatch.setattr("distfair.reading.formats.text.BLOCK_BYTES", 2**18)

    def table(length):
        reviews = (f"{quote}{'so good ' * (length // 8)}{quote}" if at == row else "" for at in range(3000))
        return written("a.csv", "user,item,review\n" + "".join(f"{at},a,{each}\n" for at, each in enumerate(reviews)))

    assert read(table(2**19 - 100)).rows == [(str(at), "a") for at in range(3000)]
    assert re.search("a line longer than the limit.* save it as Parquet", refusal_of(table(2**19 + 100)))
    pl.read_csv("a.csv").write_parquet("a.parquet")
    assert read("a.parquet").rows == [(str(at), "a") for at in range(3000)]


@pytest.mark.parametrize(("width", "is_read"), [(50_000, True), (limits.COLUMNS + 1, False)])
def test_very_many_columns(width, is_read):
    header = ",".join([*(f"c{at}" for at in range(width - 2)), "user", "item"])
    path = written("a.csv", f"{header}\n" + "0," * (width - 2) + "7,a\n")
    if is_read:
        assert read(path).rows == [("7", "a")]
    else:
        assert "limit of 100,000 columns. Give each pair of user and item a row" in refusal_of(path)
        pairs = "".join(f"7,c{at}\n" for at in range(width))
        assert len(read(written("a.csv", f"user,item\n{pairs}")).rows) == width


def test_what_breaks_a_stated_setting_is_refused_until_it_is_mended():
    source = {"path": written("a.csv", GOOD + '8,"b,4\n'), "quotes": "doubled"}
    assert "Close or remove it" in refusal_of(source)
    written("a.csv", GOOD + '8,"b",4\n')
    assert read(source).rows == [*RATED, ("8", "b", 4)]
    source = {"path": written("b.csv", "user,a,b\n7,4,-\n"), "layout": "matrix"}
    assert "'-' is not a number. Leave the cell empty" in refusal_of(source)
    written("b.csv", "user,a,b\n7,4,\n")
    assert read(source).rows == RATED


def test_a_large_document_is_refused_and_its_lines_are_read(monkeypatch):
    monkeypatch.setattr(limits, "JSON_BYTES", 50)
    frame = pl.DataFrame(RATED * 5, ["user", "item", "rating"], orient="row")
    assert "Write one JSON object on each line" in refusal_of(written("a.json", frame.write_json()))
    assert read(written("a.json", frame.write_ndjson())).rows == RATED * 5


def test_an_unknown_attribute_is_refused_with_those_that_there_are():
    assert "no column 'land'. Choose from country" in refusal_of({7: {"country": "FI"}}, "users", others=["land"])
    assert read({7: {"country": "FI"}}, "users", others=["Country"]).frame.rows() == [("7", "FI")]


def test_too_many_attributes_are_refused_until_some_are_chosen():
    users = {"user": [7]} | {f"c{at}": ["x"] for at in range(limits.ATTRIBUTES + 1)}
    assert 'segments: ["c0"]' in refusal_of(users, "users")
    assert read(users, "users", others=["c0"]).frame.rows() == [("7", "x")]


def test_a_path_that_is_not_there_is_refused_until_it_is():
    assert "no such file or folder" in refusal_of("parts/*.csv")
    Path("parts").mkdir()
    assert "holds no files" in refusal_of("parts")
    written("parts/a.csv", GOOD)
    assert read("parts").rows == read("parts/*.csv").rows == RATED
