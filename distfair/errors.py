"""The failures that users see as one line, not as a traceback."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the file, the field and the remedy. Exit code 2."""


class RunError(RuntimeError):
    """The input was fine, but the run could not finish. Exit code 3."""


class TrackingError(RunError):
    """MLflow could not be reached. The run folder is unharmed."""
