"""Everything that a job names, read and split, before there is a model."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from distfair.compute.sparse import CSR
from distfair.data.attributes import Attributes, read_attributes
from distfair.data.ids import require_overlap
from distfair.data.interactions import Interactions, filtered, read_interactions
from distfair.data.providers import ProviderTable, read_providers
from distfair.data.scores import Scores
from distfair.data.split import USUAL_TRUTH_SHARE, HeldOut, hold_out, split_users
from distfair.job.schema import Job
from distfair.reading.counts import RowCounts
from distfair.runs.record import DataFacts


@dataclass(frozen=True)
class Training:
    users: Interactions  # its items are the catalogue
    validation: HeldOut
    test: HeldOut


class Dataset:
    """Reading checks every table, so that a mistake in any of them shows before training starts."""

    def __init__(self, job: Job) -> None:
        self.job, self.facts, data = job, DataFacts(), job.data
        self.scores = Scores(job.model.scores, data, self.facts) if job.model.scores else None
        if data.interactions:
            everyone = filtered(read_interactions("interactions", data.interactions, data, self.facts), data)
            self._groups = split_users(everyone, data.heldout_users, job.seed)
            self.test = hold_out(self._groups[2], data.truth_share, job.seed)
        else:
            self.test = self._own_split()
            everyone = self.test.history
        self.label = everyone.account.source if len(everyone.items) or not self.scores else self.scores.account.source
        self.facts.users, self.facts.items = len(everyone.users), len(everyone.items)
        self.facts.interactions, self.facts.heldout_users = len(everyone.rows.columns), len(self.test.history.users)

        self.providers: ProviderTable | None = None
        if data.providers and not data.providers.random:
            self.providers = read_providers(data.providers, data, self.facts)
            items = _union(everyone.items, *([self.scores.items] if self.scores else []))
            require_overlap("item", self.providers.items, self.providers.account.source, items, self.label)
        self.attributes: Attributes | None = None
        if data.users:
            self.attributes = read_attributes(data.users, data, self.facts, everyone.users, self.label)
        self.facts.notes = list(dict.fromkeys(self.facts.notes))

    def _own_split(self) -> HeldOut:
        data = self.job.data
        given = {
            role: read_interactions(role, source, data, self.facts).compact()
            for role, source in [("history", data.history), ("truth", data.truth)]
            if source
        }
        if len(given) == 2:
            history, truth = given.values()
            require_overlap("user", truth.users, truth.account.source, history.users, history.account.source)
        users = _union(*(part.users for part in given.values()), *([self.scores.users] if self.scores else []))
        nothing = Interactions(users, users.clear(), CSR.empty(len(users), 0), RowCounts(role="nothing"))
        return HeldOut(*(given[role].of_users(users) if role in given else nothing for role in ("history", "truth")))

    @cached_property
    def training(self) -> Training:
        data, seed = self.job.data, self.job.seed
        share = data.truth_share or USUAL_TRUTH_SHARE
        if data.interactions:
            users, validation, test = self._groups
            return Training(users.compact(), hold_out(validation, share, seed), hold_out(test, share, seed))
        # With the user's own split, the model learns from the history alone, and so knows all of its items.
        history = self.test.history.compact()
        users, validation = split_users(history, data.heldout_users, seed, groups=1)
        return Training(users, hold_out(validation, share, seed), self.test)

    @property
    def scored_items(self) -> pl.Series:
        """An outside model's catalogue: every item that the job names, so that those never scored count too."""
        assert self.scores
        owned = [self.providers.items] if self.providers else []
        return _union(self.scores.items, self.test.history.items, self.test.truth.items, *owned)


def _union(*ids: pl.Series) -> pl.Series:
    return pl.concat([each.alias("id") for each in ids]).unique().sort()
