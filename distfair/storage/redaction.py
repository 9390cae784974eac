"""Keep credentials in URIs out of logs, params and files."""

import re

_USER_INFO = re.compile(r"(?<=://)[^\s\"'?#]+@")
_QUERY_SECRET = re.compile(
    r"([?&;][\w.-]*(?:password|passwd|pwd|secret|token|key|sig|signature|credential)[\w.-]*=)[^\s&;\"']+", re.I
)


def redact(text: str) -> str:
    """Mask the user, the password and secret query values of every URI in `text`."""
    return _QUERY_SECRET.sub(r"\1***", _USER_INFO.sub("***@", text))
