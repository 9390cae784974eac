"""A prepared table: its pieces, each sorted by user. It is named by the input's content, and reused."""

import io
import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from distfair.data.pieces import Contents, PieceSorter
from distfair.data.store import Arrays, Block, Layout
from distfair.data.vocabulary import union
from distfair.data.workspace import Workspace, mark_used
from distfair.errors import InputError
from distfair.execution.stage import Stage, WorkerContext
from distfair.reading.counts import RowCounts
from distfair.reading.table import Piece, Table
from distfair.storage.digests import digest
from distfair.storage.folder import Folder

# Raise it when reading or sorting changes, so that tables prepared before are not reused.
PREPARING_VERSION = 1
MANIFEST_FILE = "table.json"
SECONDS_PER_BYTE = 2e-8


@dataclass(frozen=True)
class PreparedTable:
    table: Table
    blocks: list[Block]
    contents: Contents

    @property
    def label(self) -> str:
        return self.table.label

    @property
    def digest(self) -> str:
        """Of its rows, whatever their order or the files' format."""
        return digest(self.contents.rows, self.contents.row_hashes)

    def users_only(self) -> "PreparedTable":
        """Its users and how many rows each has, without their columns."""

        def narrowed(block: Block) -> Block:
            kept = [label for label in block.layouts if label == "rows.starts" or not label.startswith("rows.")]
            return replace(block, layouts={label: block.layouts[label] for label in kept})

        return replace(self, blocks=[narrowed(block) for block in self.blocks])

    def some_users(self) -> pl.Series:
        """For an example in a message."""
        block = self.blocks[0]
        return pl.Series(block.read(0, min(block.users, 10_000), ["id"])["id"].text()).sort()

    def has_user(self, key: int) -> bool:
        return any(len(block.read_keys(range(key, key + 1), ["key"])["key"]) for block in self.blocks)


def prepare_table(table: Table, sorter: PieceSorter, workspace: Workspace) -> PreparedTable:
    if workspace.tables is None or table.in_memory:
        blocks, contents = _sorted(table, sorter, workspace, workspace.scratch and workspace.scratch / uuid.uuid4().hex)
    else:
        folder = workspace.tables / f"{sorter.role}-{_recipe(table, sorter, workspace)}"
        mark_used(folder)
        if not (found := _reused(folder, workspace)):
            _save_manifest(folder, *(found := _sorted(table, sorter, workspace, folder)))
        blocks, contents = found
    contents.counts.source = table.label
    if not contents.rows:
        cause = f"no row is left ({contents.counts})" if contents.counts.read else "has no rows"
        remedy = "Check the export" + (", or lower min_rating" if sorter.min_rating is not None else "")
        raise InputError(f"{table.label}: {cause}. {remedy}.")
    return PreparedTable(table, blocks, contents)


class _PieceStage(Stage[int, Any]):
    """Tasks are the numbers of a table's pieces."""

    def __init__(self, table: Table) -> None:
        self.pieces, self.source = table.pieces, table.label
        self.locations = None if table.in_memory else table.locations

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"pieces": []} if self.locations is None else {})

    def reads(self) -> list[str] | None:
        return self.locations

    def work(self, piece: Piece) -> Any:
        raise NotImplementedError

    def load(self, task: int) -> Any:
        return self.work(self.pieces[task])

    def start(self, worker: WorkerContext) -> Callable[[Any], Any]:
        return lambda loaded: loaded

    def describe(self, task: int) -> str:
        return f"piece {task} of {self.source}"


class _Fingerprint(_PieceStage):
    def work(self, piece: Piece) -> str:
        return piece.fingerprint()

    def save(self, task: int, output: str) -> tuple[int, str]:
        return task, output


Sorted = tuple[dict[int, Block], Contents]


