"""Text in any encoding, as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import IO

import chardet
import pyarrow as pa

from distfair.errors import InputError
from distfair.reading import limits
from distfair.reading.files import File, Opener
from distfair.reading.formats.content import SAMPLE_ROWS, WHOLE, Part
from distfair.reading.request import Request

HEAD_BYTES, BLOCK_BYTES = 2**17, 2**23
LEAST_HEAD_LINES = 20
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# To chardet, a few of these make a file binary.
_CONTROLS = bytes([*range(1, 9), 11, 12, *range(14, 32)])
_LINE_END = re.compile(rb"\r\n?|\n")


def _detect(data: bytes) -> str | None:
    if data.isascii() and b"\0" not in data:
        return "ascii"
    data = data if b"\0" in data else data.translate(None, _CONTROLS)
    found = chardet.detect(data, max_bytes=len(data), include_encodings=ENCODINGS)["encoding"]
    return found and codecs.lookup(found).name


class Text:
    def __init__(self, file: File, opener: Opener, request: Request, start: bytes) -> None:
        self.file, self.opener, self.request = file, opener, request
        encoding = request.settings.encoding or _detect(start)
        if not encoding:
            formats = "Parquet, delimited text, JSON or a workbook"
            raise InputError(f"{file.label}: is not {formats}. Save it as one of them.")
        self.encoding = codecs.lookup(encoding).name
        self.start = start.decode(self.encoding, "replace").lstrip("\ufeff")
        self.notes = []
        if self.encoding == "cp1252" and not request.settings.encoding:
            self.notes = [f"its text was read as Windows-1252 (for another: {request.setting(encoding='cp1251')})"]
        # In these, a byte that looks like a line's end is one.
        self.is_bytewise = self.encoding in ("ascii", "utf-8", "utf-8-sig", "cp1252")
        self.can_be_cut = file.can_be_cut and self.is_bytewise

    def head(self) -> list[str]:
        """The first lines, with their ends."""
        lines: list[str] = []
        filled = size = 0
        with closing(self.blocks(size=HEAD_BYTES)) as blocks:
            for block in blocks:
                for line in block.splitlines(keepends=True):
                    lines.append(line.decode())
                    filled += not line.isspace()
                    if filled == SAMPLE_ROWS:
                        return lines
                size += len(block)
                if filled >= LEAST_HEAD_LINES or (filled and size > limits.LINE_BYTES):
                    break
        return lines

    def open(self) -> IO[bytes]:
        stream = self.opener.open(self.file)
        if self.is_bytewise:
            return stream
        native = stream if isinstance(stream, pa.NativeFile) else pa.PythonFile(stream, "r")
        return pa.transcoding_input_stream(native, self.encoding, "utf-8")

    def blocks(
        self, part: Part = WHOLE, row_start: re.Pattern = _LINE_END, size: int = 0
    ) -> Generator[bytes, None, None]:
        """A part runs from the end of one match of `row_start` to the next part's, so that parts never overlap."""
        if part.number and not self.can_be_cut:
            return
        with self.open() as stream:
            left = None
            if part.parts > 1 and self.can_be_cut:
                start, end = (self._cut(stream, at, row_start) for at in part.of(self.file.size))
                stream.seek(start)
                left = end - start
            for block in self._whole_lines(stream, left, size or BLOCK_BYTES):
                yield self.as_utf8(block)

    def as_utf8(self, block: bytes) -> bytes:
        if block.isascii():
            return block
        block = block.removeprefix(codecs.BOM_UTF8)
        if self.encoding == "ascii":  # Only the head was seen.
            self.encoding = "cp1252" if _detect(block) == "cp1252" else "utf-8"
            self.notes += ["its text was read as Windows-1252"] if self.encoding == "cp1252" else []
        text = block.decode("cp1252" if self.encoding == "cp1252" else "utf-8")
        return text.encode() if self.encoding == "cp1252" else block

    def _cut(self, stream: IO[bytes], offset: int, row_start: re.Pattern) -> int:
        if offset in (0, self.file.size):
            return offset
        for pattern, size in ((row_start, HEAD_BYTES), (_LINE_END, limits.LINE_BYTES + 2)):
            stream.seek(offset)
            if match := pattern.search(window := stream.read(size)):
                return offset + match.end()
        self._check_length(len(window))
        return self.file.size

    def _whole_lines(self, stream: IO[bytes], left: int | None, size: int) -> Iterator[bytes]:
        begun = bytearray()
        while chunk := stream.read(size if left is None else min(size, left)):
            left = None if left is None else left - len(chunk)
            first = _LINE_END.search(chunk)
            self._check_length(len(begun) + (first.start() if first else len(chunk)))
            end = (chunk.rfind(b"\n") + 1) or (chunk.rfind(b"\r") + 1)
            if end:
                yield b"".join([begun, memoryview(chunk)[:end]])
                begun.clear()
            begun += memoryview(chunk)[end:]
        if begun:
            yield bytes(begun) + b"\n"

    def _check_length(self, length: int) -> None:
        if length > limits.LINE_BYTES:
            problem = f"has a line longer than the limit of {limits.LINE_BYTES // 2**20} MB"
            raise InputError(f"{self.file.label}: {problem}. Give each row a line of its own, or save it as Parquet.")
