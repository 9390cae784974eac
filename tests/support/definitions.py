"""Every definition in docs/metrics.md, written literally and slowly. The fast paths are held to these."""

import itertools
import math

import numpy as np

UNDEFINED = math.nan


def best_unseen(scores, history, wanted):
    unseen = [item for item in range(len(scores)) if item not in history and scores[item] > -math.inf]
    return sorted(sorted(unseen, key=lambda item: (-scores[item], item))[:wanted])


def minmax(scores):
    scores = np.asarray(scores, float)
    spread = np.ptp(scores) if len(scores) else 0
    return (scores - scores.min()) / spread if spread else np.zeros(len(scores))


def probability(scores, relevance):
    if not len(scores):
        return np.zeros(0)
    mass = np.exp(np.asarray(scores, float) - max(scores)) if relevance == "softmax" else minmax(scores)
    return mass / mass.sum() if mass.sum() else np.full(len(mass), 1 / len(mass))


def ranking(scores):
    return sorted(range(len(scores)), key=lambda candidate: (-scores[candidate], candidate))


def far_list(scores, p, owners, weights, strength, k):
    """`owners[c]` is a set; `weights` is None where every provider counts 1."""
    chosen, covered, left = [], set(), ranking(scores)

    def value(candidate):
        new = sorted(owners[candidate] - covered)
        return p[candidate] + strength * (len(new) if weights is None else sum(weights[owner] for owner in new))

    while left and len(chosen) < k:
        chosen.append(max(left, key=value))  # max keeps the first of equals, which has the higher p
        left.remove(chosen[-1])
        covered |= owners[chosen[-1]]
    return chosen


def equity_lists(rounds, noiseless, strength, k, patience, relevance):
    length, received, lists = min(k, len(noiseless)), np.zeros(len(noiseless)), []
    discounts, weights = np.array([discount(position) for position in range(length)]), attention(length, patience)
    ideal = np.sort(2 ** minmax(noiseless) - 1)[::-1][:length] @ discounts
    for turn, scores in enumerate(rounds, 1):
        surplus = received.round(12) - turn * probability(noiseless, relevance)
        price = strength * ideal * np.clip(0.7 + surplus / (1.25 * weights[:1].sum()), 0, 1)
        value = np.outer(discounts, 2 ** minmax(scores) - 1) - np.outer(weights, price)
        chosen, left = [], ranking(scores)
        for position in range(length):
            chosen.append(max(left, key=value[position].__getitem__))
            left.remove(chosen[-1])
        for _, high, step in itertools.product(range(3), range(length), range(1, 10)):
            if (low := high + step) < length:
                above, below = chosen[high], chosen[low]
                if value[high, below] + value[low, above] > value[high, above] + value[low, below] + 1e-12:
                    chosen[high], chosen[low] = below, above
        received[chosen] += weights
        lists.append(chosen)
    return lists


def tau(history, owners):
    mass = {}
    for item, rating in history.items():
        for owner in owners[item]:
            mass[owner] = mass.get(owner, 0) + max(rating, 0)
    shares = [amount / sum(mass.values()) for amount in mass.values() if amount]
    return -sum(share * math.log(share) for share in shares)


def discount(position):
    return 1 / math.log2(position + 2)


def attention(length, patience):
    weights = patience ** np.arange(length, dtype=float)
    return weights / weights.sum() if length else weights


def list_metrics(lists, candidates, noiseless, truth, unseen, owners, providers, k, patience, relevance):
    """`lists` hold indices into `candidates`; `truth` and `unseen` are sets of items."""
    gain, possible = 2 ** minmax(noiseless) - 1, min(k, len(truth))
    hit = [item in truth for item in candidates]

    def dcg(chosen, values):
        return sum(values[candidate] * discount(position) for position, candidate in enumerate(chosen))

    def mean(of_list, divisor):
        return np.mean([of_list(chosen) for chosen in lists]) / divisor if divisor else UNDEFINED

    def distinct(chosen):
        return len(set().union(*(owners[candidates[candidate]] for candidate in chosen)))

    received = np.zeros(len(candidates))
    for chosen in lists:
        received[chosen] += attention(len(chosen), patience) / len(lists)
    exposure = np.array([received[candidates.index(item)] if item in candidates else 0 for item in unseen])
    ideal = np.pad(attention(min(k, len(unseen)), patience), (0, max(0, len(unseen) - k)))
    groups = {True: ideal[: len(truth)], False: ideal[len(truth) :]}
    target = np.array([groups[item in truth].mean() for item in unseen])
    return {
        "ndcg": mean(lambda chosen: dcg(chosen, hit), sum(map(discount, range(possible)))),
        "recall": mean(lambda chosen: sum(hit[candidate] for candidate in chosen), possible),
        "ndcg_quality": mean(lambda chosen: dcg(chosen, gain), dcg(ranking(noiseless)[:k], gain)),
        "unfairness": abs(received - probability(noiseless, relevance)).sum() / 2 if candidates else UNDEFINED,
        "apcr": mean(distinct, providers),
        "providers_per_list": mean(distinct, bool(providers)),
        "ee_disparity": (received**2).sum() if candidates else UNDEFINED,
        "ee_relevance": 2 * exposure @ target if truth else UNDEFINED,
        "ee_loss": ((exposure - target) ** 2).sum() if truth and candidates else UNDEFINED,
    }


def paper_metrics(rounds, noiseless):
    count = len(noiseless)
    if count < 2:
        return {"paper_unfairness": UNDEFINED, "paper_ndcg": UNDEFINED}
    gaps = [
        [(count - 1 - ranking(scores).index(candidate)) / (count - 1) for candidate in range(count)] - minmax(scores)
        for scores in rounds
    ]
    discounts = np.array([discount(column) for column in range(count)])
    total = noiseless @ discounts
    return {
        "paper_unfairness": abs(np.mean(gaps, 0)).mean() if all(map(np.ptp, rounds)) else UNDEFINED,
        "paper_ndcg": np.mean(rounds, 0) @ discounts / total if np.ptp(noiseless) and total else UNDEFINED,
    }


def gini(amounts):
    amounts = np.asarray(amounts, float)
    return abs(amounts[:, None] - amounts).sum() / (2 * len(amounts) * amounts.sum())


def autoencoder(model, history, epsilon, scale):
    """Scores of the whole catalogue for each row of `epsilon`, densely and in float64."""

    def through(layers, hidden):
        for depth, (weight, bias) in enumerate(layers):
            hidden = (np.tanh(hidden) if depth else hidden) @ weight.T.astype(float) + bias
        return hidden

    (table, bias), *others = model.encoder
    dense = np.isin(np.arange(len(table)), list(history)) / math.sqrt(max(len(history), 1))
    mu, log_variance = np.split(through([(table.T, bias), *others], dense), 2)
    return through(model.decoder, mu + scale * epsilon * np.exp(log_variance / 2))
