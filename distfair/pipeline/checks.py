"""Whatever can be refused before the data are read."""

import tempfile
from pathlib import Path

from distfair.errors import InputError
from distfair.job.schema import Job
from distfair.pipeline.recording import earlier_record
from distfair.storage.folder import Folder
from distfair.tracking import store


def check_output(job: Job, out: Folder | None) -> None:
    if job.tracking.enabled:
        store.uri_of(job)
    target = out or Folder(job.runs_folder)
    try:
        if target.is_local:
            nearest = next(path for path in (Path(target.root), *Path(target.root).parents) if path.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        if out:
            earlier_record(out, job)
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror or error}). Choose another folder.") from None
