"""Write one setting of a run as a policy to serve."""

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from distfair import __version__
from distfair.cells import BASELINE, Cell
from distfair.compute.sparse import CSR
from distfair.engine.inputs import Catalogue, Plan
from distfair.engine.priced import Priced
from distfair.errors import InputError
from distfair.job.load import load_cell
from distfair.prices.holders import Holders, as_matrix
from distfair.prices.reach import Reach
from distfair.prices.reranker import CellPrices, PricedReranker
from distfair.prices.vectors import make_vectors
from distfair.runs.run import Run, cell_of, is_cell
from distfair.serving.policy import FORMAT, ITEMS_FILE, POLICY_FILE, VECTORS_FILE, Policy
from distfair.serving.worth import WorthModel
from distfair.storage.folder import Folder


def export(run: Run | str | os.PathLike[str], cell: str | Cell, out: str | os.PathLike[str]) -> Policy:
    """Write all that serving needs for one setting of `balance`, `quota`, `far` or `pfar`.

    Args:
        run: A finished run, or its folder.
        cell: The setting as the run prints it, such as `"balance:0.2"`. Any noise in it is the server's to add.
        out: A new folder, or an earlier export, which is replaced.

    Returns:
        The policy, as `load_policy(out)` gives it.

    Example:
        >>> policy = distfair.export("runs/shop", "balance:0.2", "policy")
    """
    run, cell, folder = run if isinstance(run, Run) else Run.open(run), load_cell(cell), Folder(out)
    settings: dict[str, Any] = {"format": FORMAT, "version": __version__, "run": run.record.id, "cell": str(cell)}
    settings |= _settings(run, cell)
    if set(folder.names()) - {POLICY_FILE, ITEMS_FILE, VECTORS_FILE}:
        raise InputError(f"{folder}: holds other files. Export to a new or empty folder.")
    rows, providers = run.table("serving_items"), run.table("serving_providers")
    weights = None if providers["weight"].has_nulls() or providers.is_empty() else providers["weight"].to_numpy()
    catalogue = Catalogue(rows["key"].to_numpy(), _rows(rows["providers"], len(providers)), weights)
    # A test vector's scores stand for noisy ones too, so it is made without noise.
    plain = Cell(reranker=settings["kind"], strength=cell.strength)
    relevance = run.record.definitions.relevance
    plan = Plan((BASELINE, plain), (), settings["k"], 1, settings["candidates"], patience=1, relevance=relevance)

    items: dict[str, list] = {"item": rows["item"].to_list()}
    if settings["kind"] == "prices":
        reranker = _reranker(run, cell, settings, rows)
        [prices] = reranker.prices.values()
        plan = plan.with_reranker(plain.reranker, reranker)
        items["price"] = prices.of_bundles[reranker.bundle_of_item].tolist()
        items["key"] = (catalogue.keys >> np.uint64(32)).tolist()
        items |= {"bar": reranker.reach.bars.tolist()} if reranker.reach else {}
    else:
        settings |= {
            "providers": providers["provider"].to_list(),
            "weights": None if weights is None else weights.tolist(),
        }
        items["providers"] = rows["providers"].to_list()
    policy = Policy(settings, items)
    vectors = make_vectors(plan, catalogue, items["item"], *settings.pop("typical_scores", (0.0, 1.0)))
    policy.check(vectors)
    # The settings go last, so that a folder is never taken for a policy while it is half written.
    folder.remove(POLICY_FILE)
    for name, content in ((ITEMS_FILE, items), (VECTORS_FILE, vectors), (POLICY_FILE, settings)):
        folder.write(name, json.dumps(content, indent=1 if name == POLICY_FILE else None).encode())
    return policy


def _settings(run: Run, cell: Cell) -> dict[str, Any]:
    if run.record.models:
        example = f"{run.folder.shown}/models/{run.record.models[0]}"
        raise InputError(f"{run.folder.shown}: holds several models. Give a model's own folder, such as {example}.")
    if not run.has("serving_policies"):
        raise InputError(
            f"{run.folder}: has nothing to export. Run a job with balance, quota, far or pfar in this release."
        )
    policies = run.table("serving_policies")
    if len(found := policies.filter(is_cell(cell))):
        return json.loads(found["policy"][0])
    cells = [cell_of(row) for row in policies.iter_rows(named=True)]
    alike = [each for each in cells if each.reranker == cell.reranker]
    alike.sort(key=lambda each: (each[:2] != cell[:2], abs((each.strength or 0) - (cell.strength or 0))))
    choices = map(str, alike[:3]) if alike else dict.fromkeys(each.reranker for each in cells)
    problem = "cannot be exported" if cell in run.record.cells else f"is not a setting of {run.folder}"
    raise InputError(f"cell: {cell} {problem}. Choose {'' if alike else 'a setting of '}{' or '.join(choices)}.")


def _reranker(run: Run, cell: Cell, settings: dict[str, Any], rows: pl.DataFrame) -> PricedReranker:
    prices = run.table("prices").filter(is_cell(cell))["price"].to_numpy()
    holders = Holders(as_matrix(_rows(rows[f"holders of {cell.reranker}"], len(prices))))
    reach = Reach(settings["reach"], rows[f"bar of {cell.reranker}"].to_numpy()) if settings["reach"] else None
    reranker = PricedReranker(Priced(), WorthModel(**settings["worth"]), holders.bundle_of_item, reach)
    found = CellPrices(holders.bundle_prices(prices), settings["jitter"])
    return replace(reranker, prices={("none", None, cell.strength or 0.0): found})


def _rows(lists: pl.Series, width: int) -> CSR:
    starts, columns = np.append(0, lists.list.len().cum_sum()).astype(np.int64), lists.to_arrow().flatten().to_numpy()
    return CSR(starts, columns, np.ones(len(columns), np.float32), width)
