"""Property tests: the fast path against the literal definitions."""

import json
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from distfair.engine.autoencoder import _activate
from distfair.engine.counters import RankCounter
from distfair.engine.draws import uniforms
from distfair.engine.evaluator import Evaluator, ListRows
from distfair.engine.inputs import GivenLists
from distfair.engine.noisy_rounds import draw_rounds
from distfair.engine.rounds import Rounds
from distfair.engine.sources import GivenScores
from distfair.engine.tally import Tally
from distfair.engine.users import QUANTUM
from distfair.metrics import paper_ndcg, paper_unfairness
from distfair.noise import gaussian
from tests.support import definitions
from tests.support.worlds import METRICS, autoencoder, every_metric, plan_of, rows_of, world

worlds = st.builds(
    world,
    seed=st.integers(0, 10**6),
    items=st.sampled_from([14, 40]),
    providers=st.sampled_from([0, 1, 3, 9, 150]),
    most_owners=st.sampled_from([1, 1, 2, 5]),
    weighted=st.booleans(),
    ties=st.booleans(),
)
lambdas = st.lists(st.sampled_from([0, *np.geomspace(0.003, 300, 40)]), min_size=1, max_size=14, unique=True)
relevances, gains = st.sampled_from(["softmax", "minmax"]), st.sampled_from(["binary", "rating", "exponential"])


def rounds_of(batch, cell, user):
    """One user's noisy scores and probabilities, by candidate."""
    blocks = list(draw_rounds(batch.users, cell.noise, [cell.scale]))
    count = int(batch.users.count[user])
    parts = [(rounds.scores, rounds.by_candidate(rounds.probability)) for rounds in blocks]
    return [torch.cat(part, 1)[user, :, :count].double().cpu().numpy() for part in zip(*parts, strict=True)]


def literal_lists(case, user, cell, candidates, scores, probabilities, k):
    providers, weights = case.catalogue.owners.width, case.catalogue.weights
    strength = (cell.strength or 0) * (case.shard.tau[user] if cell.reranker == "pfar" else 1)
    strength = strength / max(providers, 1) if weights is None else strength
    owners = [case.owners[item] for item in candidates]
    return [
        definitions.far_list(s, p, owners, weights, strength, k) for s, p in zip(scores, probabilities, strict=True)
    ]


def lists_of(evaluator, shard, cell):
    """For each user and round, the items in place."""
    lists = [[[None] * evaluator.plan.k for _ in range(evaluator.plan.rounds)] for _ in range(len(shard))]
    for rows in evaluator.lists(shard, cell):
        for user, turn, rank, item, _ in zip(*rows, strict=True):
            lists[user][turn][rank] = int(item)
    return lists


def assert_metrics(plan, values, expected, where):
    wanted = [expected.get(name, np.nan) for name in plan.metrics]
    wrong = ~np.isclose(values, wanted, atol=3e-6, rtol=3e-6, equal_nan=True)
    assert not wrong.any(), (where, [(plan.metrics[at], values[at], wanted[at]) for at in np.flatnonzero(wrong)])


def assert_exposure(exposure, lists_by_cell, items, patience, rounds):
    expected, summed = np.zeros((2, items, 2, len(lists_by_cell)))
    for cell, lists in enumerate(lists_by_cell):
        for listed in lists:
            for item, attention in definitions.attention_in(listed, patience).items():
                expected[item, :, cell] += 1, attention / rounds
    summed[exposure.items] = exposure.sums
    np.testing.assert_array_equal(summed[:, 0], expected[:, 0])
    np.testing.assert_allclose(summed[:, 1] * QUANTUM, expected[:, 1], atol=2e-6)


