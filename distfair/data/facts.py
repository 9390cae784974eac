"""What a run records of its data."""

from pydantic import BaseModel

from distfair.reading.counts import RowCounts


class DataFacts(BaseModel):
    accounts: list[RowCounts] = []
    notes: list[str] = []
    generated: bool = False
    # After filtering, before the split.
    interactions: int = 0
    users: int = 0
    items: int = 0
    heldout_users: int = 0
    # What was evaluated.
    evaluated_users: int = 0
    catalogue: int = 0
    providers: int = 0
    class_bounds: tuple[float, float] | None = None  # the least history of a regular user, and of a dedicated one
    history_rows: int | None = None
    truth_rows: int | None = None
    users_with_list: int | None = None
    segment_users: dict[str, int] = {}
    lists: int | None = None  # in a log of served lists
    split: str = ""  # in words
    # By role: a digest of each table's rows, whatever their order or file format.
    digests: dict[str, str] = {}
    dated: list[str] = []  # the roles whose path holds {date} or {yesterday}

    @property
    def truth_is_clicks(self) -> bool:
        """Whether all truth came from the labels in a log of served lists."""
        return bool(self.lists and self.truth_rows) and not self.digests.keys() & {"truth", "interactions"}
