import json
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distfair.storage.redaction import redact, redact_uri, redact_values, with_encoded_password

FORMS = [
    "postgresql://me:{}@db:5432/mlflow",
    "mysql+pymysql://me@corp.example:{}@db/mlflow?charset=utf8",
    "https://me:{}@tracking.example/path",
    "s3://KEYID:{}@bucket/runs?region=eu-west-1",
    "postgresql://db:5432/mlflow?user=me&password={}&sslmode=require",
    "mssql+pyodbc:///?odbc_connect=DRIVER={{ODBC Driver 18}};SERVER=db;UID=me;PWD={}",
    "https://store.example/file.csv?sv=2024&sig={}",
]
passwords = st.lists(st.text("#?'\"@/ :;&%+\\!", min_size=1, max_size=2), min_size=1, max_size=3).map(
    lambda marks: "hush" + "hush".join(marks) + "hush"
)


@pytest.mark.parametrize("form", FORMS)
@given(password=passwords)
def test_no_part_of_a_password_is_left(form, password):
    uri = form.format(password)
    masked = redact_values({"job": [{"uri": uri}]})["job"][0]["uri"]
    assert "hush" not in masked + redact(f"cannot use {uri} at all", uri)
    assert masked.startswith(form.split("//")[0]) and redact_uri(masked) == masked


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mark", "#?'@/ ")
def test_a_message_loses_the_password_and_keeps_its_remedy(form, mark):
    uri = form.format(f"hush{mark}hush")
    for message in (f"{uri}: cannot be opened. Check it.", f"Cannot use '{uri}' (refused). Check it."):
        assert "hush" not in redact(message) and redact(message).endswith("Check it.")
    assert "hush" not in redact(uri)
    assert json.loads(redact(json.dumps({"uri": uri, "metric": "ndcg@5"})))["metric"] == "ndcg@5"


@pytest.mark.parametrize(
    "text",
    [
        "s3://bucket/runs@2027/key=7/part.parquet",
        "abfs://container@account.dfs.core.windows.net/runs",
        "sqlite:////home/me@corp/runs/mlflow.db",
        "MLflow at http://127.0.0.1:5000 cannot be used: the key ndcg@10 is refused",
        "s3://bucket: has no ndcg@10",
        "http://***@host:5000 cannot be used: ndcg@10",
    ],
)
def test_what_holds_no_secret_is_unchanged(text):
    assert redact(text) == text


@pytest.mark.parametrize("password", ["12?a=hush", "hush@hush?a=hush", "hush;key=hush", "5000/hush", "hush://hush"])
def test_a_password_that_looks_like_the_rest_of_a_uri(password):
    uri = f"postgresql://me:{password}@db/mlflow"
    assert "hush" not in redact_uri(uri) + redact(f"Cannot use {uri} now")


def test_a_plug_ins_options_and_headers_are_masked():
    assert redact_values({"api_key": "hush", "tokenizer": "words", "k": 5}) == {
        "api_key": "***",
        "tokenizer": "words",
        "k": 5,
    }
    assert "hush" not in redact("sent {'Authorization': 'Bearer hush'} with host=db password=hush")


@given(passwords.filter(lambda password: "%" not in password))
def test_a_password_works_as_typed(password):
    parts = urlsplit(with_encoded_password(f"http://me:{password}@127.0.0.1:5000/path"))
    assert (unquote(parts.password), parts.hostname, parts.port) == (password, "127.0.0.1", 5000)