@settings(max_examples=50)
@given(worlds, lambdas, st.integers(1, 14), relevances, st.sampled_from([0.5, 1]), gains, st.booleans())
def test_lists_metrics_and_exposure(device, case, lambdas, k, relevance, patience, gain, every):
    rerankers = [(kind, value) for kind in ("far", "pfar") for value in lambdas[: 3 if every else None]]
    options = {"k": k, "rounds": 3, "candidates": 14, "relevance": relevance, "patience": patience, "gain": gain}
    plan = plan_of([("gumbel", 1)], rerankers, metrics=every_metric((k + 1) // 2) if every else METRICS, **options)
    evaluator = Evaluator(plan, GivenScores(), case.catalogue, device)
    values, exposure = evaluator.measure(case.shard)
    [batch], by_cell = evaluator.batches(case.shard), [[] for _ in plan.cells]

    for user, given_scores in enumerate(case.scores):
        dense = [given_scores.get(item, -np.inf) for item in range(len(case.catalogue))]
        candidates = definitions.best_unseen(dense, case.histories[user], plan.candidates)
        assert batch.users.items[user, : batch.users.count[user]].tolist() == candidates
        assert case.shard.tau[user] == pytest.approx(definitions.tau(case.histories[user], case.owners))
        noiseless = np.array([dense[item] for item in candidates])
        drawn = {cell.noise: rounds_of(batch, cell, user) for cell in plan.cells if cell.reranker == "none"}
        for scores, probabilities in drawn.values():
            assert np.allclose(probabilities, [definitions.probability(row, relevance) for row in scores], atol=1e-6)

        for index, cell in enumerate(plan.cells):
            picks = literal_lists(case, user, cell, candidates, *drawn[cell.noise], k)
            by_cell[index] += (lists := [[candidates[at] for at in chosen] for chosen in picks])
            scores = dict(zip(candidates, noiseless, strict=True))
            expected = case.literal_metrics(user, lists, by_cell[0][-1], scores, plan)
            if cell.reranker == "none":
                expected |= definitions.paper_metrics(drawn[cell.noise][0], noiseless)
            assert_metrics(plan, values[:, user, index], expected, cell)
    assert_exposure(exposure, by_cell, len(case.catalogue), patience, plan.rounds)


class Reaching:
    """Lists the three worst items of the catalogue first, in an order that changes with the noise."""

    def reach(self, users, scores):
        beyond = scores.scatter(1, users.items.long(), -torch.inf).nan_to_num(neginf=torch.inf)
        worst, items = beyond.topk(3, largest=False)
        return items.masked_fill(worst == torch.inf, -1).flip(1)

    def lists(self, users, rounds, strength, received):
        reached = torch.arange(users.items.shape[1], device=users.device) >= users.usual.items.shape[1]
        return (rounds.scores + 1000 * strength * reached).argsort(dim=2, descending=True, stable=True)


@settings(max_examples=25)
@given(worlds, st.integers(1, 8), gains, st.sampled_from(["scores", "ranks", "model"]))
def test_every_policy_is_measured_on_the_lists_that_it_hands_over(device, case, k, gain, kind):
    """With ranks that skip places, and with a re-ranker that reaches beyond the candidates."""
    shard, source, items = case.shard, GivenScores(), len(case.catalogue)
    if kind == "ranks":
        random = np.random.default_rng(k)
        ranks = [random.permutation(np.cumsum(random.choice([1, 1, 1, 3], len(row)))) for row in case.scores]
        scores = [dict(zip(row, -own, strict=True)) for row, own in zip(case.scores, ranks, strict=True)]
        shard = replace(shard, scores=rows_of(scores, items), ranked=True)
    elif kind == "model":
        source = autoencoder(np.random.default_rng(0), items)
    metrics = tuple(name for name in every_metric((k + 1) // 2) if not name.startswith("paper"))
    rerankers, parts = [("far", 0.3), ("equity", 0.5), ("reaching", 1)], {("rerankers", "reaching"): Reaching()}
    noises = [("gaussian" if kind == "model" else "gumbel", 1)]
    plan = plan_of(noises, rerankers, metrics=metrics, k=k, rounds=3, candidates=8, gain=gain, parts=parts)
    evaluator = Evaluator(plan, source, case.catalogue, device)
    values, exposure = evaluator.measure(shard)
    lists = [lists_of(evaluator, shard, cell) for cell in plan.cells]

    for user, dense in enumerate(evaluator.scorer.scores(shard).tolist()):
        scores = {item: dense[item] for item in definitions.best_unseen(dense, case.histories[user], 8)}
        if kind == "ranks":
            at_rank = {-score: item for item, score in scores.items()}
            assert lists[0][user][0] == [at_rank.get(rank) for rank in range(1, k + 1)]
        elif kind == "model" and sum(score > -np.inf for score in dense) > 8:
            assert lists[3][user][0][0] not in scores
        for index, cell in enumerate(plan.cells):
            assert len({tuple(definitions.filled(each)) for each in [lists[0][user][0], *lists[index][user]]}) == 1
            expected = case.literal_metrics(user, lists[index][user], lists[0][user][0], scores, plan)
            assert_metrics(plan, values[:, user, index], expected, cell)
    assert_exposure(exposure, [list(chain(*each)) for each in lists], items, plan.patience, plan.rounds)


@given(worlds, st.sampled_from([1, 4, 20]), gains, st.integers(0, 99))
def test_given_lists_of_any_number_and_length(device, case, k, gain, seed):
    random, served = np.random.default_rng(seed), []
    for scores in case.scores:
        pool = [*scores, None, None]
        served.append([list(random.permutation(pool)[: random.integers(25)]) for _ in range(random.integers(4))])
    lists = [definitions.filled(listed) for own in served for listed in own]
    entries = np.array([entry for listed in lists for entry in listed.items()], np.int32).reshape(-1, 2)
    starts, entry_starts = (np.cumsum([0, *map(len, rows)]) for rows in (served, lists))
    shard = replace(case.shard, lists=GivenLists(starts, entry_starts, entries[:, 1], entries[:, 0]))
    metrics = tuple(name for name in every_metric((k + 1) // 2) if not name.startswith("paper"))
    plan = plan_of(metrics=metrics, k=k, rounds=1, candidates=len(case.catalogue), gain=gain, given_lists=True)
    values, exposure = Evaluator(plan, GivenScores(), case.catalogue, device).measure(shard)

    served = [[listed[:k] for listed in own] for own in served]
    for user, scores in enumerate(case.scores):
        unchanged = sorted(scores, key=lambda item: -scores[item])[:k]
        assert_metrics(
            plan, values[:, user, 0], case.literal_metrics(user, served[user], unchanged, scores, plan), user
        )
    assert_exposure(exposure, [[listed for own in served for listed in own]], len(case.catalogue), plan.patience, 1)


@given(
    st.builds(world, st.integers(0, 10**6), items=st.sampled_from([14, 400]), ties=st.booleans()),
    st.sampled_from([0.05, 0.4, 3]),
    st.integers(1, 14),
    st.sampled_from(["softmax", "minmax"]),
    st.sampled_from([[], [("gumbel", 0.5)]]),
)
def test_equity(device, case, strength, k, relevance, noises):
    plan = plan_of(noises, [("equity", strength)], k=k, rounds=8, candidates=len(case.catalogue), relevance=relevance)
    evaluator, cell = Evaluator(plan, GivenScores(), case.catalogue, device), plan.cells[-1]
    lists = ListRows(*map(np.concatenate, zip(*evaluator.lists(case.shard, cell), strict=True)))
    for user, scores in enumerate(case.scores):
        [batch] = evaluator.batches(case.shard[user : user + 1])
        items, rounds = np.array(sorted(scores), int), rounds_of(batch, cell, 0)[0]
        noiseless = np.array([scores[item] for item in items])
        expected = definitions.equity_lists(rounds, noiseless, strength, k, plan.patience, relevance)
        assert lists.item[lists.user == user].tolist() == items[np.array(expected, int)].ravel().tolist()


@given(worlds, st.sampled_from(["far", "pfar"]), st.floats(0, 20), st.integers(1, 12))
def test_lists_that_are_handed_over(device, case, kind, strength, k):
    plan = plan_of([("gumbel", 0.5)], [(kind, strength)], k=k)
    evaluator = Evaluator(plan, GivenScores(), case.catalogue, device)
    [lists], [batch] = evaluator.lists(case.shard, plan.cells[-1]), evaluator.batches(case.shard)
    for user in range(len(case.shard)):
        candidates = batch.users.items[user, : batch.users.count[user]].tolist()
        expected = literal_lists(case, user, plan.cells[-1], candidates, *rounds_of(batch, plan.cells[-1], user), k)
        assert lists.item[lists.user == user].tolist() == [candidates[at] for chosen in expected for at in chosen]


@pytest.mark.parametrize("candidates", [8, 60], ids=["gathered", "whole catalogue"])
@pytest.mark.parametrize("depth", [(), (16,), (12, 20)], ids=["linear", "usual", "deep"])
def test_decoding_the_candidates_alone(device, depth, candidates):
    case, model = world(1, users=6, items=60), autoencoder(np.random.default_rng(0), 60, depth, depth)
    plan = plan_of([("gaussian", 0.5), ("gaussian", 2), ("uniform", 1)], candidates=candidates)
    [batch] = Evaluator(plan, model, case.catalogue, device).batches(case.shard)
    places = torch.arange(6, device=device).expand(6, -1)
    for user, history in enumerate(case.histories):
        chosen = definitions.best_unseen(definitions.autoencoder(model, history, 0, 0), history, candidates)
        assert batch.users.items[user, : len(chosen)].tolist() == chosen
        for cell in plan.cells:
            epsilon = uniforms(batch.users.keys, cell.noise, range(plan.rounds), places)
            epsilon = (gaussian.epsilon(epsilon) if cell.noise == "gaussian" else epsilon)[user].cpu().numpy()
            expected = definitions.autoencoder(model, history, epsilon, cell.scale or 0)[:, chosen]
            np.testing.assert_allclose(rounds_of(batch, cell, user)[0], expected, atol=5e-5, rtol=1e-5)


def test_tanh_is_as_exact_as_float32(device):
    inputs = torch.cat([torch.linspace(-12, 12, 200_001), torch.tensor([-1e30, 1e30, 1e-30])]).to(device)[None, None]
    result = torch.empty_like(inputs)
    _activate(torch.zeros_like(inputs[0]), inputs, np.float32(1), result)
    assert (result - inputs.double().tanh()).abs().max() < 4e-7


def test_paper_metrics_match_the_published_code(shared):
    for golden in json.loads((shared / "golden/paper_metrics.json").read_text())["cases"]:
        count = len(golden["noiseless"])
        case, plan = world(0, users=1, items=count), plan_of([("gumbel", 1)], candidates=count)
        shard = type(case.shard)(
            **vars(case.shard) | {"scores": rows_of([dict(enumerate(golden["noiseless"]))], count)}
        )
        evaluator = Evaluator(plan, GivenScores(), case.catalogue)
        [batch] = evaluator.batches(shard)
        tally = Tally(batch.users, [0, 1])
        for cell, scores in enumerate([[golden["noiseless"]], golden["rounds"]]):
            counter = RankCounter(batch.users)
            counter.add(Rounds(torch.tensor([scores]), batch.users.count, "softmax"))
            tally.write(cell, counter)
        for name, metric in [("paper_unfairness", paper_unfairness), ("paper_ndcg", paper_ndcg)]:
            assert metric.measure(tally, batch.users)[0, 1].item() == pytest.approx(golden[name], abs=1e-6)
