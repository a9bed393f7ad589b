"""Where the tables lie in the weight buffer of FBGEMM's inference TBE."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._places import Array, outline, place_of
from .ir import RowFormat

_TABLE_ALIGN = 128
_ROW_ALIGNS = (16, 8, 4, 2, 32, 64, 128)
_SAMPLED_ROWS = 64
_MAX_DOWNLOAD = 1 << 20


class Span(NamedTuple):
    """The bytes of one table."""

    start: int
    end: int
    rows: int
    format: RowFormat


def lay_out(
    tables: Sequence[tuple[str, int, int]], align: int, starts: Sequence[int] | None
) -> list[Span]:
    spans, end = [], 0
    for index, (name, rows, columns) in enumerate(tables):
        format = RowFormat(name, columns, align)
        start = end + -end % _TABLE_ALIGN if starts is None else starts[index]
        end = start + rows * format.row_bytes
        spans.append(Span(start, end, rows, format))
    return spans


def _find_gaps(spans: Sequence[Span], size: int) -> list[tuple[int, int]]:
    """From the end of each table to the start of the next. Tables may share their bytes."""
    ends = dict(sorted(span[:2] for span in spans))
    return list(zip(ends.values(), [*list(ends)[1:], size]))


def _is_tight(gaps: Sequence[tuple[int, int]]) -> bool:
    return all(high - low < _TABLE_ALIGN for low, high in gaps)


def _has_zero_padding(memory: Array, padded: Span, plain: Span) -> bool:
    width = padded.format.row_bytes
    sample = memory[padded.start : padded.end].reshape(-1, width)[:_SAMPLED_ROWS]
    return not sample[:, plain.format.row_bytes :].any()


def check_unpadded(
    data: Array, tables: Sequence[tuple[str, int, int]], starts: Sequence[int] | None
) -> None:
    """Refuses a buffer that padded rows explain better. Nothing in it states its alignment."""
    size, place = data.shape[0], place_of(data)
    plain = lay_out(tables, 1, starts)
    gaps = _find_gaps(plain, size)
    if place.driver:
        memory = place.to_numpy(data) if size <= _MAX_DOWNLOAD else np.empty(0, np.uint8)
    else:
        memory = outline(data).view(np.uint8)
    skips_data = any(memory[low:high][: 32 * _TABLE_ALIGN].any() for low, high in gaps)
    if _is_tight(gaps) and not skips_data:
        return
    for align in _ROW_ALIGNS:
        padded = lay_out(tables, align, starts)
        padded_gaps = _find_gaps(padded, size)
        if padded_gaps == gaps or any(low > high for low, high in padded_gaps):
            continue
        if _is_tight(padded_gaps) or (
            skips_data and all(_has_zero_padding(memory, *pair) for pair in zip(padded, plain))
        ):
            raise ValueError(
                f"the buffer of {size} bytes seems to hold padded rows, as with align={align}: "
                "pass the TBE's row_alignment as align, or align=1 if rows are not padded"
            )
