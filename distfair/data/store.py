"""A block: the arrays of some users, in the order of their keys. It is in memory or in a file, and never changes."""

import math
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from distfair.data.user_rows import UserRows
from distfair.storage.folder import Folder

# Inputs of up to this size are prepared in the driver's memory, where files would only cost time.
MEMORY_BYTES = 2**25
ALL_KEYS = 2**64

# An array with an entry for each user, or UserRows. Every block has "key".
Arrays = dict[str, Any]
Reader = Callable[[str, int, int], np.ndarray]


class Layout(NamedTuple):
    """Where an array lies in its file."""

    dtype: str
    shape: tuple[int, ...]
    offset: int


@dataclass(frozen=True)
class Block:
    users: int
    layouts: dict[str, Layout]
    arrays: dict[str, np.ndarray] | None = field(default=None, repr=False)  # if it is in memory
    folder: Folder | None = None
    name: str = ""
    checksum: int = 0

    @classmethod
    def save(cls, arrays: Arrays, folder: Folder | None, name: str) -> "Block":
        flat, layouts, offset = dict(_flattened(arrays)), {}, 0
        for label, array in flat.items():
            layouts[label] = Layout(array.dtype.str, array.shape, offset)
            offset += array.nbytes
        if folder is None:
            return cls(len(arrays["key"]), layouts, flat)
        checksum = 0
        with folder.output(name) as stream:
            for array in flat.values():
                content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
                stream.write(content)
                checksum = zlib.crc32(content, checksum)
        return cls(len(arrays["key"]), layouts, None, folder, name, checksum)

    def is_intact(self) -> bool:
        assert self.folder
        return self.folder.has(self.name) and zlib.crc32(self.folder.read(self.name)) == self.checksum

    def read(self, start: int, stop: int, only: Collection[str] | None = None) -> Arrays:
        with self._opened() as read:
            return self._users(read, start, stop, only)

    def read_keys(self, keys: range, only: Collection[str] | None = None) -> Arrays:
        """The users whose key lies in a range."""
        with self._opened() as read:
            return self._users(read, self._place(read, keys.start), self._place(read, keys.stop), only)

    def _users(self, read: Reader, start: int, stop: int, only: Collection[str] | None) -> Arrays:
        found: Arrays = {}
        for label in self.layouts:
            name, _, column = label.partition(".")
            if only is not None and name not in only:
                continue
            if not column:
                found[name] = read(label, start, stop)
            elif column == "starts":
                starts = read(label, start, stop + 1)
                found[name] = UserRows(starts - starts[0], {})
            else:
                found[name].columns[column] = read(label, starts[0], starts[-1])
        return found

    def _place(self, read: Reader, key: int) -> int:
        """Of the first user with at least this key. Keys are uniform, so few of them need reading."""
        if key in (0, ALL_KEYS):
            return self.users if key else 0
        expected, margin = self.users * key // ALL_KEYS, 4 * math.isqrt(self.users) + 1
        start, stop = max(expected - margin, 0), min(expected + margin, self.users)
        place = start + int(np.searchsorted(read("key", start, stop), np.uint64(key)))
        if (start < place or start == 0) and (place < stop or stop == self.users):
            return place
        return int(np.searchsorted(read("key", 0, self.users), np.uint64(key)))

    @contextmanager
    def _opened(self) -> Iterator[Reader]:
        if (arrays := self.arrays) is not None:
            yield lambda label, start, stop: arrays[label][start:stop]
            return
        assert self.folder
        with self.folder.open(self.name) as file:

            def read(label: str, start: int, stop: int) -> np.ndarray:
                dtype, (_, *shape), offset = self.layouts[label]
                array = np.empty((stop - start, *shape), dtype)
                if array.size:
                    file.seek(offset + int(start) * array[0].nbytes)
                    if file.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
                        raise OSError(f"{self.folder}/{self.name} was cut short while in use")
                return array

            yield read


def _flattened(arrays: Arrays) -> Iterator[tuple[str, np.ndarray]]:
    for name, part in arrays.items():
        if isinstance(part, UserRows):
            yield f"{name}.starts", part.starts
            yield from ((f"{name}.{column}", values) for column, values in part.columns.items())
        else:
            yield name, part
