"""Users' names, made safe to print."""

import re

# What could steer a terminal, or reorder the text around a name. Tabs and line ends are not among them.
CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff"
_UNPRINTABLE = re.compile(f"[\t\n{CONTROLS}]")


def printable(text: str) -> str:
    """On one line, with a space for each control character."""
    return _UNPRINTABLE.sub(" ", text)
