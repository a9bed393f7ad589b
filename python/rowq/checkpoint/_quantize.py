"""Quantizes a checkpoint, a few megabytes at a time."""

import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._rows import quantize_rows
from ..ir import RowFormat
from ._arrays import to_numpy, to_stored
from ._entry import Entry, PathLike, Tensor
from ._errors import CheckpointError, CheckpointWarning
from ._read import Checkpoint, open_checkpoint
from ._select import select
from ._write import Write, writing

_CHUNK_BYTES = 8 << 20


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
    where = f"{entry.source.path}: row {row} of {entry.name!r}"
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
    if entry.is_big_endian or entry.is_column_major:
        # safetensors has neither, so all of it is read and put in order.
        data = np.empty(entry.nbytes, np.uint8)
        entry.read_into(data.data, 0)
        if data.size:
            yield 0, to_stored(to_numpy(entry, data)).flatten().view(np.uint8)
        return
    for start in range(0, entry.nbytes, _CHUNK_BYTES):
        data = np.empty(min(_CHUNK_BYTES, entry.nbytes - start), np.uint8)
        entry.read_into(data.data, start)
        yield start, data


def _check_apart(checkpoint: Checkpoint, destination: PathLike) -> None:
    for file in checkpoint.files:
        if os.path.exists(destination) and os.path.samefile(file, destination):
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
    tensor. The scales of weights that are quantized already are packed only if named in full,
    and a `CheckpointWarning` lists the others. `progress` gets the bytes read so far and their
    total. After any error, `destination` is as it was.
    """
    if not RowFormat(format, 1, align).params:
        raise ValueError(f"{format} rows have no scale of their own; choose a format such as int8")
    with open_checkpoint(source) as checkpoint:
        _check_apart(checkpoint, destination)
        chosen, note = select(checkpoint, tensors, exclude)
        if note:
            warnings.warn(note, CheckpointWarning, stacklevel=2)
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
