"""Quantizes a checkpoint, a few megabytes at a time."""

import fnmatch
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._rows import quantize_rows
from ..ir import RowFormat
from ._entry import CheckpointError, Entry, PathLike, Tensor
from ._read import Checkpoint, open_checkpoint
from ._write import Write, writing

_CHUNK_BYTES = 8 << 20
_FLOATS = ("F32", "F16", "BF16", "F64")


class TableReport(NamedTuple):
    """What quantization did to one table."""

    name: str
    shape: tuple[int, ...]
    bytes_before: int
    bytes_after: int
    #: The largest difference between a value and what it decodes to.
    max_error: float
    #: The norm of all differences, over the norm of the table.
    relative_error: float


def _is_table(entry: Entry) -> bool:
    return entry.dtype in _FLOATS and len(entry.shape) == 2 and entry.shape[1] > 0


def _match(checkpoint: Checkpoint, pattern: str) -> list[Entry]:
    if pattern in checkpoint.entries:
        return [checkpoint.entries[pattern]]
    found = [e for e in checkpoint.entries.values() if fnmatch.fnmatchcase(e.name, pattern)]
    if not found:
        raise ValueError(f"no tensor matches {pattern!r}; `rowq inspect` lists them")
    return found


def _select(
    checkpoint: Checkpoint, tensors: Sequence[str] | None, exclude: Sequence[str]
) -> set[str]:
    chosen = {e.name for e in checkpoint.entries.values() if _is_table(e) and tensors is None}
    for pattern in _to_patterns(tensors or ()):
        found = _match(checkpoint, pattern)
        if not any(map(_is_table, found)):
            first = found[0]
            kind = "packed already" if first.format else f"{first.dtype}{list(first.shape)}"
            raise ValueError(f"{pattern!r} matches no 2-D float tensor: {first.name!r} is {kind}")
        chosen.update(entry.name for entry in found if _is_table(entry))
    for pattern in _to_patterns(exclude):
        chosen.difference_update(entry.name for entry in _match(checkpoint, pattern))
    if not chosen:
        raise ValueError(f"{checkpoint.files[0].name}: leaves no 2-D float tensor to quantize")
    return chosen


def _to_patterns(patterns: Sequence[str]) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) else patterns


def _read_rows(entry: Entry, first: int, count: int) -> NDArray[Any]:
    rows, columns = entry.shape
    size = entry.bits // 8
    if entry.is_column_major:
        data = np.empty((columns, count * size), np.uint8)
        for column in range(columns):
            entry.read_into(data[column].data, (column * rows + first) * size)
    else:
        data = np.empty((count, columns * size), np.uint8)
        entry.read_into(data.reshape(-1).data, first * columns * size)
    if entry.dtype == "BF16":
        # The upper half of an f32, so NumPy needs no bfloat16.
        return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    values = data.view(f"{'>' if entry.is_big_endian else '<'}f{size}")
    return values.T if entry.is_column_major else values


def _explain(entry: Entry, row: int, values: NDArray[Any], format: RowFormat) -> CheckpointError:
    where = f"{entry.file.name}: row {row} of {entry.name!r}"
    columns = np.flatnonzero(~np.isfinite(values))
    if columns.size:
        value = "NaN" if np.isnan(values[columns[0]]) else values[columns[0]]
        return CheckpointError(f"{where} holds {value} in column {columns[0]}")
    return CheckpointError(
        f"{where} spans {values.min():g} to {values.max():g}, "
        f"which overflows the {format.params[0]} parameters of {format.name} rows"
    )


def _sum_squares(values: NDArray[Any]) -> float:
    return float(np.einsum("ij,ij->", values, values, dtype=np.float64))


def _quantize_table(
    entry: Entry, format: RowFormat, write: Write, advance: Callable[[int], None]
) -> TableReport:
    rows, columns = entry.shape
    step = max(_CHUNK_BYTES // max(4 * columns, format.row_bytes), 1)
    signal = noise = worst = 0.0
    for first in range(0, rows, step):
        stored = _read_rows(entry, first, min(step, rows - first))
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.ascontiguousarray(stored, np.float32)
            packed = quantize_rows(values, format.name, align=format.align, check=False)
            errors = packed.dequantize()
            errors -= values
        # A row that cannot be represented decodes to NaN.
        noise += _sum_squares(errors)
        if not math.isfinite(noise):
            row = int(np.isfinite(errors).all(axis=1).argmin())
            raise _explain(entry, first + row, stored[row], format)
        signal += _sum_squares(values)
        worst = max(worst, float(errors.max()), -float(errors.min()))
        write(entry.name, first * format.row_bytes, packed.data)
        advance(stored.size * entry.bits // 8)
    relative = math.sqrt(noise / signal) if signal else 0.0
    size = rows * format.row_bytes
    return TableReport(entry.name, entry.shape, entry.nbytes, size, worst, relative)


def _read_bytes(entry: Entry) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    for start in range(0, entry.nbytes, _CHUNK_BYTES):
        data = np.empty(min(_CHUNK_BYTES, entry.nbytes - start), np.uint8)
        entry.read_into(data.data, start)
        yield start, data


def _check_apart(checkpoint: Checkpoint, destination: PathLike) -> None:
    for file in checkpoint.files:
        if os.path.exists(destination) and os.path.samefile(file.name, destination):
            raise ValueError(
                f"{os.fspath(destination)}: is an input, whose float values would be lost"
            )


def quantize(
    source: PathLike,
    destination: PathLike,
    format: str,
    *,
    tensors: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    align: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> list[TableReport]:
    """Copies a checkpoint into one safetensors file, with the chosen tensors packed.

    `tensors` and `exclude` are names or shell patterns; the default is every 2-D float
    tensor. `progress` gets the bytes read so far and their total. After any error,
    `destination` is as it was.
    """
    if not RowFormat(format, 1, align).params:
        raise ValueError(f"{format} rows have no scale of their own; choose a format such as int8")
    with open_checkpoint(source) as checkpoint:
        _check_apart(checkpoint, destination)
        chosen = _select(checkpoint, tensors, exclude)
        entries = list(checkpoint.entries.values())
        formats = {
            e.name: RowFormat(format, e.shape[1], align) for e in entries if e.name in chosen
        }
        outputs = [
            Tensor(e.name, "U8", (e.shape[0], row.row_bytes), row)
            if (row := formats.get(e.name))
            else e
            for e in entries
        ]
        done, total = 0, sum(entry.nbytes for entry in entries)

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(done, total)

        reports = []
        with writing(destination, outputs, checkpoint.metadata) as write:
            for entry in entries:
                if entry.name in formats:
                    reports.append(_quantize_table(entry, formats[entry.name], write, advance))
                    continue
                for start, data in _read_bytes(entry):
                    write(entry.name, start, data)
                    advance(data.size)
    return reports
