"""Say what was read, dropped and evaluated."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from distfair.data.facts import DataFacts
from distfair.data.inputs import Inputs, scores_of, vectors_of
from distfair.data.selection import PEOPLE, Rules, Selected
from distfair.reading.counts import RowCounts


def describe(inputs: Inputs, rules: Rules, found: Selected, providers: RowCounts | None, notes: list[str]) -> DataFacts:
    own = rules.scores and rules.scores.name, rules.vectors
    others = {table(name) for name in inputs.models for table in (scores_of, vectors_of)} - {*own}
    counts = {
        name: table.contents.counts.model_copy(deep=True) for name, table in inputs.tables.items() if name not in others
    }
    counts |= {"providers": providers} if providers else {}
    counts[PEOPLE] = RowCounts(
        role=PEOPLE if inputs.data.way == "users" else "users", unit="users", read=found.totals[PEOPLE]
    )
    for (name, reason), count in found.dropped.items():
        if name in counts:  # Truth may come from a log's labels, and have no table of its own.
            counts[name].drop(reason, count)

    facts = DataFacts(
        accounts=list(counts.values()),
        notes=list(dict.fromkeys([*inputs.notes, *notes, *_notes(inputs, rules, found)])),
        heldout_users=found.totals[PEOPLE],
        evaluated_users=sum(found.users.values()),
        history_rows=found.totals["history"],
        truth_rows=found.totals["truth"],
        users_with_list=found.totals["listed"],
        lists=found.totals["lists"] if rules.lists else None,
        split=_split_in_words(inputs),
        digests={name: table.digest for name, table in inputs.tables.items()},
        dated=inputs.dated,
    )
    if facts.truth_is_clicks:
        facts.notes.append(
            "The truth is the log's own clicks, which can only fall on what was shown. So accuracy is flattered, and"
            " demand follows exposure. Where you can, give truth from another source."
        )
    item_users = np.asarray(inputs.census.item_users if inputs.census else found.item_users)
    facts.interactions, facts.items = int(item_users.sum()), int(np.count_nonzero(item_users))
    facts.users = inputs.census.users if inputs.census else found.totals[PEOPLE]
    return facts


def _split_in_words(inputs: Inputs) -> str:
    data, splitter = inputs.data, inputs.splitter
    if not splitter:
        return ""
    if data.way == "users":
        return f"Held-out users, with {100 * data.truth_share:.3g}% of each one's items as truth"
    if data.way == "last":
        return f"Each user's last {'item is' if splitter.last == 1 else f'{splitter.last} items are'} truth"
    if not inputs.tables["interactions"].table.dated_times:
        return f"Rows from time {splitter.cut:.12g} on are truth"
    return f"Rows from {datetime.fromtimestamp(splitter.cut, UTC):%Y-%m-%d %H:%M:%S} UTC on are truth"


def _notes(inputs: Inputs, rules: Rules, found: Selected) -> Iterator[str]:
    users, totals = sum(found.users.values()), found.totals
    if without := users - totals["listed"]:
        if rules.lists or rules.scores or rules.vectors:
            what = "list" if rules.lists else "scores" if rules.scores else "embedding"
            yield f"{without:,} of {users:,} users have no {what}. Their lists are empty, and their truth is missed."
        else:
            yield f"{without:,} of {users:,} users have no history. A model that needs one misses all of their truth."
    if totals["gaps"]:
        yield f"{totals['gaps']:,} of {totals['lists']:,} lists have gaps in their ranks, which count as empty places."
    if totals["against ranks"] and rules.scores:
        yield (
            f"In {rules.scores.label}, {totals['against ranks']:,} users' ranks disagree with their scores. The scores"
            " give the order. To follow the ranks, ignore the scores with `columns: {score: null}`."
        )
    if not totals["truth"] and inputs.data.way == "users" and inputs.data.truth_share:
        needed = int(np.ceil(1 / inputs.data.truth_share - 1e-9))
        yield (
            f"No held-out user has any truth, so there is no NDCG: data.truth_share is rounded down, and takes {needed}"
            " items to give one. Raise it, or data.min_user_items."
        )
    elif not totals["truth"] and "truth" in inputs.tables:
        yield f"No row of {inputs.tables['truth'].label} is left as truth, so there is no NDCG. See what was dropped."
