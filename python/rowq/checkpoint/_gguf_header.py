"""Walks the header of a GGUF file.

A vocabulary makes up nearly all of a header, so arrays are stepped over and never decoded.
Each count and length is checked against the file's size before anything is read or allocated.
"""

import os
import struct
from typing import Any, NamedTuple

from ._errors import CheckpointError
from ._source import File

MAGIC = b"GGUF"

_MAX_BYTES = 100_000_000
_MAX_KEYS = 1 << 16
_MAX_TENSORS = 1 << 17
_MAX_NAME_BYTES = (1 << 16) - 1
#: Strings in arrays must be visited one by one. The largest vocabularies have under a million.
_MAX_STRINGS = 1 << 22
_MAX_ARRAYS = 1 << 16
_MAX_DEPTH = 8
_MAX_RANK = 8
_WINDOW_BYTES = 1 << 16

#: The types of values, by their number.
_STRING, _ARRAY = 8, 9
_SCALARS = {
    number: struct.Struct("<" + letter)
    for number, letter in enumerate("BbHhIif?  Qqd")
    if number not in (_STRING, _ARRAY)
}
_U32, _U64 = struct.Struct("<I"), struct.Struct("<Q")


class TensorInfo(NamedTuple):
    name: str
    #: In NumPy's order, which is the reverse of the file's.
    shape: tuple[int, ...]
    type: int
    #: From the start of the data.
    offset: int


class Header(NamedTuple):
    #: The keys. An array is only a note of its length.
    values: dict[str, Any]
    tensors: list[TensorInfo]
    size: int


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise CheckpointError(f"has {count} {what}, but RowQ reads at most {limit}")


class _Cursor:
    def __init__(self, file: File) -> None:
        self._stream, self._size = file.open(), file.size
        self.position = self._strings = self._arrays = 0

    def _check(self, count: int) -> None:
        end = self.position + count
        if end > self._size:
            raise CheckpointError(
                f"is truncated or damaged: it has {self._size} bytes, "
                f"and its header needs at least {end}"
            )
        _check_limit(end, _MAX_BYTES, "bytes of header")

    def skip(self, count: int) -> None:
        self._check(count)
        self.position = self._stream.seek(self.position + count, os.SEEK_SET)

    def take(self, count: int) -> bytes:
        self._check(count)
        if len(data := self._stream.read(count)) < count:
            raise CheckpointError("was truncated while it was being read")
        self.position += count
        return data

    def take_number(self, kind: struct.Struct) -> Any:
        return kind.unpack(self.take(kind.size))[0]

    def take_name(self) -> str:
        self._check(length := self.take_number(_U64))
        _check_limit(length, _MAX_NAME_BYTES, "bytes in a name")
        try:
            return self.take(length).decode()
        except UnicodeDecodeError as error:
            raise CheckpointError(f"has a name that is not UTF-8: {error.object!r:.80}") from None

    def take_value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.take(self.take_number(_U64)).decode(errors="replace")
        if kind == _ARRAY:
            return f"[{self._skip_array(1)} values]"
        return self.take_number(_find_scalar(kind))

    def _skip_array(self, depth: int) -> int:
        self._arrays += 1
        _check_limit(self._arrays, _MAX_ARRAYS, "arrays")
        _check_limit(depth, _MAX_DEPTH, "levels of arrays")
        kind = self.take_number(_U32)
        count: int = self.take_number(_U64)
        if kind == _STRING:
            self._skip_strings(count)
        elif kind == _ARRAY:
            for _ in range(count):
                self._skip_array(depth + 1)
        else:
            self.skip(count * _find_scalar(kind).size)
        return count

    def _skip_strings(self, count: int) -> None:
        self._check(8 * count)
        self._strings += count
        _check_limit(self._strings, _MAX_STRINGS, "strings in arrays")
        unpack = _U64.unpack_from
        while count:
            # Each string takes at least 8 bytes, so no window reaches past the last.
            window = self.take(min(8 * count, _WINDOW_BYTES))
            at, last = 0, len(window) - 8
            while at <= last:
                at += 8 + unpack(window, at)[0]
                count -= 1
            self.skip(at - len(window))


def _find_scalar(kind: int) -> struct.Struct:
    if kind not in _SCALARS:
        raise CheckpointError(f"has a value of the unknown type {kind}")
    return _SCALARS[kind]


def _check_version(version: int) -> None:
    if version and not version & 0xFFFF:
        raise CheckpointError(
            "is a big-endian GGUF file; convert it with gguf-convert-endian, from the gguf package"
        )
    if version not in (2, 3):
        raise CheckpointError(f"has GGUF version {version}, but RowQ reads versions 2 and 3")


def _take_tensor(cursor: _Cursor) -> TensorInfo:
    name = cursor.take_name()
    _check_limit(rank := cursor.take_number(_U32), _MAX_RANK, f"dimensions in {name!r:.80}")
    *sizes, kind, offset = struct.unpack(f"<{rank}QIQ", cursor.take(8 * rank + 12))
    return TensorInfo(name, tuple(reversed(sizes)), kind, offset)


def read_header(file: File) -> Header:
    cursor = _Cursor(file)
    if (magic := cursor.take(len(MAGIC))) != MAGIC:
        raise CheckpointError(f"is not a GGUF file: it starts with {magic!r}")
    _check_version(cursor.take_number(_U32))
    _check_limit(tensor_count := cursor.take_number(_U64), _MAX_TENSORS, "tensors")
    _check_limit(key_count := cursor.take_number(_U64), _MAX_KEYS, "keys")
    values = {}
    for _ in range(key_count):
        if (key := cursor.take_name()) in values:
            raise CheckpointError(f"holds the key {key!r:.80} twice")
        try:
            values[key] = cursor.take_value(cursor.take_number(_U32))
        except CheckpointError as error:
            raise CheckpointError(f"{error}, at the key {key!r:.80}") from None
    tensors = [_take_tensor(cursor) for _ in range(tensor_count)]
    return Header(values, tensors, cursor.position)
