"""Generated interactions with real structure: taste clusters, a long tail, and providers of unequal size."""

import numpy as np
import polars as pl

TASTES = 12
BRANDS = "Alder Birch Cedar Dogwood Elm Fir Ginkgo Hazel Ironwood Juniper Katsura Larch Maple Nutmeg Oak Pine".split()


def generate(users: int = 4000, items: int = 900, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Interactions, providers and users."""
    rng = np.random.default_rng(seed)
    taste = rng.integers(TASTES, size=items)
    appeal = -np.log(rng.permutation(items) + 15)
    liking = rng.dirichlet(np.full(TASTES, 0.15), users)
    # Adding Gumbel noise and taking the largest draws items without replacement.
    utility = appeal + np.log(liking[:, taste] + 0.004) + rng.gumbel(size=(users, items))
    counts = (5 + rng.lognormal(2.6, 0.7, users)).astype(int).clip(max=items // 3)
    user, item = np.nonzero((-utility).argsort(1).argsort(1) < counts[:, None])

    # Large brands own more of the hits, and each taste has a brand that specialises in it.
    pull = -0.3 * np.arange(len(BRANDS)) * (1 + 0.5 * (appeal - appeal.mean()))[:, None]
    pull[np.arange(items), taste] += 2.5
    brand = (pull + rng.gumbel(size=pull.shape)).argmax(1)
    user_ids, item_ids = (
        pl.Series([f"{prefix}{n}" for n in range(size)]) for prefix, size in (("u", users), ("i", items))
    )
    region = np.where(liking.argmax(1) < TASTES // 3, "north", "south")
    return {
        "interactions": pl.DataFrame({"user": user_ids.gather(user), "item": item_ids.gather(item)}),
        "providers": pl.DataFrame({"item": item_ids, "provider": np.array(BRANDS)[brand]}),
        "users": pl.DataFrame({"user": user_ids, "region": region}),
    }
