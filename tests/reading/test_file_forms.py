"""A file as people save it reads as the clean one does."""

import gzip
import json
import lzma

import polars as pl
import pyarrow.orc
import pytest

from tests.support.tables import read, saved, tarred, workbook, written, zipped

ROWS = [
    (user, item, 0.5 + (len(user) + len(item)) % 5)
    for user in ("007", "7", "NA", "Zoë", "12345678901234567890")
    for item in ("1", "01", "café", "null")
]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating"], orient="row")


def text(separator=",", header=("user", "item", "rating"), end="\n", cell=str):
    return "".join(separator.join(map(cell, row)) + end for row in [*([header] if header else []), *ROWS])


def parquet(frame):
    return saved(frame.write_parquet)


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
    "joined.csv": FRAME[:9].write_csv() + FRAME[9:].write_csv(),
    "hive.txt": text("\x01", header=None),
    "qualified.tsv": text("\t", ("t.user_id", "t.item_id", "t.rating")),
    "aligned.txt": text(" ", cell=lambda value: f"{value:>24}"),
    "commented.txt": "# Made by hand\n# " + text(" ") + "# The end of the list\n",
    "psql.txt": text(" | ").replace("\n", "\n-----+-----+-----\n", 1) + "(20 rows)\n",
    "apostrophes.csv": text(cell=lambda value: f"'{value}'"),
    "quoted and padded.csv": text(cell=lambda value: f' "{value}" '),
    "index.csv": FRAME.to_pandas().to_csv(),
    "row names.txt": '"user" "item" "rating"\n'
    + "".join(f'"{at}" "{u}" "{i}" {r}\n' for at, (u, i, r) in enumerate(ROWS)),
    "decomposed.csv": text().replace("é", "e\u0301"),
    "utf-16.txt.gz": gzip.compress(text("\t").encode("utf-16")),
    "packed.csv.xz": lzma.compress(text().encode()),
    "archive.tar.gz": tarred(**{"./set/ratings.csv": text(), "./set/README": "x"}),
    "nested.tar": tarred("w", **{"inner.zip": zipped(**{"a.csv.gz": gzip.compress(text().encode())})}),
    "records.json": FRAME.write_json(),
    "indented.json": json.dumps({"data": FRAME.to_dicts()}, indent=2),
    "pandas columns.json": FRAME.to_pandas().to_json(),
    "pandas split.json": FRAME.to_pandas().to_json(orient="split"),
    "nested.json": json.dumps({user: {i: r for u, i, r in ROWS if u == user} for user, _, _ in ROWS}),
    "objects.jsonl": "".join(
        json.dumps({"user": {"id": u}, "item": {"id": i}, "rating": r}) + "\n" for u, i, r in ROWS
    ),
    "table.feather": saved(FRAME.write_ipc),
    "table.orc": saved(lambda buffer: pyarrow.orc.write_table(FRAME.to_arrow(), buffer)),
    "parquet.zip": zipped(**{"a.parquet": parquet(FRAME)}),
    "book.xlsx": workbook(About=[["Made today"]], Data=[["Ratings"], [], FRAME.columns, *ROWS]),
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
    assert read(written(name, FORMS[name])).rows == ROWS


def test_columns_by_name_or_position():
    named = written("a.csv", text(header=("kunde", "ware", "note")))
    assert read(named, shared_columns={"user": "Kunde", "item": "ware", "rating": "note"}).rows == ROWS
    swapped = written("b.csv", FRAME.select("rating", "item", "user").write_csv(include_header=False))
    assert read({"path": swapped, "columns": {"user": 3, "item": 2, "rating": 1}}).rows == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_that_starts_plain_may_go_on_in_either_encoding(encoding):
    lines = "user,item\n" + ("u" * 1000 + ",i\n") * 300 + "Zoë,i\n"
    found = read(written("long.csv", lines.encode(encoding)))
    assert found.rows[-1] == ("Zoë", "i")
    assert ("Windows-1252" in found.said) == (encoding == "cp1252")


@pytest.mark.parametrize("shift", range(3))
def test_a_character_may_straddle_the_end_of_the_head(shift):
    found = read(written("a.csv", "user,item\n" + "u" * shift + "u," + "語" * 50_000 + "\n"))
    assert found.rows[0][1] == "語" * 50_000


@pytest.mark.parametrize("header", [("user", "item", "rating"), None])
@pytest.mark.parametrize("mark", ["::", "|", ";", " "])
def test_ids_may_hold_other_delimiters(header, mark):
    rows = [(f"eu{mark}shop{mark}u{at // 2}", f"urn{mark}i{at}", float(at)) for at in range(6)]
    lines = "".join(",".join(map(str, row)) + "\n" for row in [*([header] if header else []), *rows])
    assert read(written("a.csv", lines)).rows == rows


