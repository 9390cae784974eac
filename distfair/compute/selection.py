"""Each row's best scores on the CPU, in one pass. Equal scores go to the earlier column, and columns keep their order.

Scores that beat a row's limit are collected. Whenever there are about twice as many as are wanted, the worse half is
dropped and the limit rises, so that most scores cost one comparison.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.kernels import cpu_kernel, helper
from distfair.compute.products import BLOCK_ROWS, panels_of
from distfair.compute.sparse import CSR
from distfair.compute.vectors import PANEL, TILE_ROWS, lowest_bit, multiply_tile, passing

CPU = torch.device("cpu")
# So many users share one pass over the items' factors.
GROUP_USERS = 256
# A word has a bit for each of a panel's users and so many items. BLOCK_ROWS must be a multiple of it.
WORD_ITEMS = 64 // PANEL


class Best(NamedTuple):
    """A row's first `sizes` are real; the rest are column 0 with −inf. A size of −1 tells of a NaN or +inf."""

    columns: Tensor  # int32 [rows, wanted]
    scores: Tensor
    sizes: Tensor  # int32 [rows]

    @classmethod
    def empty(cls, rows: int, wanted: int) -> "Best":
        shape = rows, wanted
        return cls(torch.empty(shape, dtype=torch.int32), torch.empty(shape), torch.empty(rows, dtype=torch.int32))


def best_of_sparse(scores: CSR, wanted: int) -> Best:
    """Of rows of any lengths."""
    return _best_of_rows(tensor(scores.starts, CPU), tensor(scores.columns, CPU), tensor(scores.values, CPU), wanted)


def best_of_dense(scores: Tensor, wanted: int) -> Best:
    starts = torch.arange(len(scores) + 1) * scores.shape[1]
    return _best_of_rows(starts, torch.empty(0, dtype=torch.int32), scores.flatten(), wanted)


def _best_of_rows(starts: Tensor, columns: Tensor, scores: Tensor, wanted: int) -> Best:
    best = Best.empty(len(starts) - 1, wanted)
    _scan_rows(starts, columns, scores, _collections(1, wanted, len(scores)), tuple(best))
    return best


