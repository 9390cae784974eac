"""The rule of `balance` and `quota` for one request: the best k by worth + price."""

import math
from typing import Any

import numpy as np

from distfair.serving.worth import WorthModel


class PriceRule:
    """The same steps as the evaluator's, with the same rounding. An unknown item has no price, and is never reached."""

    def __init__(self, settings: dict[str, Any], items: dict[str, list]) -> None:
        self.k, self.candidates, self.reach = settings["k"], settings["candidates"], settings["reach"]
        self.worth = WorthModel(**settings["worth"])
        self.rank_terms = self.worth.rank_terms(self.candidates)
        self.prices, self.keys = np.array([*items["price"], 0], np.float32), np.array([*items["key"], 0], np.uint32)
        self.jitters = np.float32(settings["jitter"] / 128) * np.minimum(np.abs(self.prices), np.float32(1))
        self.bars = np.array([*items.get("bar", ()), np.nan], np.float32)

    def choose(self, items: np.ndarray, scores: np.ndarray, history: Any) -> np.ndarray:
        """`items` are places in the catalogue, by falling score. Returns places among them."""
        model, count = self.worth, min(len(items), self.candidates)
        deviations = scores - scores[0]
        shift = float(np.add.reduce(deviations[:count])) / count
        deviations -= shift
        spread = math.sqrt(deviations[:count].dot(deviations[:count]) / count)
        offered, terms = None, self.rank_terms[:count]
        if len(items) > count:
            offered = np.append(np.arange(count), count + self._reached(items[count:], scores[count:], spread))
            items, deviations = items[offered], deviations[offered]
            terms = np.append(terms, np.full(len(offered) - count, terms[-1] + model.reached))

        spread = spread or model.usual_spread
        level = model.constant + model.mean * (float(scores[0]) + shift) + model.log_spread * math.log(spread)
        odds_against = np.exp(
            np.minimum(deviations * -(model.deviation + model.standardised / spread) - level - terms, 60)
        )
        worth = ((1 / model.unit) / (1 + odds_against)).astype(np.float32)
        keys = self.keys[items]
        request = int(np.add.reduce(keys[:count])) & 0xFFFFFFFF | 1
        jitter = (keys * np.uint32(request) >> 24).astype(np.float32) - 128
        best = (-(worth + self.prices[items] + jitter * self.jitters[items])).argsort(kind="stable")[: self.k]
        return best if offered is None else offered[best]

    def _reached(self, items: np.ndarray, scores: np.ndarray, spread: float) -> np.ndarray:
        if not self.reach:
            return np.zeros(0, np.intp)
        margins = scores.astype(np.float32) - np.float32(spread) * self.bars[items]
        best = np.lexsort((items, -margins))[: self.reach]
        return np.sort(best[~np.isnan(margins[best])])
