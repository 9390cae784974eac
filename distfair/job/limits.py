"""Limits far above real use. Input beyond them is refused at once."""

JOB_FILE_BYTES = 1_000_000
JOB_NESTING = 20
JOB_VALUES = 200_000
CELLS = 20_000
ROUNDS = 1_000_000
LIST_LENGTH = 10_000
CELLS_TIMES_CANDIDATES = 100_000_000
CELLS_TIMES_ITEMS = 2_000_000_000
STRENGTH = 1e15
UNPACKED_BYTES = 500 * 10**9
SEGMENTS = 1_000
# A packed file may grow this many times, or to the size below, whichever is more. Real tables grow under 30 times.
PACKING_RATIO = 200
ANY_RATIO_BYTES = 2**26
