"""What to say of an error in a task."""

from distfair.storage.redaction import redact

LONGEST_CAUSE = 400


def cause_of(error: BaseException) -> str:
    """One line. Of a long text it keeps the end, where Ray and tracebacks put the cause."""
    text = " ".join(redact(str(error)).split())
    if len(text) > LONGEST_CAUSE:
        text = f"…{text[-LONGEST_CAUSE:]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