@pytest.mark.parametrize(
    ("content", "role", "expected", "said"),
    [
        ("7 1 2 3\n8 4\n9\n", "truth", [("7", "1"), ("7", "2"), ("7", "3"), ("8", "4")], "a user and their items"),
        ("7,b,a\n8,c,,\n", "lists", [("7", "b", 1), ("7", "a", 2), ("8", "c", 1)], "best first"),
        ("customer_id,prediction\n7,b a\n8,c\n", "lists", [("7", "b", 1), ("7", "a", 2), ("8", "c", 1)], "split into"),
        ("7\t3,1,2\n8\t5\n", "truth", [("7", "3"), ("7", "1"), ("7", "2"), ("8", "5")], "split into"),
        (
            "user,items,scores\n7,\"['a b', 'c']\",[0.5 0.25]\n8,[],[]\n",
            "scores",
            [("7", "a b", 0.5), ("7", "c", 0.25)],
            "1 with no item",
        ),
        ('{"user": 7, "recs": [3, 1]}\n{"user": 8, "recs": []}', "lists", [("7", "3", 1), ("7", "1", 2)], "'recs'"),
        (
            '{"user": 7, "top": {"a": 0.5}}\n{"user": 8, "top": {"b": 1}}',
            "scores",
            [("7", "a", 0.5), ("8", "b", 1)],
            "",
        ),
        ('{"user": 7, "item": 1, "score": -Infinity}\n' * 2, "scores", [("7", "1", float("-inf"))] * 2, ""),
        ("user,item\n7,Tin drum 2\n8,Red sled\n", "truth", [("7", "Tin drum 2"), ("8", "Red sled")], "all kept"),
        (
            "q1 Q0 a 1 2.5 mine\nq1\tQ0\tb\t2\t2.5\tmine\n",
            "lists",
            [("q1", "a", 2.5, 1), ("q1", "b", 2.5, 2)],
            "TREC run",
        ),
        (
            "q1 Q0 a 0 1.5 mine\nq1 Q0 b 0 2.5 mine\n",
            "lists",
            [("q1", "a", 1.5), ("q1", "b", 2.5)],
            "ranks were ignored",
        ),
        ("q1 0 a 2\nq1 0 b 0\nq2 0 c -1\n", "truth", [("q1", "a", 2)], "TREC judgements"),
        ("7,a,1\n7,b,2\n8,a,1\n", "lists", [("7", "a", 1), ("7", "b", 2), ("8", "a", 1)], "user, item, rank"),
        ("7,a,1700000000\n7,b,1700000001\n", "truth", [("7", "a"), ("7", "b")], "user, item, time"),
        ("user,item,rating,est\n7,a,5,1.5\n", "scores", [("7", "a", 1.5)], "score is 'est'"),
        ("user,item,true_score,model_score\n7,a,5,1.5\n", "scores", [("7", "a", 1.5)], "score is 'model_score'"),
        ("user,item,rating,rank\n7,a,1,1\n7,b,5,2\n", "lists", [("7", "a", 1), ("7", "b", 2)], "true ratings"),
        ("user,item,predicted_rank\n7,a,1\n", "scores", [("7", "a", 1)], "rank is 'predicted_rank'"),
        ("user,items\n7,Tin drum\n7,Kite\n", "truth", [("7", "Tin drum"), ("7", "Kite")], "all kept"),
        ("user,item\n7,{AB-12}\nNULL,{CD-34}\n", "truth", [("7", "{AB-12}")], "1 with no user"),
        ("user,item,score,pos\n7,a,0.5,0\n", "scores", [("7", "a", 0.5)], "all kept"),
        ("user,item,clicked\n7,a,TRUE\n7,b,false\n7,c,\n", "history", [("7", "a")], "2 whose clicked is 0 or false"),
        ("user,item,label\n7,a,Motown\n", "history", [("7", "a")], "'label' holds no labels"),
        ("user,item,rating\n7,a,0\n7,b,-1\n7,c,\n", "truth", [("7", "c", None)], "2 rated 0 or less"),
        ("user,item,rating\n7,a,0\n", "history", [("7", "a", 0)], "all kept"),
        ("query-id\tcorpus-id\tscore\n7\ta\t0\n7\tb\t2\n", "truth", [("7", "b", 2)], "rating is 'score'"),
        ("user,item\n\\N,a\n7,\\N\n7,a\n", "truth", [("7", "a")], "1 with no user, 1 with no item"),
        ("item,brand\na,\\N\nb,12.0\nc,12\n", "providers", [("a", []), ("b", ["12"]), ("c", ["12"])], ""),
        ("item,brand\na,\"['A, B', 'C']\"\n", "providers", [("a", ["A, B", "C"])], "as a list"),
        ("user,item\n1e+05,12.0\n1.2345678E7,1e10\n", "truth", [("100000", "12"), ("12345678", "1e10")], ""),
        ("user,item,position,list_id,click\n7,a,0,x,\n", "served", [("7", "a", "x", 0, 0)], "request is 'list_id'"),
        ("user,item,pos,ts\n7,a,1,1970-01-02\n", "served", [("7", "a", 1, 86_400)], "time is 'ts'"),
    ],
)
def test_what_a_file_holds_and_what_is_said_of_it(content, role, expected, said):
    found = read(written("a.txt", content), role)
    assert found.rows == expected
    assert said in found.said


def test_a_rank_that_is_named_as_the_score_stays_a_rank():
    found = read(written("a.csv", "user,item,rank\n7,a,1\n"), "scores", shared_columns={"score": "rank"})
    assert found.table.columns == {"user": "user", "item": "item", "rank": "rank"}
