"""Each file format, behind one interface. A file's first bytes tell which it is."""

from collections.abc import Sequence

from distfair.reading.files import File, Opener
from distfair.reading.formats import columnar, delimited, json, lakes, text, workbooks
from distfair.reading.formats.content import Content
from distfair.reading.formats.reshaping import Matrix, Partitioned
from distfair.reading.request import Request


def open_file(file: File, opener: Opener, request: Request, expected: Sequence[str] = ()) -> Content | None:
    """None if the file is empty. `expected` are the columns of the table's first file."""
    content = _by_format(file, opener, request, [name for name in expected if name not in file.partition])
    if content and request.settings.layout == "matrix":
        content = Matrix(content, request)
    return Partitioned(content, file.partition) if content and file.partition else content


def _by_format(file: File, opener: Opener, request: Request, expected: Sequence[str]) -> Content | None:
    if file.snapshot:
        return lakes.open_snapshot(file)
    with opener.open(file) as stream:
        start = stream.read(text.HEAD_BYTES)
    if start.startswith(b"PAR1"):
        return columnar.Parquet(opener.seekable(file), file.size)
    if start.startswith(b"ARROW1"):
        return columnar.Feather(opener.seekable(file))
    if (start.startswith(b"ORC") and not start[3:100].isascii()) or file.name.endswith(".orc"):
        return columnar.Orc(opener.seekable(file))
    if start.startswith(workbooks.SIGNATURES):
        return workbooks.open_workbook(file, opener.seekable(file), request)
    lines = text.Text(file, opener, request, start)
    if json.looks_like_json(lines.start, file.name):
        return json.open_json(lines, request)
    return delimited.open_delimited(lines, request, expected)
