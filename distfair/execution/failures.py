"""What to say of an error in a task."""

from distfair.errors import InputError, RunError
from distfair.storage.redaction import redact

KEPT_START, KEPT_END = 100, 300


class TaskError(RunError):
    """A task failed for good. Its cause may quote anything, a user's id too, so only `summary` may be stored."""

    def __init__(self, what: str, cause: str) -> None:
        super().__init__(what, cause)
        self.summary = f"{what}: {cause.partition(':')[0]}"

    def __str__(self) -> str:
        return ": ".join(self.args)


def cause_of(error: BaseException) -> str:
    """One line. Of a long text it keeps mostly the end, where Ray and tracebacks put the cause."""
    text = " ".join(redact(str(error)).split())
    if len(text) > KEPT_START + KEPT_END:
        text = f"{text[:KEPT_START]} … {text[-KEPT_END:]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def run_error(task: str, error: BaseException) -> BaseException:
    """What to raise for an error in a task that ran in this process."""
    if isinstance(error, InputError | RunError | KeyboardInterrupt):
        return error
    failure = TaskError(f"{task} failed", cause_of(error))
    failure.__cause__ = error
    return failure
