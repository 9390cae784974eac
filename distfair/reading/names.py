"""The usual names of columns, and which columns of a header they match."""

import re
from collections.abc import Sequence
from functools import lru_cache

from distfair.reading import datasets
from distfair.reading.request import Request

# Without case, spaces or punctuation. An earlier group wins; two matches in one group are ambiguous.
_USUAL = {
    "user": [
        "userid",
        "user",
        "uid userids useridx customerid memberid reviewerid visitorid",
        "users customer",
        "qid queryid query userindex userkey clientid accountid",
    ],
    "item": [
        "itemid",
        "item",
        " ".join(datasets.ITEM_NAMES),
        "iid itemidx asin movieid productid songid trackid loanid bookid articleid businessid isbn sku",
        "items movie product song track artistid",
        "docid docno documentid corpusid itemindex itemkey contentid videoid listingid",
        "itemids itemlist itemidlist productids products",
        "recommendeditems recommendeditem recommendeditemid predicteditem",
    ],
    "rating": ["rating", "ratings stars overall plays playcount count weight"],
    "label": [
        "label",
        "clicked click isclick isclicked clicks relevance relevant isrelevant rel",
        "purchased converted liked ispositive ispurchased bought target",
    ],
    "provider": [
        "provider providers providerid",
        "brand store seller vendor supplier publisher artist brandid sellerid vendorid artistid",
        "brands brandname sellername storename artistname",
    ],
    "weight": ["weight"],
    "score": ["score", "scores prediction predictions pred logit", "relevance", "rating ratings"],
    "round": ["round"],
    "rank": ["rank", "position", "ranking pos slot rnk itemrank recrank predrank predictedrank modelrank"],
    "request": ["request requestid", "list listid slate slateid", "round"],
    "time": [
        "time timestamp",
        "ts datetime eventtime eventtimestamp eventts unixtime unixreviewtime servedat",
        "createdat date eventdate tdat",
        "dt day",
    ],
    "id": ["id"],
    "vector": ["embedding", "embeddings vector factors features emb"],
    "bias": ["bias itembias"],
}
USUAL = {wanted: [frozenset(group.split()) for group in groups] for wanted, groups in _USUAL.items()}
USUAL["user"].insert(4, frozenset(datasets.USER_NAMES))
USUAL["provider"][1] |= frozenset(datasets.PROVIDER_NAMES)
USUAL["provider"].insert(2, frozenset(datasets.GENRE_NAMES))
USUAL["id"] = [*USUAL["user"][:2], *USUAL["item"][:2], *USUAL["id"], *USUAL["user"][2:], *USUAL["item"][2:]]
# Any name for a prediction comes before this group and those after it.
WEAK_SCORE_NAMES = USUAL["score"][2]
RATING_AS_SCORE_NAMES = USUAL["score"][3]
# These may mean much else, so they count only where a table has no other order.
WEAK_RANK_NAMES = USUAL["rank"][2]

# These name the items only where their cells hold several.
LIST_NAMES = frozenset(
    "prediction predictions recommendations recommended recs sequence history groundtruth labels truth topk".split()
)
PREDICTION = re.compile(
    r"(?!true|actual|real|observed).*(score|predicted|prediction|pred|probability|logit)s?"
    r"|(pred|predicted|prediction|est|estimated?)(rating|value|relevance|proba?|ctr)?|proba?|[yr]hat|p?ctr|pclick"
)
_TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?$")


def without_type(name: str) -> str:
    return _TYPE_SUFFIX.sub("", name.strip())


@lru_cache(4096)
def plain(name: str) -> str:
    """`User ID`, `userId` and `user_id:token` are all `userid`."""
    return re.sub(r"[\W_]", "", without_type(name[:200])).lower()


class Header:
    """Column names. Those of nested fields have dots, as in `recommendations.item`."""

    def __init__(self, names: Sequence[str], request: Request) -> None:
        self.names, self.request = names, request
        self.keys = [plain(name) for name in names]
        self.leaves: list[str] = []  # looked at only if the whole names lack something
        if any("." in name for name in names) and not all(map(self.matches, request.required)):
            self.leaves = [plain(name.rpartition(".")[2]) for name in names]

    def matches(self, wanted: str) -> list[int]:
        """The places of the columns that could be this field."""
        for given, binding in ((self.request.named, True), (self.request.hinted, False)):
            if wanted in given:
                found = self._chosen(given[wanted], binding)
                if found or binding or given[wanted] is None:
                    return found
        for keys in (self.keys, self.leaves):
            if found := _usual_places(wanted, keys):
                return found
        # In a table with one kind of id, `id` can mean nothing else.
        is_only_id = wanted == self.request.required[0] and self.request.role in ("embeddings", "users", "providers")
        return self.among(frozenset(["id"])) if is_only_id else []

    def among(self, keys: frozenset[str]) -> list[int]:
        return [at for at, key in enumerate(self.keys) if key in keys]

    def recognised(self) -> int:
        """How many of the required fields have a name here."""
        by_name = (wanted for wanted in self.request.required if not isinstance(self.request.named.get(wanted), int))
        return sum(bool(self.matches(wanted)) for wanted in by_name)

    def _chosen(self, choice: str | int | None, binding: bool) -> list[int]:
        if isinstance(choice, str):
            exact = [at for at, name in enumerate(self.names) if name.strip() == choice]
            return exact or [at for at, name in enumerate(self.names) if plain(name) == plain(choice)]
        return [choice - 1] if choice and choice <= len(self.names) and binding else []


def _usual_places(wanted: str, keys: list[str]) -> list[int]:
    for group in USUAL[wanted]:
        if group is WEAK_SCORE_NAMES and (found := [at for at, key in enumerate(keys) if PREDICTION.fullmatch(key)]):
            return found
        if not group.isdisjoint(keys):
            return [at for at, key in enumerate(keys) if key in group]
    return []
