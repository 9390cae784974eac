"""Every definition in docs/metrics.md, written literally and slowly. The fast paths are held to these."""

import itertools
import math

import numpy as np

UNDEFINED = math.nan
ACCURACY = ("ndcg", "recall", "full_recall", "precision", "hit_rate", "mrr", "map")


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


def mean_over(lists, of_list):
    """Of the lists for which it is defined."""
    values = [value for value in map(of_list, lists) if not math.isnan(value)]
    return np.mean(values) if values else UNDEFINED


def filled(listed):
    """A list holds items, and None in its empty places."""
    return {position: item for position, item in enumerate(listed) if item is not None}


def dcg(listed, gains):
    return sum(gains.get(item, 0) * discount(position) for position, item in filled(listed).items())


def accuracy_metrics(lists, truth, k, gain="binary"):
    """`truth` maps items to ratings. A user with no list is measured as one with an empty list."""
    gains = {
        item: {"binary": 1, "rating": rating, "exponential": 2**rating - 1}[gain] for item, rating in truth.items()
    }

    def of_list(listed):
        hits = [position + 1 for position, item in filled(listed[:k]).items() if item in truth]
        return {
            "ndcg": dcg(listed[:k], gains) / dcg(sorted(truth, key=gains.get, reverse=True)[:k], gains),
            "recall": len(hits) / min(k, len(truth)),
            "full_recall": len(hits) / len(truth),
            "precision": len(hits) / k,
            "hit_rate": float(bool(hits)),
            "mrr": 1 / hits[0] if hits else 0,
            "map": sum(count / position for count, position in enumerate(hits, 1)) / min(k, len(truth)),
        }

    rows = [of_list(listed) for listed in lists or [[]]] if truth else []
    return {name: mean_over(rows, lambda row, name=name: row[name]) for name in ACCURACY}


def popularity_metrics(lists, history, popularity):
    rarest, head = min([share for share in popularity if share] or [UNDEFINED]), math.ceil(len(popularity) / 5)

    def in_tail(item):
        above, tied = sum(popularity > popularity[item]), sum(popularity == popularity[item])
        return 1 - min(max((head - above) / tied, 0), 1)

    def mean(of_item):
        if math.isnan(rarest):
            return UNDEFINED
        return mean_over(lists, lambda listed: mean_over(filled(listed).values(), of_item))

    listed, usual = mean(popularity.__getitem__), mean_over(history, popularity.__getitem__)
    return {
        "popularity": listed,
        "novelty": mean(lambda item: -math.log2(max(popularity[item], rarest))),
        "tail_share": mean(in_tail),
        "popularity_lift": listed / usual - 1 if usual else UNDEFINED,
    }


def provider_metrics(lists, history, owners, providers):
    def distinct(listed):
        return len(set().union(*(owners[item] for item in filled(listed).values())))

    def mix(items):
        owned = [owners[item] for item in items if owners[item]]
        return {
            owner: sum(1 / len(each) for each in owned if owner in each) / len(owned) for owner in set().union(*owned)
        }

    def divergence(listed):
        p, q = mix(history), mix(filled(listed).values())
        terms = [share * math.log(share / (0.99 * q.get(owner, 0) + 0.01 * share)) for owner, share in p.items()]
        return sum(terms) if p and q else UNDEFINED

    per_list = mean_over(lists or [[]], distinct) if providers else UNDEFINED
    return {
        "apcr": per_list / max(providers, 1),
        "providers_per_list": per_list,
        "miscalibration": mean_over(lists, divergence),
    }


def attention_in(listed, patience):
    """By item. It sums to 1 over the filled places."""
    weights = {item: patience**position for position, item in filled(listed).items()}
    return {item: weight / sum(weights.values()) for item, weight in weights.items()}


def exposure_metrics(lists, unchanged, scores, truth, unseen, k, patience, relevance):
    """`scores` maps the candidates to their noiseless scores. `unchanged` is the list that they give."""
    gains = dict(zip(scores, 2 ** minmax(list(scores.values())) - 1, strict=True))
    deserved = dict(zip(scores, probability(list(scores.values()), relevance), strict=True))
    shown = [attention_in(listed, patience) for listed in lists if filled(listed)]
    received = np.array([sum(each.get(item, 0) for each in shown) / max(len(shown), 1) for item in unseen])
    ideal = np.pad(attention(min(k, len(unseen)), patience), (0, max(0, len(unseen) - k)))
    groups = {True: ideal[: len(truth)], False: ideal[len(truth) :]}
    target = np.array([groups[item in truth].mean() for item in unseen])
    best = dcg(unchanged, gains)
    return {
        "ndcg_quality": min(mean_over(lists or [[]], lambda listed: dcg(listed, gains)) / best, 1)
        if best
        else UNDEFINED,
        "unfairness": abs(received - [deserved.get(item, 0) for item in unseen]).sum() / 2 if shown else UNDEFINED,
        "ee_disparity": (received**2).sum() if shown else UNDEFINED,
        "ee_relevance": 2 * received @ target if truth else UNDEFINED,
        "ee_loss": ((received - target) ** 2).sum() if truth and shown else UNDEFINED,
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
