"""The speed to beat: tuned PyTorch, for one provider to an item and clean input.

It batches users and rounds, decodes the candidates alone, runs one round where there is no noise and re-ranks in
closed form. It computes seven of distfair's metrics, and writes nothing.
"""

from collections import defaultdict
from itertools import groupby

import torch
from torch.nn.functional import linear, normalize


class Baseline:
    def __init__(self, workload, plan, device):
        self.plan, self.device, self.providers = plan, device, workload.catalogue.owners.width
        self.weights = {name: torch.as_tensor(value, device=device) for name, value in workload.weights.items()}
        self.owner = torch.as_tensor(workload.catalogue.owners.columns, device=device).long()
        self.entries = [
            (rows.starts, *(torch.as_tensor(part, device=device).long() for part in (rows.row_of_entry, rows.columns)))
            for rows in (workload.shard.history, workload.shard.truth)
        ]
        self.discount = torch.arange(2, plan.candidates + 2, device=device).log2().reciprocal()
        attention = plan.patience ** torch.arange(plan.k, device=device)
        worths = [torch.ones_like(attention), self.discount[: plan.k], attention / attention.sum()]
        self.worths = torch.stack(worths, 1)

    def evaluate(self, users):
        """{(cell, metric): values} for the first `users`."""
        batch, found = 32 if self.device == "cpu" else 1024, defaultdict(list)
        with torch.inference_mode(), torch.device(self.device):
            for first in range(0, users, batch):
                for key, values in self._batch(*self._dense(first, min(first + batch, users))):
                    found[key].append(values)
            return {key: torch.cat(parts).cpu().numpy() for key, parts in found.items()}

    def _dense(self, first, last):
        for starts, user, item in self.entries:
            matrix, span = torch.zeros(last - first, len(self.owner)), slice(starts[first], starts[last])
            matrix[user[span] - first, item[span]] = 1
            yield matrix

    def _layer(self, name, inputs):
        return linear(inputs, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _batch(self, history, truth):
        k, width, users = self.plan.k, self.plan.candidates, len(history)
        encoded = self._layer("encoder.1", self._layer("encoder.0", normalize(history)).tanh_())
        mu, sigma = encoded[:, None, :200], (encoded[:, None, 200:] / 2).exp()
        catalogue = self._layer("decoder.1", self._layer("decoder.0", mu[:, 0]).tanh_())
        noiseless, items = catalogue.masked_fill_(history > 0, -torch.inf).topk(width)
        weight, bias = self.weights["decoder.1.weight"][items], self.weights["decoder.1.bias"][items]

        hit, possible = truth.gather(1, items), truth.sum(1).clamp(max=k)
        gain, relevance = _scaled(noiseless).exp2() - 1, noiseless.softmax(1)
        best_dcg, best_quality = self.discount.cumsum(0)[possible.long() - 1], gain[:, :k] @ self.discount[:k]
        shares = normalize(torch.zeros(users, self.providers).index_add_(1, self.owner, history), p=1)
        tau = torch.special.entr(shares).sum(1).view(-1, 1, 1)
        by_column = self.discount[items.argsort().argsort()]

        for (noise, scale), cells in groupby(self.plan.cells, lambda cell: cell[:2]):
            draw = {"gaussian": torch.randn, "uniform": torch.rand}.get(noise)
            z = torch.addcmul(mu, draw(users, self.plan.rounds, 200), sigma, value=scale) if draw else mu
            scores = torch.baddbmm(bias[:, None], self._layer("decoder.0", z).tanh_(), weight.mT)
            order, p = scores.argsort(descending=True), scores.softmax(2)
            owner = self.owner[items][:, None].expand_as(p)
            best_of_owner = torch.zeros(*p.shape[:2], self.providers).scatter_reduce_(2, owner, p, "amax")
            leader = (best_of_owner.gather(2, owner) == p).float()
            for cell in cells:
                if cell.reranker == "none":
                    lists = order[..., :k]
                    by_rank = torch.empty_like(p).scatter_(2, order, torch.linspace(1, 0, width).expand_as(p))
                    yield (cell, "paper_unfairness"), (by_rank - _scaled(scores)).mean(1).abs().mean(1)
                    yield (cell, "paper_ndcg"), (scores.mean(1) * by_column).sum(1) / (noiseless * by_column).sum(1)
                else:
                    bonus = cell.strength / self.providers
                    boosted = (
                        p.addcmul(leader, tau, value=bonus) if cell.reranker == "pfar" else p.add(leader, alpha=bonus)
                    )
                    lists = boosted.topk(k).indices
                placed = torch.zeros(users, width, k).scatter_add_(1, lists, torch.ones(()).expand_as(lists))
                shown, discounted, attended = (placed @ self.worths).div_(p.shape[1]).unbind(2)
                yield (cell, "ndcg"), (discounted * hit).sum(1) / best_dcg
                yield (cell, "recall"), (shown * hit).sum(1) / possible
                yield (cell, "ndcg_quality"), (discounted * gain).sum(1) / best_quality
                yield (cell, "unfairness"), (attended - relevance).abs().sum(1) / 2
                yield (cell, "apcr"), leader.gather(2, lists).sum(2).mean(1) / self.providers


def _scaled(scores):
    lowest, highest = scores.aminmax(dim=-1, keepdim=True)
    return (scores - lowest) / (highest - lowest)