def best_of_product(users: Tensor, items: Tensor, bias: Tensor, hidden: CSR, wanted: int, present: Tensor) -> Best:
    """Of `users @ items.T + bias` without the entries of `hidden`. Users who are not `present` get none.

    The product is made a tile at a time and never stored.
    """
    best = Best.empty(len(users), wanted)
    collections = _collections(min(len(users), GROUP_USERS), wanted, len(items))
    for first in range(0, len(users), GROUP_USERS):
        group = slice(first, first + GROUP_USERS)
        panels, entries = panels_of(users[group].where(present[group, None], 0)), hidden[group]
        limits = torch.full((len(panels) * PANEL,), torch.inf)
        limits[: len(entries)].masked_fill_(present[group], -torch.inf)
        seen = torch.zeros(len(panels), -(-len(items) // WORD_ITEMS), dtype=torch.int64)
        _mark(seen, len(items), tensor(entries.starts, CPU), tensor(entries.columns, CPU))
        scratch = torch.zeros(BLOCK_ROWS, PANEL), torch.empty(BLOCK_ROWS * PANEL + 4, dtype=torch.int32)
        _scan_product(items, bias, panels, seen, limits, scratch, collections, tuple(part[group] for part in best))
    return best


def _collections(rows: int, wanted: int, longest: int) -> tuple[Tensor, ...]:
    return tuple(Best.empty(rows, min(2 * wanted + 32, longest + 1)))


@helper
def _as_key(score: Any) -> int:
    """Integers in the order of the scores."""
    bits = np.int64(np.float32(score).view(np.int32))
    return -(bits & 0x7FFFFFFF) if bits < 0 else bits  # type: ignore[return-value]


@helper
def _as_score(key: int) -> Any:
    magnitude = np.int32(abs(key)).view(np.float32)
    return -magnitude if key < 0 else magnitude


@helper
def _count_from(scores: Any, count: int, least: Any) -> int:
    found = np.int32(0)
    for place in range(count):
        found = np.int32(found + np.int32(scores[place] >= least))
    return found  # type: ignore[return-value]


@helper
def _drop_worst(columns: Any, scores: Any, count: int, wanted: int) -> Any:
    """Keeps `wanted` of more finite scores, and returns the least of them."""
    low = high = _as_key(scores[0])
    for place in range(count):
        low, high = min(low, _as_key(scores[place])), max(high, _as_key(scores[place]))
    # Bisection, since counting vectorises. At least `wanted` reach `low`, and `above`, who are fewer, exceed `high`.
    above, reaching = 0, count
    while low < high and reaching > wanted:
        middle = (low + high + 1) >> 1
        found = _count_from(scores, count, _as_score(middle))
        if found >= wanted:
            low, reaching = middle, found
        else:
            high, above = middle - 1, found
    limit, ties, kept = _as_score(low), wanted if reaching == wanted else wanted - above, np.uint64(0)
    for place in range(count):
        score = scores[place]
        columns[kept], scores[kept] = columns[place], score
        kept += np.uint64((score > limit) | ((score == limit) & (ties > 0)))
        ties -= score == limit
    return limit


@helper
def _finish(columns: Any, scores: Any, count: int, best: Any, row: int) -> None:
    best_columns, best_scores, wanted = best[0][row], best[1][row], best[0].shape[1]
    if count > wanted:
        _drop_worst(columns, scores, count, wanted)
    best[2][row] = count = min(count, wanted)
    for place in range(count):
        best_columns[place], best_scores[place] = columns[place], scores[place]
    for place in range(max(count, 0), wanted):
        best_columns[place], best_scores[place] = 0, -np.inf


@cpu_kernel
def _scan_rows(starts: Any, all_columns: Any, all_scores: Any, collections: Any, best: Any) -> None:
    """Without `all_columns`, a score's column is its place in its row."""
    kept_columns, kept_scores, wanted = collections[0][0], collections[1][0], best[0].shape[1]
    for row in range(len(starts) - 1):
        columns, scores = all_columns[starts[row] : starts[row + 1]], all_scores[starts[row] : starts[row + 1]]
        if len(scores) <= wanted and len(columns) == len(scores):
            finite = True
            for place in range(len(scores)):
                finite &= abs(scores[place]) < np.float32(np.inf)
            if finite:
                _finish(columns, scores, len(scores), best, row)
                continue
        count, limit = 0, np.float32(-np.inf)
        for place in range(len(scores)):
            if not scores[place] <= limit:
                if not scores[place] < np.inf:
                    count = -1
                    break
                kept_columns[count], kept_scores[count] = columns[place] if len(columns) else place, scores[place]
                count += 1
                if count == len(kept_scores):
                    count, limit = wanted, _drop_worst(kept_columns, kept_scores, count, wanted)
        _finish(kept_columns, kept_scores, count, best, row)


@cpu_kernel
def _mark(seen: Any, items: int, starts: Any, columns: Any) -> None:
    """For each panel, a bit for each place in its scores [items, PANEL]. Places past the last item count as seen."""
    for user in range(len(starts) - 1):
        for column in columns[starts[user] : starts[user + 1]]:
            if column < items:
                seen[user // PANEL, column // WORD_ITEMS] |= 1 << (column * PANEL + user % PANEL) % 64
    for panel in range(len(seen) if items % WORD_ITEMS else 0):
        seen[panel, -1] |= -1 << items % WORD_ITEMS * PANEL


@helper
def _list_passing(block: Any, bias: Any, seen: Any, limits: Any, places: Any) -> int:
    """Where in a block of scores [items, PANEL] an unseen item beats its user's limit."""
    count = np.uint64(0)
    for word in range(-(-len(bias) // WORD_ITEMS)):
        bits = 0
        for step in range(WORD_ITEMS):
            row = np.uint64(min(word * WORD_ITEMS + step, len(bias) - 1))
            bits |= passing(block[row], bias[row], limits) << step * PANEL
        bits &= ~seen[word]
        while True:
            for _ in range(3):  # Without a branch, which would be mispredicted.
                places[count] = word * 64 + lowest_bit(bits)
                count += np.uint64(bits != 0)
                bits &= bits - 1
            if bits == 0:
                break
    return count  # type: ignore[return-value]


@cpu_kernel
def _scan_product(
    items: Any, bias: Any, panels: Any, seen: Any, limits: Any, scratch: Any, collections: Any, best: Any
) -> None:
    (block, places), (columns, scores, counts), (users, wanted) = scratch, collections, best[0].shape
    for each in range(users):
        counts[each] = 0
    for start in range(0, len(items), BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, len(items))
        for panel in range(len(panels)):
            first_user = panel * PANEL
            for first in range(start, stop, TILE_ROWS):
                multiply_tile(items, first, panels[panel], users - first_user, block[first - start :], 0)
            own_seen = seen[panel, start // WORD_ITEMS :]
            found = _list_passing(block, bias[start:stop], own_seen, limits[first_user:], places)
            for place in places[:found]:
                row, lane = np.uint32(place) // np.uint32(PANEL), np.uint32(place) % np.uint32(PANEL)
                user, item = np.uint32(first_user + lane), np.uint32(start + row)
                if user >= users or counts[user] < 0:
                    continue
                score, count = block[row, lane] + bias[item], np.uint32(counts[user])
                columns[user, count], scores[user, count] = item, score
                counts[user] = count + 1 if score < np.inf else -1
                if counts[user] == scores.shape[1]:
                    counts[user], limits[user] = wanted, _drop_worst(columns[user], scores[user], count + 1, wanted)
    for each in range(users):
        _finish(columns[each], scores[each], counts[each], best, each)
