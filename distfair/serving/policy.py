"""Load an exported policy, and re-rank one request with it."""

import json
import os
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from distfair.errors import InputError
from distfair.serving.bonus import BonusRule
from distfair.serving.priced import PriceRule

FORMAT = 1
POLICY_FILE, ITEMS_FILE, VECTORS_FILE = "policy.json", "items.json", "test_vectors.json"


class _Places(dict[Any, int]):
    """Each id's place in the catalogue. All unknown items share the place after the last."""

    def __init__(self, ids: list[str]) -> None:
        super().__init__(zip(ids, range(len(ids)), strict=True))
        self.unknown = len(ids)

    def __missing__(self, item: Any) -> int:
        text = str(int(item)) if isinstance(item, float) and item.is_integer() else str(item)
        text = unicodedata.normalize("NFC", text.strip())
        whole = text.partition(".")[0]
        place = self.get(text, self.get(whole, self.unknown) if text == f"{whole}.0" else self.unknown)
        if place != self.unknown:
            self[item] = place
        return place


class Policy:
    """One setting of a run, as `distfair export` wrote it. Several threads may call it at once."""

    def __init__(self, settings: dict[str, Any], items: dict[str, list]) -> None:
        self.settings, self.cell, self.k = settings, settings["cell"], settings["k"]
        self._places = _Places(items["item"])
        self._rule = PriceRule(settings, items) if settings["kind"] == "prices" else BonusRule(settings, items)

    def __repr__(self) -> str:
        return f"<Policy {self.cell}>"

    def rerank(self, items: Any, scores: Any, history: Iterable | Mapping | None = None) -> list:
        """The list for one user.

        Args:
            items: Ids, as text or whole numbers, in any order. Give at least the user's best candidates. A policy
                with reach also chooses among any further items.
            scores: The model's score for each, on the scale that the run saw. −inf excludes an item.
            history: The user's items, or a mapping from them to their ratings. They are never listed. `pfar`
                needs it.

        Returns:
            At most k of `items`, the best first.
        """
        ids, scores = _as_list(items), np.asarray(scores, np.float64)
        if scores.shape != (len(ids),):
            raise InputError(f"rerank: got {len(ids)} items and scores of shape {scores.shape}. Give one for each.")
        if len(set(ids)) < len(ids):
            raise InputError("rerank: an item is given twice. Give each once.")
        places, seen = self._find(ids), None
        if history is not None:
            past = _as_list(history)
            ratings = np.array(list(history.values()), np.float32) if isinstance(history, Mapping) else None
            seen = self._find(past), ratings
            # An unknown item has no place of its own, so it is told by its id.
            past_ids, past_places = set(past), set(seen[0].tolist()) - {self._places.unknown}
            if not (past_ids.isdisjoint(ids) and past_places.isdisjoint(places.tolist())):
                taken = [
                    item in past_ids or place in past_places for item, place in zip(ids, places.tolist(), strict=True)
                ]
                scores = np.where(taken, -np.inf, scores)
        # As in the run, equal scores keep the catalogue's order.
        order = np.lexsort((places, -scores))
        ranked = scores[order]
        if len(ids) and not (ranked[0] < np.inf and ranked[-1] > -np.inf):
            if not (ranked < np.inf).all():
                raise InputError("rerank: a score is NaN or infinite. Give finite scores, or -inf to exclude an item.")
            order, ranked = order[ranked > -np.inf], ranked[ranked > -np.inf]
        if not len(order):
            return []
        return [ids[place] for place in order[self._rule.choose(places[order], _as_stored(ranked), seen)].tolist()]

    def _find(self, ids: list) -> np.ndarray:
        return np.fromiter(map(self._places.__getitem__, ids), np.intp, len(ids))

    def check(self, vectors: list[dict[str, Any]]) -> None:
        """Raise an InputError unless it gives the lists that the evaluator gave for these requests."""
        for number, vector in enumerate(vectors, 1):
            if self.rerank(vector["items"], vector["scores"], vector.get("history")) != vector["list"]:
                raise InputError(f"{self.cell}: does not give the list of test vector {number}. Export it again.")


def _as_list(values: Any) -> list:
    return values if type(values) is list else values.tolist() if hasattr(values, "tolist") else list(values)


def _as_stored(ranked: np.ndarray) -> np.ndarray:
    """Rounded as the run rounds them, unless that would blur their differences or pass its range."""
    top, bottom = float(ranked[0]), float(ranked[-1])
    plain = abs(top) <= 1024 * (top - bottom) and 1e-30 < top - bottom < 1e30
    return ranked.astype(np.float32).astype(np.float64) if plain else ranked


def load_policy(folder: str | os.PathLike[str]) -> Policy:
    """Load what `distfair export` wrote, and check it against its test vectors.

    Args:
        folder: The export, on a local disk.

    Returns:
        A policy whose `rerank(items, scores)` gives one user's list.

    Example:
        >>> policy = distfair.load_policy("policy")
        >>> policy.rerank(["lamp", "desk", "chair"], [2.1, 1.7, 0.4])
    """
    try:
        settings = json.loads(Path(folder, POLICY_FILE).read_bytes())
        if settings["format"] > FORMAT:
            raise InputError(f"{folder}: has format {settings['format']}, newer than this distfair reads. Upgrade it.")
        policy = Policy(settings, json.loads(Path(folder, ITEMS_FILE).read_bytes()))
        policy.check(json.loads(Path(folder, VECTORS_FILE).read_bytes()))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read. Give a folder that `distfair export` wrote.") from None
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{folder}: is damaged. Export the policy again.") from None
    return policy
