"""Which column holds what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from distfair.errors import InputError

# Usual names, without case, spaces or punctuation. An earlier group wins; two matches in one group are ambiguous.
USUAL_NAMES = {
    "user": [
        "userid",
        "user",
        "uid userids useridx customerid memberid reviewerid visitorid",
        "users customer lenders",
    ],
    "item": [
        "itemid",
        "item",
        "parentasin",
        "iid itemidx asin movieid productid songid trackid loanid bookid articleid businessid isbn sku",
        "items movie product song track artistid",
    ],
    "rating": ["rating", "ratings stars overall plays playcount count weight"],
    "provider": [
        "provider providers providerid",
        "brand store seller vendor supplier publisher artist brandid sellerid vendorid artistid countryname",
        "genres genre",
    ],
    "weight": ["weight"],
    "score": ["score", "scores prediction pred logit relevance", "rating"],
    "round": ["round"],
    "rank": ["rank", "position"],
}


def plain(name: str) -> str:
    """`User ID`, `userId` and `user_id:token` are all `userid`."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", name.strip())).lower()


@dataclass(frozen=True)
class Request:
    """The fields wanted from a table."""

    role: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    named: Mapping[str, str | int | None] = field(default_factory=dict)  # by the user, for this table
    hinted: Mapping[str, str | int | None] = field(default_factory=dict)  # by the user, for whichever table has them
    others: bool = False  # also keep all other columns, under their own names

    def matches(self, wanted: str, names: Sequence[str]) -> list[int]:
        for given, binding in ((self.named, True), (self.hinted, False)):
            if wanted in given:
                choice = given[wanted]
                if isinstance(choice, str):
                    exact = [at for at, name in enumerate(names) if name.strip() == choice]
                    found = exact or [at for at, name in enumerate(names) if plain(name) == plain(choice)]
                else:
                    found = [choice - 1] if choice and choice <= len(names) and binding else []
                if found or binding or choice is None:
                    return found
        groups = (
            [at for at, name in enumerate(names) if plain(name) in group.split()] for group in USUAL_NAMES[wanted]
        )
        return next(filter(None, groups), [])

    def recognised(self, names: Sequence[str]) -> int:
        """How many of the required fields these would name, if they were a header."""
        return sum(
            bool(self.matches(each, names)) for each in self.required if not isinstance(self.named.get(each), int)
        )

    def locate(self, names: Sequence[str], label: str) -> dict[str, int]:
        places: dict[str, int] = {}
        filled = [at for at, name in enumerate(names) if name.strip()]
        for wanted in (*self.required, *self.optional):
            found = [at for at in self.matches(wanted, names) if at not in places.values()]
            if not found and wanted == "provider" and len(filled) == 2 and wanted not in self.named:
                others = {
                    *places.values(),
                    *(at for name in ("weight", "rating", "score") for at in self.matches(name, names)),
                }
                found = [at for at in filled if at not in others]
            remedy = f"Name it in the job, as in `columns: {{{wanted}: NAME}}`"
            if len(found) > 1:
                rivals = " and ".join(repr(names[at]) for at in found)
                raise InputError(f"{label}: {rivals} could each be the {wanted} column. {remedy}.")
            if found:
                places[wanted] = found[0]
            elif wanted in self.required or self.named.get(wanted) is not None:
                asked = f" {self.named[wanted]!r}" if self.named.get(wanted) else ""
                present = ", ".join(repr(names[at][:40]) for at in filled[:12])
                raise InputError(f"{label}: has no {wanted} column{asked} among {present}. {remedy}.")
        settled = {"rating", "score"} & {*places, *self.named}
        if self.role == "interactions" and not settled and (found := self.matches("score", names)):
            raise InputError(
                f"{label}: {names[found[0]]!r} could be a model's scores or users' ratings. For scores, start from"
                f" `distfair init`. For ratings, set data.columns.rating to it, or to null to ignore it."
            )
        if self.others:
            rest = {re.sub(r":(token|float)(_seq)?$", "", names[at].strip()): at for at in filled}
            places = {name: at for name, at in rest.items() if at not in places.values()} | places
        return places
