"""A metric that misbehaves on cue, inside real workers. Its cues are files in the folder that FAULTS names."""

import os
import time
from pathlib import Path

BETTER = "higher"


def measure(tally, users):
    cues = Path(os.environ.get("FAULTS", "no such folder"))
    if (cues / "raise").exists() and (users.keys % 200 == 0).any():
        raise ZeroDivisionError("on cue")
    time.sleep(0.25 * (cues / "slow").exists())
    return tally.providers
