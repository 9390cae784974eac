"""The columns of tables of users and items: several items to a cell, what ranks them, and what rates them."""

from distfair.reading import arrays, cells, datasets
from distfair.reading.columns.choice import Choice, Column
from distfair.reading.names import LIST_NAMES, RATING_AS_SCORE_NAMES, USUAL, WEAK_RANK_NAMES, plain


def find_several_items(choice: Choice) -> None:
    request, fields, separators = choice.request, choice.fields, choice.chosen.separators
    if "user" not in fields:
        return
    if separator := datasets.separator_of("user", fields["user"].name):
        separators["user"] = separator
    if "item" not in fields and "item" not in request.named:
        _take_list_as_items(choice)
    if "item" not in fields:
        return
    if separator := _item_separator(choice, fields["item"]):
        separators["item"] = separator
        for wanted in ("rating", "label", "rank", "score"):
            values = choice.values(fields[wanted]) if wanted in fields and not choice.holds_several(wanted) else []
            if values and not choice.numbers(fields[wanted]):
                separators[wanted] = cells.BRACKETS if cells.are_bracketed(values) else separator
        if not (request.settings.separator or choice.content.item_separator):
            undo = request.setting(layout="rows")
            choice.notes.append(f"each cell of {fields['item'].name!r} was split into items (to keep it whole: {undo})")
    if "time" in request.required and "time" not in fields and choice.holds_several("item"):
        choice.chosen.from_order.append("time")
        choice.notes.append("each user's items were taken to be in order of time")


def _take_list_as_items(choice: Choice) -> None:
    """A `prediction` is a score, unless its cells hold lists."""
    for column in (choice.all[at] for at in choice.header.among(LIST_NAMES)):
        if choice.is_list(column) or _item_separator(choice, column):
            if choice.fields.get("score") == column:
                del choice.fields["score"]
            choice.fields["item"] = column
            return


def _item_separator(choice: Choice, column: Column) -> str | None:
    settings, key = choice.request.settings, plain(column.name)
    if known := settings.separator or choice.content.item_separator:
        return known
    if settings.layout == "rows" or not arrays.is_text(choice.stored(column).type):
        return None
    values = choice.values(column, 50)
    is_plural = key in LIST_NAMES or key.endswith(("items", "ids", "list", "products"))
    separator = datasets.separator_of("item", column.name) or cells.guess_separator(values, is_plural)
    if separator is None:
        return None
    users = list(map(str, choice.values(choice.fields["user"])))
    # Where users have several rows, a cell of words is more likely one title.
    is_clear = separator == cells.BRACKETS or (is_plural and cells.guess_separator(values, is_plural=False))
    return (
        separator if is_clear or len(set(users)) == len(users) or choice.fields.keys() & {"round", "request"} else None
    )


def settle_order(choice: Choice) -> None:
    fields = choice.fields
    if score := fields.get("score"):
        key = plain(score.name.rpartition(".")[2])
        if "rank" in fields and not _is_position(choice, fields["rank"]):
            del fields["rank"]
        if any(key in group for group in USUAL["rank"]):  # As a score, it would reverse every list.
            fields["rank"] = fields.pop("score")
        elif key in RATING_AS_SCORE_NAMES and not choice.request.is_chosen("score"):
            _doubt_rating_as_score(choice, score)
    if "rank" in fields or choice.holds_several("score"):
        return
    if choice.holds_several("item"):
        choice.chosen.from_order.append("rank")
        choice.notes.append("each user's items were taken to be in order, best first")
    elif choice.request.role == "served":
        choice.refuse("has no column of positions", "Name it with", rank="NAME")
    elif not score:
        choice.refuse(
            "has neither rank nor score, so its lists have no order", "Add one, or name it with", score="NAME"
        )


def _is_position(choice: Choice, column: Column) -> bool:
    return choice.request.is_chosen("rank") or plain(column.name) not in WEAK_RANK_NAMES


def _doubt_rating_as_score(choice: Choice, rating: Column) -> None:
    """Some libraries call a prediction `rating`. Whole and half stars beside another order are the truth."""

    def has_fractions(column: Column) -> bool:
        return any(2 * value % 1 for value in choice.numbers(column))

    if has_fractions(rating):
        return
    if "rank" in choice.fields:
        del choice.fields["score"]
        choice.notes.append(f"{rating.name!r} looks like true ratings, so the ranks give the order")
    elif rival := next(filter(has_fractions, choice.unused()[:50]), None):
        problem = f"{rating.name!r} looks like true ratings, and {rival.name[:40]!r} could be the scores"
        choice.refuse(problem, "Choose with", score=rival.name)


def settle_ratings(choice: Choice) -> None:
    request = choice.request
    for column in choice.matches("rank") if request.role == "interactions" else []:
        if _is_position(choice, column) and choice.numbers(column):
            problem = f"has positions in {column.name!r}, so its rows look like what was shown, not what was chosen"
            choice.refuse(problem, "Measure such a log with `distfair audit`, or else ignore them with", rank=None)
    is_ignored = {**request.hinted, **request.named}.get("rating", "") is None
    if is_ignored or {"rating", "label"} & choice.fields.keys() or not (scores := choice.matches("score")):
        return
    score, values = scores[0], choice.numbers(scores[0])
    if request.role == "interactions" and values:
        remedy = "For scores, start from `distfair init`. For ratings, say"
        choice.refuse(f"{score.name!r} could be a model's scores or users' ratings", remedy, rating=score.name)
    # Other evaluators call a grade of relevance its score.
    if plain(score.name) == "score" and values and not any(value % 1 for value in values):
        choice.fields["rating"] = score
    elif values:
        remedy = request.setting(columns={"rating": score.name})
        choice.notes.append(f"{score.name!r} was ignored (to use it: {remedy})")
