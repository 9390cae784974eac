"""Each kind of export gives its right figure through `evaluate`, `run` and `rerank` alike."""

import math
import re
from decimal import Decimal

import polars as pl
import pytest

import distfair
from distfair.errors import InputError
from tests.support.tables import saved, workbook, written

SECOND = 1 / math.log2(3)  # the NDCG of one hit, in second place
SCORES = "user,item,score\neva,lamp,0.7\neva,rug,0.4\neva,vase,0.1\nmax,lamp,0.6\nmax,rug,0.5\nmax,vase,0.2\n"
TRUTH = "user,item\neva,rug\nmax,rug\n"
FRAME = pl.read_csv(SCORES.encode())


def scored(lamp, rug, vase, header="score"):
    values = {"lamp": lamp, "rug": rug, "vase": vase}
    rows = (f"{user},{item},{value}\n" for user in ("eva", "max") for item, value in values.items())
    return f"user,item,{header}\n" + "".join(rows)


def parquet(frame):
    return saved(frame.write_parquet)


# The scores or lists, the truth, and NDCG at 2. A dictionary with paths as keys is a folder.
CASES = {
    "truth rated 0": (SCORES, "user,item,rating\neva,lamp,0\neva,rug,3\nmax,lamp,-1\nmax,rug,1\n", SECOND),
    "truth not clicked": (SCORES, "user,item,clicked\neva,lamp,false\neva,rug,true\nmax,rug,true\n", SECOND),
    "a prediction beside a rating": (scored("1,4.4", "2,4.1", "5,0.3", "rating,predicted_rating"), TRUTH, SECOND),
    "saturated probabilities": (scored(0.99999998, 0.99999999, 0.99999997), TRUTH, 1),
    "timestamps": (scored(1790000020, 1790000010, 1790000030), TRUTH, 0),
    "tiny scores": (scored(2e-13, 3e-13, 1e-13), TRUTH, 1),
    "huge scores": (scored(2e38, 1e39, -3e38), TRUTH, 1),
    "ranks alone": (scored(3, 1, 2, "rank"), TRUTH, 1),
    "ranks from 0": (scored(0, 1, 2, "position"), TRUTH, SECOND),
    "a gap in the ranks": (scored(1, 7, 8, "rank"), TRUTH, 0),
    "tied ranks": (scored("1,0.5", "3,0.2", "1,0.5", "rank,score"), TRUTH, 0),
    "ranks that break ties": (scored("2,0.5", "1,0.5", "3,0.5", "rank,score"), TRUTH, 1),
    "a mask": (scored("-inf", 0.2, 0.1), TRUTH, 1),
    "no header": (SCORES.partition("\n")[2], TRUTH.partition("\n")[2], SECOND),
    "a stray quote": (SCORES, 'user\titem\ttext\neva\trug\t"Soft\nmax\trug\tfine\n', SECOND),
    "escaped quotes": (SCORES, 'user,size,item\neva,"60\\"",rug\nmax,"90\\"",rug\n', SECOND),
    "items in a cell": ("customer_id,prediction\neva,lamp rug vase\nmax,vase rug\n", TRUTH, SECOND),
    "items on a line": (SCORES, "eva lamp rug vase\nmax rug\n", (1 + SECOND) / 2),
    "TREC": ("7 Q0 d1 0 0.5 bm25\n7 Q0 d2 0 1.5 bm25\n7 Q0 d3 0 0.1 bm25\n", "7 0 d1 1\n7 0 d2 0\n", SECOND),
    "Spark's recommendations": (
        {"part-0.parquet": parquet(FRAME.group_by("user").agg(recommendations=pl.struct("item", rating="score")))},
        TRUTH,
        SECOND,
    ),
    "partitions": (
        {f"user={user}/a.parquet": parquet(rows.drop("user")) for (user,), rows in FRAME.group_by("user")},
        TRUTH,
        SECOND,
    ),
    "12 and 12.0": (
        {"a.csv": "user,item,score\n1,12,0.5\n1,13,0.9\n", "b.csv": "user,item,score\n2.0,12.0,0.5\n2.0,13.0,0.9\n"},
        {"a.parquet": parquet(pl.DataFrame({"user": [1.0, 2.0], "item": [Decimal("12.00")] * 2}))},
        SECOND,
    ),
    "accents": (SCORES.replace("rug", "tapé"), TRUTH.replace("rug", "tape\u0301"), SECOND),
    "a workbook": (workbook(Sheet=[FRAME.columns, *FRAME.rows()]), TRUTH, SECOND),
    "no hit in the lists": (scored(1, 3, 2, "rank"), TRUTH, 0),
}


def table(name, content):
    if not isinstance(content, dict):
        return written(name, content)
    for path, each in content.items():
        written(f"{name}/{path}", each)
    return name


def mean(result, metric):
    return result.summary.filter(segment="all", metric=metric)["mean"].item()


def run(scores, k, **data):
    job = {
        "data": data,
        "model": {"scores": scores},
        "evaluate": {"k": k, "rounds": 1, "optimum_users": 0},
        "sweep": {"noise": ["none"], "rerank": ["none"]},
    }
    return distfair.run(job, workers=0, track=False)


