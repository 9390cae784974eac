"""Limits on tables, far above real use. Input beyond them is refused at once."""

LINE_BYTES = 2**24
COLUMNS = 100_000
ATTRIBUTES = 2_000  # of users, when none are chosen
# One JSON document is parsed whole. JSON Lines have no limit.
JSON_BYTES = 2**27
