"""Writing tables, and reading them back as rows."""

import io
import pickle
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import polars as pl

from distfair.job.source import Source
from distfair.reading.counts import RowCounts
from distfair.reading.table import Table, open_table

ORDER = ("user", "item", "request", "provider", "rating", "label", "score", "rank", "round", "time")


class Read(NamedTuple):
    table: Table
    counts: RowCounts
    frame: pl.DataFrame

    @property
    def rows(self):
        return self.frame.select(name for name in ORDER if name in self.frame.columns).rows()

    @property
    def said(self):
        return " ".join([*self.table.notes, str(self.counts)])


def read(source, role="interactions", **options):
    """As workers do it: each piece travels, and is read alone."""
    table, counts, frames = open_table(Source.model_validate(source), role, **options), RowCounts(role=role), []
    for piece in table.pieces:
        own = RowCounts(role=role)
        frames += [batch.frame() for batch in pickle.loads(pickle.dumps(piece)).batches(own)]
        counts.add(own)
    frame = pl.concat(frames) if frames else pl.DataFrame()
    assert counts.kept == len(frame)
    return Read(table, counts, frame)


def written(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def saved(write, **options):
    """The bytes that one of a frame's `write_` methods gives."""
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(mode="w:gz", **members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def workbook(**sheets):
    import xlsxwriter

    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return buffer.getvalue()
