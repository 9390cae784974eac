"""One run of each kind, on generated data whose names are hostile."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import distfair

HOSTILE = [
    "<script>alert(1)</script>",
    "=HYPERLINK(1)",
    "$\\frac{a}$ | *b*",
    "\x1b[2Jx\x9b\u202e",
    "株式会社",
    '"><img src=x onerror=alert(1)>',
    "Crème",
    "W" * 200,
]
USERS, ITEMS, CANDIDATES, PROVIDERS = 1500, 400, 24, 130
QUIET = {"workers": 0, "track": False}


def shop(seed=0, users=USERS, blur=0.0):
    """Users choose what scores well, but for those in the first region, whom the model knows less."""
    rng = np.random.default_rng(seed)
    appeal = -0.9 * np.log(np.arange(ITEMS) + 3)
    items = np.argsort(-(appeal + rng.gumbel(size=(users, ITEMS))), axis=1)[:, : CANDIDATES + 9]
    liking = 0.4 * appeal[items[:, :CANDIDATES]] + rng.normal(size=(users, CANDIDATES))
    region = np.arange(users) % 3
    chosen = np.argsort(-(liking + rng.normal(size=liking.shape) * np.where(region == 0, 1.5, 0.7)[:, None]))[:, :4]
    ids = pl.Series([f"person{user}" for user in range(users)])

    def rows(columns):
        return pl.DataFrame({"user": ids.gather(np.arange(users).repeat(columns.shape[1])), "item": columns.ravel()})

    owner = (PROVIDERS * (np.arange(ITEMS) / ITEMS) ** 1.6).astype(int)
    names = np.array([*HOSTILE, *(f"brand {at}" for at in range(len(HOSTILE), PROVIDERS))])
    tier = np.where(owner < 10, HOSTILE[0], "small")
    data = {
        "truth": rows(np.take_along_axis(items, chosen, 1)),
        "history": rows(items[:, CANDIDATES:]).filter(rng.random(users * 9) < 0.6),
        "providers": {"path": pl.DataFrame({"item": range(ITEMS), "provider": names[owner], "tier": tier})},
        "users": pl.DataFrame({"user": ids, "@r": np.array(HOSTILE[3:6])[region]}),
    }
    data["providers"]["groups"] = ["tier"]
    scores = rows(items[:, :CANDIDATES]).with_columns(score=(liking + blur * rng.normal(size=liking.shape)).ravel())
    return data, scores


@pytest.fixture(scope="session")
def sweep_job():
    data, scores = shop()
    rerank = [
        "none",
        {"kind": "far", "lambda": [0.5, 2, 20]},
        {"kind": "equity", "lambda": [0.1, 0.3, 1]},
        {"kind": "balance", "lambda": [0.1, 0.3, 1, 3]},
        {"kind": "quota", "floors": {"tier=small": 0.5}},
    ]
    return {
        "name": "</title><img src=x>",
        "data": data,
        "model": {"scores": scores},
        "evaluate": {"rounds": 6, "k": 5, "optimum_users": 2},
        "sweep": {"rerank": rerank},
    }


@pytest.fixture(scope="session")
def sweep(sweep_job, tmp_path_factory):
    return distfair.run(sweep_job, out=tmp_path_factory.mktemp("sweep"), **QUIET)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    blurs = {"production": 1.0, "sharper": 0.0, "worse": 3.0}
    job = {
        "data": shop(users=400)[0],
        "models": {name: {"scores": shop(users=400, blur=blur)[1]} for name, blur in blurs.items()},
        "evaluate": {"rounds": 1, "k": [3, 5], "optimum_users": 0},
        "sweep": {"rerank": ["none", {"kind": "quota", "floors": {"tier=small": 0.5}}]},
    }
    return distfair.run(job, out=tmp_path_factory.mktemp("models"), **QUIET)


@pytest.fixture(scope="session")
def audit(tmp_path_factory):
    data, scores = shop(users=600)
    ranked = scores.with_columns(position=pl.col("score").rank("ordinal", descending=True).over("user"))
    served = ranked.filter(pl.col("position") <= 5).select("user", "item", "position", request="user")
    truth = pl.concat([data["truth"], pl.DataFrame({"user": [""], "item": [1]})])
    return distfair.audit(served, **data | {"truth": truth}, out=tmp_path_factory.mktemp("audit"), track=False)


@pytest.fixture(scope="session")
def nights(tmp_path_factory):
    """Two healthy nights, then one whose scores are blurred."""
    folder, runs = tmp_path_factory.mktemp("nights"), []
    with pytest.MonkeyPatch.context() as patch:
        for night, blur in enumerate([0, 0, 3]):
            patch.setenv("DISTFAIR_DATE", str(date(2027, 3, 1) + timedelta(night)))
            data, scores = shop(night, 300, blur)
            job = {
                "name": "nightly",
                "runs": str(folder),
                "data": data,
                "model": {"scores": scores},
                "evaluate": {"rounds": 1, "k": 5, "optimum_users": 0},
                "sweep": {"rerank": ["none"]},
                "gate": {"rules": [{"metric": "ndcg", "worse_by": 0.05}, {"metric": "provider_gini", "max": 0.99}]},
            }
            runs.append(distfair.run(job, **QUIET))
    return runs
