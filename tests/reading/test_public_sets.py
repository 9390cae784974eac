import hashlib
import http.server
import threading
import zipfile
from functools import partial
from pathlib import Path

import pytest

from distfair.errors import InputError
from distfair.job.source import MOVIELENS
from tests.support.tables import read, tarred, written


def counts(source, providers=None):
    pairs = read(source).frame.unique(["user", "item"])
    owners = [read(providers, "providers").frame["provider"].explode().drop_nulls().n_unique()] if providers else []
    return len(pairs), pairs["user"].n_unique(), pairs["item"].n_unique(), *owners


@pytest.mark.parametrize(
    ("source", "providers", "expected"),
    [
        ("ml-latest-small", "ml-latest-small", (100_836, 610, 9724, 20)),
        ("amazon-beauty/interactions.csv", "amazon-beauty/brands.csv", (198_502, 22_363, 12_101, 2076)),
        ("gowalla/interactions.csv.gz", None, (1_027_370, 29_858, 40_981)),
        ("lastfm-2k/user_artists.dat", None, (92_834, 1892, 17_632)),
        ("layouts/ml-100k", "layouts/ml-100k", (24, 4, 10, 10)),
        ("layouts/ml-1m", "layouts/ml-1m", (24, 4, 10, 8)),
        ("layouts/ml-10M100K", "layouts/ml-10M100K", (24, 4, 10, 8)),
        ("layouts/ml-20m", "layouts/ml-20m", (24, 4, 10, 9)),
        ("layouts/netflix-original", None, (27, 19, 3)),
        ("layouts/netflix-kaggle", None, (36, 8, 8)),
        ("layouts/msd", "layouts/msd", (24, 4, 10, 8)),
        ("layouts/kiva", "layouts/kiva", (24, 4, 10, 5)),
        ("layouts/recbole/toy", "layouts/recbole/toy", (24, 4, 10, 5)),
        ("layouts/amazon-2023/Toy_Category.csv", "layouts/amazon-2023/meta_Toy_Category.jsonl", (24, 4, 10, 5)),
        ("layouts/amazon-2023", "layouts/amazon-2023", (24, 4, 10, 5)),
        ("layouts/amazon-2023/Toy_Category.jsonl", None, (24, 4, 10)),
    ],
)
def test_counts(shared, source, providers, expected):
    assert counts(shared / "data" / source, providers and shared / "data" / providers) == expected


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m"])
def test_movielens_users(shared, name):
    assert read(shared / "data/layouts" / name, "users").frame["gender"][:2].to_list() == ["F", "M"]


def test_the_netflix_archive_as_it_is_downloaded():
    movies = {
        f"training_set/mv_{movie:07}.txt": f"{movie}:\n7,4,2005-01-0{movie}\n8,2,2005-02-01\n" for movie in (1, 2)
    }
    members = {"README": "x", "training_set.tar": tarred("w", **movies), "probe.txt": "1:\n7\n", "rmse.pl": "print 1;"}
    archive = written("prize.tar.gz", tarred(**{f"download/{name}": content for name, content in members.items()}))
    found = read(archive, time=True)
    assert found.rows[::2] == [("7", "1", 4, 1104537600), ("7", "2", 4, 1104624000)]
    assert "left out probe.txt, rmse.pl" in found.said


def test_an_amazon_folder_gives_reviews_and_stores():
    written("set/Toys.jsonl", '{"rating": 4.0, "asin": "B1", "parent_asin": "B0", "user_id": "A"}\n')
    written("set/meta_Toys.jsonl", '{"parent_asin": "B0", "store": "Aero", "details": {"Brand": "Other"}}\n')
    assert read("set").rows == [("A", "B0", 4)]
    assert read("set", "providers").rows == [("B0", ["Aero"])]


def test_netflix_headings_hold_across_blocks(monkeypatch):
    monkeypatch.setattr("distfair.reading.formats.text.BLOCK_BYTES", 20)
    Path("set").mkdir()
    Path("set/combined_data_1.txt").write_text(
        "".join(f"{movie}:\n" + "".join(f"{user},4,2005-01-01\n" for user in range(movie)) for movie in (3, 5))
    )
    Path("set/probe.txt").write_text("3:\n99\n")
    assert counts("set") == (8, 5, 2)


def test_movielens_downloads_once_and_checks_its_checksum(tmp_path, monkeypatch):
    with zipfile.ZipFile("ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::10::5::0\n2::10::3::0\n2::11::4::0\n")
        archive.writestr("ml-1m/movies.dat", "10::Café: Two (1990)::Drama|War\n11::B::Drama\n".encode("latin-1"))
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            monkeypatch.setenv("DISTFAIR_MOVIELENS_URL", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv("DISTFAIR_CACHE", str(tmp_path / "cache"))
            with pytest.raises(InputError, match="wrong checksum"):
                counts("ml-1m")
            with pytest.raises(InputError, match="cannot download"):
                counts("ml-20m")
            monkeypatch.setitem(MOVIELENS, "ml-1m", hashlib.md5(Path("ml-1m.zip").read_bytes()).hexdigest())
            assert counts("ml-1m", "ml-1m") == counts("ml-1m", "ml-1m") == (3, 2, 2, 2)
        finally:
            server.shutdown()
    assert requests == ["/ml-1m.zip", "/ml-20m.zip", "/ml-1m.zip"]
