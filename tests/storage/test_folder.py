import pickle
from pathlib import Path

import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs

from distfair.storage import atomic, digests
from distfair.storage.folder import Folder, output


@pytest.fixture(scope="module")
def s3():
    """The address of an object store on loopback, and the headers of each request that it has had."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    requests, application = [], server._server.app
    server._server.app = lambda request, respond: requests.append(request) or application(request, respond)
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "DEFAULT_REGION": "us-east-1"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("storage")
        yield requests
    server.stop()


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    if request.param == "disk":
        return Folder("a folder")
    request.getfixturevalue("s3")
    return Folder(f"s3://storage/{tmp_path.name} folder")


def test_ranges_sizes_digests_and_removal(folder, monkeypatch):
    monkeypatch.setattr(digests, "READ_BYTES", 4)
    with folder.output("deep/file") as stream:
        stream.write(b"0123")
        stream.write(b"456789")
    with (folder / "deep").open("file") as file:
        assert file.read_at(3, 4) == b"456"
    assert folder.info("deep/file").size == 10 and abs(folder.info("deep/file").age) < 600
    assert digests.file_digest(folder, "deep/file") == digests.digest(b"0123456789")
    assert folder.info("deep") is folder.info("absent") is None
    folder.write("kept", b"")
    for _ in range(2):
        (folder / "deep").remove_tree()
        folder.remove("absent")
    assert folder.names() == ["kept"]


def test_a_writer_that_fails_midway_leaves_the_old_file(folder):
    folder.write("file", b"old")
    for name in ("file", "new"):
        with pytest.raises(KeyboardInterrupt), folder.output(name) as stream:
            stream.write(b"half")
            raise KeyboardInterrupt
    assert (folder.names(), folder.read("file")) == (["file"], b"old")


def test_a_pickled_folder_is_the_same_from_another_working_folder(folder, monkeypatch):
    folder.write("file", b"content")
    sent = pickle.dumps(folder)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert pickle.loads(sent).read("file") == b"content"


def test_a_large_object_goes_up_in_parts_and_is_never_copied(s3, monkeypatch):
    monkeypatch.setattr(atomic, "UPLOAD_BYTES", 2**22)
    s3.clear()
    with output("s3://storage/large") as stream:
        for _ in range(11):
            stream.write(bytes(2**20))
    assert not [request for request in s3 if "HTTP_X_AMZ_COPY_SOURCE" in request]
    parts = [request for request in s3 if "partNumber" in request["QUERY_STRING"]]
    # S3 takes 10,000 parts, so their size sets the largest file.
    sizes = [int(part.get("HTTP_X_AMZ_DECODED_CONTENT_LENGTH") or part["CONTENT_LENGTH"]) for part in parts]
    assert len(sizes) == 2 and max(sizes) >= 10 * 2**20
    assert Folder("s3://storage").info("large").size == 11 * 2**20
