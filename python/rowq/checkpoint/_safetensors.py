"""The safetensors header, and what RowQ records in its metadata."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..ir import RowFormat
from ._entry import DTYPES, Contents, Entry, Tensor, is_count, to_shape
from ._errors import CheckpointError
from ._source import File

#: The version of the record under `_RECORD`. Readers refuse a newer one.
VERSION = 1
MAX_HEADER_BYTES = 100_000_000

_METADATA = "__metadata__"
_RECORD = "rowq"
_CACHE_LINE = 64


def _to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"{key!r} appears twice")
        result[key] = value
    return result


def parse_object(text: bytes | str, what: str) -> dict[str, Any]:
    try:
        result = json.loads(text, object_pairs_hook=_to_object)
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(result, dict):
        raise CheckpointError(f"{what} is not a JSON object: {result!r:.80}")
    return result


def _to_entry(name: str, fields: Any, file: File, data_start: int) -> Entry:
    if not isinstance(fields, dict):
        raise CheckpointError(f"the header does not describe {name!r}: {fields!r:.80}")
    dtype, span = fields.get("dtype"), fields.get("data_offsets")
    if not isinstance(dtype, str) or dtype not in DTYPES:
        raise CheckpointError(f"{name!r} has the unknown dtype {dtype!r:.80}")
    shape = to_shape(fields.get("shape"), name)
    if not isinstance(span, list) or len(span) != 2 or not all(map(is_count, span)):
        raise CheckpointError(f"the data_offsets of {name!r} are not two offsets: {span!r:.80}")
    entry = Entry(name, dtype, shape, source=file, offset=data_start + span[0])
    if (span[1] - span[0]) * 8 != math.prod(shape) * entry.bits:
        raise CheckpointError(
            f"{name!r} is {dtype}{list(shape)}, which does not fill its data_offsets {span}"
        )
    return entry


def _check_coverage(entries: Sequence[Entry], data_start: int, size: int) -> None:
    end = data_start
    for entry in sorted(entries, key=lambda entry: (entry.offset, entry.nbytes)):
        if entry.offset != end:
            raise CheckpointError(
                f"{entry.name!r} starts at byte {entry.offset}, but the data before it end at {end}"
            )
        end += entry.nbytes
    if end > size:
        raise CheckpointError(f"is truncated: it has {size} bytes of {end}")
    if end < size:
        raise CheckpointError(f"has {size - end} bytes after its last tensor")


def _to_table(entry: Entry, fields: Any) -> Entry:
    try:
        format = RowFormat(fields["format"], fields["columns"], fields["align"])
    except (KeyError, TypeError, ValueError) as error:
        raise CheckpointError(f"the row format of {entry.name!r} is unusable: {error}") from None
    check_format(format, entry.name)
    if entry.dtype != "U8" or entry.shape[-1:] != (format.row_bytes,):
        raise CheckpointError(
            f"{entry.name!r} is {entry.dtype}{list(entry.shape)}, but {format.name} rows of "
            f"{format.columns} columns take {format.row_bytes} bytes"
        )
    return dataclasses.replace(entry, format=format)


def check_format(format: RowFormat, name: str) -> None:
    if not format.params:
        raise CheckpointError(f"{name!r}: {format.name} rows hold no scale of their own")


def _mark_tables(entries: dict[str, Entry], text: str) -> None:
    record = parse_object(text, "the rowq metadata")
    version, tables = record.get("version"), record.get("tables")
    if is_count(version) and record["version"] > VERSION:
        raise CheckpointError(
            f"has checkpoint version {version}, but this RowQ reads up to {VERSION}: upgrade it"
        )
    if not is_count(version) or version != VERSION or not isinstance(tables, dict):
        raise CheckpointError(f"the rowq metadata lacks a version or tables: {text!r:.80}")
    for name, fields in tables.items():
        if name not in entries:
            raise CheckpointError(f"the rowq metadata names {name!r}, which is not in the file")
        entries[name] = _to_table(entries[name], fields)


def read(file: File) -> Contents:
    """The tensors, and the metadata that is not RowQ's."""
    stream, size = file.open(), file.size
    length = int.from_bytes(stream.read(8), "little")
    if 8 + length > size:
        raise CheckpointError(f"is truncated: it has {size} bytes, and its header {8 + length}")
    header = parse_object(stream.read(length), "the header")
    metadata = header.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(v, str) for v in metadata.values()):
        raise CheckpointError(f"the metadata is not a map of strings: {metadata!r:.80}")
    entries = {name: _to_entry(name, fields, file, 8 + length) for name, fields in header.items()}
    _check_coverage(list(entries.values()), 8 + length, size)
    if _RECORD in metadata:
        _mark_tables(entries, metadata.pop(_RECORD))
    return Contents(entries, metadata)


def lay_out(tensors: Sequence[Tensor], metadata: Mapping[str, str]) -> tuple[bytes, dict[str, int]]:
    """The bytes before the data, and the offset of each tensor in the file."""
    if _RECORD in metadata or not all(isinstance(s, str) for s in (*metadata, *metadata.values())):
        raise ValueError(
            f"metadata must map strings other than 'rowq' to strings: {metadata!r:.80}"
        )
    tables = {
        tensor.name: {"format": format.name, "columns": format.columns, "align": format.align}
        for tensor in tensors
        if (format := tensor.format)
    }
    record = json.dumps({"version": VERSION, "tables": tables})
    header: dict[str, Any] = {_METADATA: {**metadata, _RECORD: record}}

    # The format allows no gaps. In this order, every tensor is aligned without them.
    starts, end = {}, 0
    for tensor in sorted(tensors, key=lambda tensor: -math.gcd(tensor.nbytes, _CACHE_LINE)):
        if not isinstance(tensor.name, str) or tensor.name == _METADATA:
            raise ValueError(f"{tensor.name!r} cannot be the name of a tensor")
        starts[tensor.name], end = end, end + tensor.nbytes
    for tensor in tensors:
        span = [starts[tensor.name], starts[tensor.name] + tensor.nbytes]
        header[tensor.name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": span}

    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % _CACHE_LINE)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(f"the header would take {len(text)} bytes, more than safetensors allows")
    prefix = len(text).to_bytes(8, "little") + text
    return prefix, {name: len(prefix) + start for name, start in starts.items()}