class _SortPieces(_PieceStage):
    def __init__(self, table: Table, sorter: PieceSorter, folder: Folder | None) -> None:
        super().__init__(table)
        self.label, self.sorter, self.folder = f"Reading {sorter.role}", sorter, folder

    def writes(self) -> list[str] | None:
        return [self.folder.absolute] if self.folder else None

    def work(self, piece: Piece) -> tuple[Arrays | None, Contents]:
        return self.sorter(piece)

    def save(self, task: int, output: tuple[Arrays | None, Contents]) -> Sorted:
        arrays, contents = output
        return {task: Block.save(arrays, self.folder, f"{task:07}.arrays")} if arrays else {}, contents

    @staticmethod
    def combine(one: Sorted, other: Sorted) -> Sorted:
        return one[0] | other[0], one[1] + other[1]


def _sorted(
    table: Table, sorter: PieceSorter, workspace: Workspace, folder: Folder | None
) -> tuple[list[Block], Contents]:
    if not table.pieces:
        return [], Contents(RowCounts(role=sorter.role))
    stage = _SortPieces(table, sorter, folder)
    results = workspace.map(stage, range(len(table.pieces)), SECONDS_PER_BYTE * max(table.size, 1))
    blocks, contents = reduce(stage.combine, results)
    contents.items = union([contents.items])
    if len(table.pieces) > 1:  # Pieces finish in any order.
        contents.counts.dropped = dict(sorted(contents.counts.dropped.items(), reverse=True))
    return [block for _, block in sorted(blocks.items())], contents


def _recipe(table: Table, sorter: PieceSorter, workspace: Workspace) -> str:
    fingerprints = sorted(workspace.map(_Fingerprint(table), range(len(table.pieces))))
    return digest(PREPARING_VERSION, sorter, fingerprints)[:20]


class _CheckBlocks(Stage[Block, bool]):
    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def reads(self) -> list[str]:
        return [self.folder.absolute]

    def load(self, task: Block) -> bool:
        return task.is_intact()

    def start(self, worker: WorkerContext) -> Callable[[bool], bool]:
        return bool


def _save_manifest(folder: Folder, blocks: list[Block], contents: Contents) -> None:
    frames = {"items": contents.items.to_frame(), "spellings": contents.spellings}
    digests = {}
    for name, frame in frames.items():
        if frame is not None:
            frame.write_parquet(buffer := io.BytesIO())
            folder.write(f"{name}.parquet", buffer.getvalue())
            digests[name] = digest(frame)
    described = {
        "blocks": [(block.users, block.layouts, block.name, block.checksum) for block in blocks],
        "counts": contents.counts.model_dump(),
        "magnitudes": contents.magnitudes.tolist(),
        "frames": digests,
        "plain": {name: getattr(contents, name) for name in ("rows", "row_hashes", "ranges", "values")},
    }
    text = json.dumps(described)
    folder.write(MANIFEST_FILE, f"{digest(text)}\n{text}".encode())


def _reused(folder: Folder, workspace: Workspace) -> tuple[list[Block], Contents] | None:
    """None unless the folder holds the whole table, undamaged."""
    with suppress(OSError, ValueError, pl.exceptions.PolarsError):
        expected, text = folder.read(MANIFEST_FILE).decode().split("\n")
        described = json.loads(text)
        if digest(text) != expected:
            return None
        frames = {name: pl.read_parquet(folder.read(f"{name}.parquet")) for name in described["frames"]}
        blocks = [
            Block(users, {label: Layout(*each) for label, each in layouts.items()}, None, folder, name, checksum)
            for users, layouts, name, checksum in described["blocks"]
        ]
        same_frames = {name: digest(frame) for name, frame in frames.items()} == described["frames"]
        if same_frames and all(list(workspace.map(_CheckBlocks(folder), blocks))):
            return blocks, Contents(
                RowCounts(**described["counts"]),
                items=frames["items"].to_series(),
                magnitudes=np.array(described["magnitudes"]).reshape(-1, 3),
                spellings=frames.get("spellings"),
                **described["plain"],
            )
    return None