def three_ways(scores, k, metric="ndcg", **data):
    # Lists that share no item at all with the truth are refused, so these are longer than what is measured.
    lists = distfair.rerank(scores, "none", k=10)
    results = distfair.evaluate(scores, k=k, **data), run(scores, k, **data)
    reranked = distfair.evaluate(lists, k=k, **data)
    return [mean(each, metric) for each in (*results, reranked)]


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_export(name):
    scores, truth, expected = CASES[name]
    assert three_ways(table("scores", scores), 2, truth=table("truth", truth)) == pytest.approx(
        [expected] * 3, abs=1e-6
    )


def test_dictionaries():
    scores = {"eva": {"lamp": 0.7, "rug": 0.4, "vase": 0.1}, "max": {"lamp": 0.1, "rug": 0.5, "vase": 0.2}}
    data = {
        "truth": {"eva": {"rug": 1}, "max": {"rug": 1, "vase": 0}},
        "providers": {"lamp": "A", "rug": "B", "vase": "B"},
    }
    assert three_ways(scores, 2, **data) == pytest.approx([(1 + SECOND) / 2] * 3)
    assert mean(distfair.evaluate(scores, k=2, **data), "apcr") == 0.75


def test_the_output_shows_each_guess_and_each_chosen_column():
    scores = written("scores.csv", scored("1,4.4", "2,4.1", "5,0.3", "rating,predicted_rating"))
    truth = written("truth.csv", 'eva,rug,4,"Soft\nmax,rug,5,\nmax,lamp,0,\n')
    for result in (distfair.evaluate(scores, truth=truth), run(scores, 2, truth=truth)):
        shown = " ".join(str(result).split())
        for words in ("score is 'predicted_rating'", "taken as user, item, rating", "1 rated 0 or less", "stray quote"):
            assert words in shown


def test_lost_zeros_are_noted():
    scores = written("scores.csv", SCORES.replace("rug", "55"))
    shown = str(distfair.evaluate(scores, truth=written("truth.csv", "user,item\neva,0055\nmax,lamp\n")))
    assert "'0055' and '55'" in " ".join(shown.split())


def test_a_mask_changes_no_figure():
    rows = [(user, item, (user * 7 + item * 3) % 11 / 11) for user in range(4) for item in range(8)]
    plain = distfair.evaluate(rows, k=3, items=range(9)).summary
    for mask in (-1e9, -3.4e38, -math.inf):
        masked = distfair.evaluate([*rows, *((user, 8, mask) for user in range(4))], k=3, items=range(9))
        assert masked.summary.equals(plain)


@pytest.mark.parametrize("argument", ["lists", "truth", "history", "providers", "users"])
def test_a_refusal_in_python_names_the_argument_and_its_remedy_works(argument):
    tables = {"lists": FRAME, "truth": FRAME.drop("score")[1:2], "history": FRAME.drop("score")[2:3]}
    tables |= {"providers": FRAME.select("item", provider="item"), "users": FRAME.select("user", plan=pl.lit("free"))}
    expected = distfair.evaluate(**tables).summary
    field = tables[argument].columns[0]
    odd = tables[argument].rename({field: "NAME"})
    with pytest.raises(InputError) as refusal:
        distfair.evaluate(**tables | {argument: odd})
    assert f'`{argument}={{"path": ..., "columns": {{"{field}": "NAME"}}}}`' in str(refusal.value)
    assert not re.search(r"\bjob\b", str(refusal.value))
    mended = distfair.evaluate(**tables | {argument: {"path": odd, "columns": {field: "NAME"}}})
    assert mended.summary.equals(expected)


def test_no_control_character_reaches_the_terminal(cli):
    odd = "\x1b]0;x\x07\x1b[31m\x9b"
    scores = written(f"scores{odd}.csv", SCORES.replace("rug", f"rug{odd}").replace("score", f"{odd}my_score"))
    written("brands.csv", f"item,brand,tier{odd}\nlamp,A{odd},x{odd}\nrug{odd},B,y\nvase,B,y\n")
    written("users.csv", f"user,plan{odd}\neva,a{odd}\nmax,b\n")
    written("job.yaml", "model: {scores: scores*.csv}\nevaluate: {k: 2, rounds: 1, optimum_users: 0}\n")
    settings = ["data.providers=brands.csv", "data.users={path: users.csv, min_size: 1}", "sweep.rerank=[none]"]
    options = [each for setting in settings for each in ("--set", setting)]
    commands = [
        ("run", "job.yaml", *options, "--workers", "0", "--no-track", "--out", "out"),
        ("recommend", "job.yaml", "--cell", "none", "--out", "lists.csv"),
        ("init", scores),
        ("run", written(f"bad{odd}.csv", f"user,item,rating{odd}\n7,a,{odd}\n")),
    ]
    for command, code in zip(commands, (0, 0, 0, 2), strict=True):
        result = cli(*command)
        assert result.returncode == code, result.stderr
        assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", result.stdout + result.stderr), command
