"""What distfair relies on in each kind of part."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
import torch

from distfair import components
from distfair.cells import BASELINE, Cell
from distfair.components import Family
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Plan, Shard
from distfair.engine.plugins import load_current
from distfair.engine.sources import CandidateSource, GivenScores
from distfair.engine.sweep import check_picks
from distfair.errors import InputError
from distfair.testing.examples import example, example_autoencoder

K, ROUNDS, CANDIDATES = 4, 6, 12
# Matrix products may round another way in a batch of another size.
TOLERANCE = 1e-5


def check_metric(metric: Any, **options: Any) -> None:
    """Check a metric: its shape, its declarations, and that a value depends on its own user and cell alone.

    Args:
        metric: A module, an object, or `"package.module"`.
        options: What its `configure` takes, if it has one.

    Example:
        >>> check_metric("recall")
    """
    with _as_assertion():
        part = _loaded("metrics", metric, options)
        names = ("own", f"own@{K - 1}") if components.declared(part, "CUTOFFS") else ("own",)
        plan = _plan([Cell("gumbel", 1.0), Cell(reranker="far", strength=1.0)], names, {("metrics", "own"): part})
        values = _check_evaluation(plan, GivenScores())
        _require(not np.isnan(values).all(), "it is undefined for every user")
        _require(_close(_measure(plan.with_cells([]), GivenScores()), values[..., :1]), "other cells change its values")


def check_reranker(reranker: Any, strengths: Sequence[float] = (0.5, 2), **options: Any) -> None:
    """Check a re-ranker: real and distinct picks, a true `REMEMBERS`, and lists that depend on their own user alone.

    Args:
        reranker: A module, an object, or `"package.module"`. One that must be fitted is checked in its fitted form.
        strengths: The values of lambda to try.
        options: What its `configure` takes, if it has one.

    Example:
        >>> check_reranker("far", strengths=[0.1, 10])
    """
    with _as_assertion():
        part = _loaded("rerankers", reranker, options)
        _require(not components.declared(part, "PRICED"), "it must be fitted first")
        cells = [Cell(*noise, "own", each) for noise in [("none", None), ("gumbel", 1.0)] for each in strengths]
        plan = _plan(cells, ("ndcg_quality", "unfairness", "apcr"), {("rerankers", "own"): part})
        for strength in strengths if hasattr(part, "lists") else ():
            _check_lists(part, plan, strength)
        for source in (GivenScores(), example_autoencoder()):
            _check_evaluation(plan, source)


def check_noise(noise: Any, **options: Any) -> None:
    """Check a noise: finite values in the draws' shape, which depend on the draws alone.

    Args:
        noise: A module, an object, or `"package.module"`.
        options: What its `configure` takes, if it has one.

    Example:
        >>> check_noise("gumbel")
    """
    with _as_assertion():
        part = _loaded("noise", noise, options)
        draws = torch.linspace(2**-24, 1 - 2**-24, 2 * 3 * 50).view(2, 3, 50)  # The extremes that can be drawn.
        epsilon = part.epsilon(draws.clone())
        _require(epsilon.shape == draws.shape and epsilon.dtype == draws.dtype, "epsilon() changes the shape or type")
        _require(bool(epsilon.isfinite().all()), "epsilon() is not finite near 0 or 1")
        _require(torch.equal(part.epsilon(draws.clone()), epsilon), "epsilon() draws random numbers of its own")
        plan = _plan([Cell("own", 0.0), Cell("own", 1.0)], ("ndcg_quality",), {("noise", "own"): part})
        _check_evaluation(plan, example_autoencoder() if part.LATENT else GivenScores())


def check_source(source: CandidateSource, items: int, shard: Shard | None = None) -> None:
    """Check a source of candidates: they are its best unseen items, in column order, whoever else is in the batch.

    Args:
        source: What yields candidates, such as a model's `source`.
        items: The size of its catalogue.
        shard: Users to try it on, if it needs their ids or vectors. If omitted, some are made up.

    Example:
        >>> check_source(GivenScores(), items=30)
    """
    shard, wanted = example(items)[1] if shard is None else shard, min(CANDIDATES, items)
    scorer = cloudpickle.loads(cloudpickle.dumps(source)).on(torch.device("cpu"))
    scores, best = scorer.scores(shard).numpy(), scorer.candidates(shard, wanted)
    _require(
        scores.shape == (len(shard), items) and scores.dtype == np.float32, "scores() is not float32 [users, items]"
    )
    _require(bool((scores < np.inf).all()), "scores() holds NaN or +inf")
    _require(
        bool((scores[shard.history.row_of_entry, shard.history.columns] == -np.inf).all()), "it scores the history"
    )
    _require(best.items.shape == best.scores.shape == (len(shard), wanted), "candidates are not [users, wanted]")
    for user, (row, count) in enumerate(zip(scores, best.count.tolist(), strict=True)):
        chosen, own = best.items[user, :count].numpy(), best.scores[user].numpy()
        _require(count == min(wanted, (row > -np.inf).sum()), f"user {user} has the wrong number of candidates")
        _require(bool((np.diff(chosen) > 0).all()), "candidates are not in ascending order of their columns")
        _require(bool((own[count:] == -np.inf).all()), "padding does not score −inf")
        _require(_close(own[:count], row[chosen]), "candidates() and scores() give an item different scores")
        _require(_close(np.sort(own)[::-1], np.sort(row)[::-1][:wanted]), "candidates are not the best items")
        _require(_close(scorer.scores(shard[user : user + 1])[0].numpy(), row), "other users change a user's scores")
    if source.traits.latent:
        decoder = best.decoder()
        decoded = decoder.scores(decoder.project(torch.ones(len(shard), 1, decoder.width)), 0.0)
        _require(_close(decoded[:, 0].numpy(), best.scores.numpy()), "decoding at scale 0 changes the scores")


def _loaded(family: Family, kind: Any, options: dict[str, Any]) -> Any:
    part = load_current(family, kind, options)
    try:
        return cloudpickle.loads(cloudpickle.dumps(part))
    except Exception as error:
        raise AssertionError(f"it cannot be sent to a worker: {error}") from error


def _plan(cells: list[Cell], metrics: tuple[str, ...], parts: dict[tuple[Family, str], Any]) -> Plan:
    return Plan((BASELINE, *cells), metrics, K, ROUNDS, CANDIDATES, 0.85, "minmax", parts=parts)


def _measure(plan: Plan, source: CandidateSource, users: slice = slice(None)) -> np.ndarray:
    catalogue, shard = example()
    return Evaluator(plan, source, catalogue).measure(shard[users]).values


def _check_evaluation(plan: Plan, source: CandidateSource) -> np.ndarray:
    values = _measure(plan, source)
    _require(np.array_equal(_measure(plan, source), values, equal_nan=True), "a second run gives other results")
    apart = [_measure(plan, source, users) for users in (slice(0, 1), slice(1, 6), slice(6, None))]
    _require(_close(np.concatenate(apart, 1), values), "other users of the batch change a user's results")
    # It must leave what it is given as it was, since other cells and metrics read that too.
    usual = ("ndcg", "unfairness", "ee_loss")
    after = _measure(replace(plan, metrics=(*plan.metrics, *usual)), source)[len(plan.metrics) :, :, :1]
    _require(_close(after, _measure(plan.with_cells([], metrics=usual), source)), "it overwrites its arguments")
    return values


def _check_lists(part: Any, plan: Plan, strength: float) -> None:
    catalogue, shard = example()
    for batch in Evaluator(plan, GivenScores(), catalogue).batches(shard):
        users, [rounds] = batch.users, batch.rounds("gumbel", 0.0)  # Equal rounds.
        given = rounds.scores, rounds.order, rounds.probability, rounds.gain, users.scores, users.relevance
        before = [each.clone() for each in given]
        picks = part.lists(users, rounds, strength, torch.zeros_like(users.scores, dtype=torch.float64))
        check_picks("the re-ranker", picks, users, rounds)
        _require(all(map(torch.equal, given, before)), "it overwrites its arguments")
        picks = picks[..., :K].where(torch.arange(K) < users.length[:, None, None], -1)
        varies = bool((picks != picks[:, :1]).any())
        _require(not varies or components.declared(part, "REMEMBERS"), "equal rounds differ; set REMEMBERS = True")


def _close(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.allclose(one, other, TOLERANCE, TOLERANCE, equal_nan=True))


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)


@contextmanager
def _as_assertion() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise AssertionError(str(error)) from None
