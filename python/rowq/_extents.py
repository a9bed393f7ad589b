"""The one kernel behind every lookup in many tables, and where they lie in its buffer."""

import math
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from . import _native, ir
from ._arrays import Role, check_kept, integers
from ._calls import Fetch
from ._lookup import INDICES, OFFSETS, ROW_MAP, WEIGHTS, check_pooling, check_sizes, lookup_kernel
from ._packed import PackedRows
from ._places import Array, Place, place_of
from ._traversal import check_vector
from ._wrapping import to_bytes
from .ir import Field, RowFormat

_MAX_ALIGN = 16

#: Where a table's rows start in the buffer, how many they are, and where each of its separate
#: tensors starts. Zeros make all the extents of a batch equally long.
Extent = tuple[int, ...]


class Plan:
    """What a kernel knows of a batch. It hashes by identity, which is quick for any size."""

    is_built = False

    def __init__(self, formats: Sequence[RowFormat], features: Sequence[int], align: int) -> None:
        self.formats, self.features, self.align = formats, features, align


class BatchOptions(NamedTuple):
    plan: Plan
    mode: str
    include_last_offset: bool
    allow_pruned: bool
    bounds: str
    dtype: str


_plans: "weakref.WeakValueDictionary[object, Plan]" = weakref.WeakValueDictionary()


def get_plan(formats: tuple[RowFormat, ...], features: tuple[int, ...], align: int) -> Plan:
    """The same object for as long as a batch or a loaded kernel has it."""
    return _plans.setdefault((formats, features, align), Plan(formats, features, align))


def list_fields(format: RowFormat) -> tuple[Field, ...]:
    """One for each array of a table: its rows, and then its separate tensors."""
    return format.fields[0], *format.separate


def _measure_extents(formats: Iterable[RowFormat]) -> int:
    return 2 + max((len(format.separate) for format in formats), default=0)


@lookup_kernel(
    Role("tables", ("uint8",)),
    Role("extents", ("int64",)),
    INDICES,
    OFFSETS,
    WEIGHTS,
    ROW_MAP,
    integers("row_map_starts").optional(),
)
def _table_batch(
    options: BatchOptions,
    buffer: ir.Value,
    extents: ir.Value,
    indices: ir.Value,
    offsets: ir.Value,
    weights: ir.Value | None,
    row_map: ir.Value | None,
    row_map_starts: ir.Value | None,
) -> ir.Value:
    plan = options.plan
    check_vector(indices, "indices")
    check_vector(offsets, "offsets")
    check_pooling(options.mode, weights, indices)
    extents.shape = (len(plan.formats), _measure_extents(plan.formats))
    if row_map_starts:
        row_map_starts.shape = (len(plan.features) + 1,)
    plan.is_built = True
    return ir.batched_embedding_bag(
        [buffer],
        [indices],
        [offsets],
        mode=options.mode,
        formats=plan.formats,
        features=plan.features,
        extents=extents,
        extent_align=plan.align,
        row_map=row_map,
        row_map_starts=row_map_starts,
        weights=[weights] if weights else [],
        include_last_offset=options.include_last_offset,
        allow_pruned=options.allow_pruned,
        bounds=options.bounds,
        dtype=options.dtype,
    )


@_table_batch.fetches
def _plan_fetch(options: BatchOptions, arrays: Sequence[Array]) -> Fetch | None:
    if arrays[-2] is not None:
        # Behind a row map, an index does not say which page holds its row.
        return None
    features, formats = options.plan.features, options.plan.formats
    reads = [
        (feature, table, number and number + 1, field.row_bytes, field.height or 1 << 62)
        for feature, table in enumerate(features)
        for number, field in enumerate(list_fields(formats[table]))
    ]
    packed = np.array(reads, np.int64)
    return lambda operands: _native.fetch_batch(operands, packed, len(features))


def run_batch(
    options: BatchOptions,
    buffer: Array,
    extents: Array,
    indices: Array,
    offsets: Array,
    weights: Array = None,
    out: Array = None,
    row_map: Array = None,
    row_map_starts: Array = None,
) -> Array:
    operands = (buffer, extents, indices, offsets, weights, row_map, row_map_starts)
    try:
        return _table_batch.run(options, operands, out)
    except ValueError:
        features = len(options.plan.features)
        check_sizes(indices, offsets, weights, options.include_last_offset, features)
        raise


def list_bytes(table: PackedRows, name: str) -> list[Array]:
    """The arrays of `list_fields` as matrices of bytes, for a table from `_as_packed`."""
    parts, arrays = [to_bytes(table.data, name)], table.arrays()
    for field in table.row_format.separate:
        check_kept(array := arrays[field.name], name)
        parts.append(place_of(array).as_bytes(array if field.rank else array.reshape((1, 1))))
    return parts


def make_extents(
    formats: Sequence[RowFormat], counts: Iterable[int], starts: Iterable[int]
) -> tuple[Extent, ...]:
    """`starts` has one byte offset for each array of each table."""
    rest, width, extents = iter(starts), _measure_extents(formats), []
    for format, count in zip(formats, counts):
        extent = (next(rest), count, *(next(rest) for _ in format.separate))
        extents.append(extent + (0,) * (width - len(extent)))
    return tuple(extents)


def lay_out(
    formats: Sequence[RowFormat], counts: Sequence[int], step: int
) -> tuple[tuple[Extent, ...], int]:
    """Places tables of `counts` rows in turn, each array at a multiple of `step` bytes.

    Also gives the size of the buffer.
    """
    starts = [0]
    for format, count in zip(formats, counts):
        for field in list_fields(format):
            size = field.count_rows(count) * field.row_bytes
            starts.append(starts[-1] + size + -size % step)
    return make_extents(formats, counts, starts), starts[-1]


def find_extent_align(formats: Sequence[RowFormat], extents: Sequence[Extent], place: Place) -> int:
    """A power of two that divides every start, and that other row counts are likely to keep."""
    align = math.gcd(
        _MAX_ALIGN, *(start for first, _, *rest in extents for start in (first, *rest))
    )
    if place.driver and align == _MAX_ALIGN:
        return align
    # Tables that lie end to end, or are slices, start wherever their row counts put them.
    sizes = (field.row_bytes for format in set(formats) for field in list_fields(format))
    return math.gcd(align, *sizes)


def view_table(buffer: Array, format: RowFormat, extent: Extent) -> PackedRows:
    """The table at `extent` of a flat buffer of bytes, over the same memory."""
    place, (first, count, *rest), arrays = place_of(buffer), extent, {}
    for field, start in zip(list_fields(format), (first, *rest)):
        rows = field.count_rows(count)
        part = place.slice_rows(buffer, start, start + rows * field.row_bytes)
        # Tables keep scales of 8 bits as bytes.
        typed = part if field.dtype.startswith("float8") else place.reinterpret(part, field.dtype)
        arrays[field.name] = typed.reshape((rows, field.width)[: field.rank])
    data = arrays.pop("row")
    return PackedRows(data, format.name, columns=format.columns, align=format.align, **arrays)
