"""Many tables pooled in one call."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _native, _tbe, ir
from ._arrays import check_kept, flatten
from ._calls import check_out
from ._dtypes import FLOATS, DTypeLike, to_choice, to_dtype, to_integer
from ._extents import (
    BatchOptions,
    Extent,
    find_extent_align,
    get_plan,
    lay_out,
    list_bytes,
    list_fields,
    make_extents,
    run_batch,
)
from ._packed import PackedRows, spell_out
from ._places import NUMPY, Array, Place, Region, TorchPlace, place_of
from ._table import Table
from ._tracers import eager
from ._wrapping import to_bytes
from .ir import RowFormat

_GATHERED_ALIGN = 16


def _find_place(arrays: Sequence[Array], owners: Sequence[int]) -> Place:
    places = [place_of(array) for array in arrays]
    chosen = next((place for place in places if place is not NUMPY), NUMPY)
    for index, place in zip(owners, places):
        if place is not chosen and (place.driver or chosen.driver):
            raise ValueError(f"table {index} is on {place.name}, but another on {chosen.name}")
    if chosen.driver == "vulkan" and len(arrays) > 1:
        raise ValueError(
            "on Vulkan the tables must share a buffer: use TableBatch.from_buffer, "
            "or rowq.to_device on a batch of host tables"
        )
    return chosen


def _reread(table: Table, rows: PackedRows) -> RowFormat:
    """The other format that fits a table of one row, whose scale may be its own or all rows'."""
    block = table._storage.layout.block
    if not block or len(rows) != 1:
        return rows.row_format
    return spell_out(table, None if block[0] else 1).row_format


class TableBatch:
    """Pools many tables in one call, which shares them among threads or over a GPU.

    `tables` are tables or float arrays, of any kinds, widths and formats; dense ones are not
    copied. `features` names the table that each of the T features reads; by default there
    is one per table. With `allow_pruned` the index -1 is a pruned row, as in FBGEMM.
    """

    #: Formats that give the same values as `_formats`, and that more rows might call for.
    _other_formats: tuple[RowFormat, ...] = ()

    def __init__(
        self,
        tables: Sequence[Table | Array],
        *,
        mode: str,
        features: Sequence[int] | None = None,
        include_last_offset: bool = True,
        allow_pruned: bool = False,
        bounds: str = "error",
        out_dtype: DTypeLike = "float32",
    ) -> None:
        if isinstance(tables, Table):
            raise TypeError(f"tables must be a sequence of tables, got {tables!r}")
        given = [Table.of(table, f"table {index}") for index, table in enumerate(tables)]
        rows = [table._as_packed(f"table {index}") for index, table in enumerate(given)]
        #: Each table's rows and then its separate tensors, as matrices of bytes; or one buffer.
        self._arrays = tuple(a for i, t in enumerate(rows) for a in list_bytes(t, f"table {i}"))
        self._extents: tuple[Extent, ...] | None = None
        self._other_formats = tuple(map(_reread, given, rows))
        self._configure(
            [table.row_format for table in rows],
            mode,
            features,
            include_last_offset,
            allow_pruned,
            bounds,
            out_dtype,
        )

    @classmethod
    def from_buffer(
        cls,
        buffer: Array,
        tables: Sequence[tuple[str, int, int]],
        *,
        mode: str,
        align: int | None = None,
        table_offsets: Sequence[int] | None = None,
        features: Sequence[int] | None = None,
        include_last_offset: bool = True,
        allow_pruned: bool = False,
        bounds: str = "error",
        out_dtype: DTypeLike = "float32",
    ) -> "TableBatch":
        """Reads a TBE weight buffer in place.

        Each of `tables` is (format, rows, columns), and `align` is TBE's row alignment.
        Without it rows are not padded, and a buffer that seems to have padded ones is refused.
        `table_offsets` gives the byte at which each starts; by default that is the next
        multiple of 128, as in FBGEMM.
        """
        data = flatten(to_bytes(buffer, "buffer"))
        if table_offsets is not None and len(table_offsets) != len(tables):
            raise ValueError(f"got {len(table_offsets)} table_offsets for {len(tables)} tables")
        specs = []
        for index, table in enumerate(tables):
            if not isinstance(table, tuple | list) or len(table) != 3:
                raise TypeError(f"table {index} must be (format, rows, columns), got {table!r:.80}")
            format, count, columns = table
            specs.append((format, to_integer(count, "a table's rows"), columns))
        if table_offsets is not None:
            table_offsets = [to_integer(start, "a table's offset") for start in table_offsets]
        spans = _tbe.lay_out(specs, 1 if align is None else align, table_offsets)
        for index, (start, end, _, row) in enumerate(spans):
            if row.separate:
                raise ValueError(
                    f"table {index} is {row.preset}, whose parameters lie outside its rows: "
                    "pass PackedRows to TableBatch"
                )
            if not 0 <= start <= end <= data.shape[0]:
                raise ValueError(
                    f"table {index} takes bytes {start} to {end} of a buffer of {data.shape[0]}"
                )
        if align is None:
            _tbe.check_unpadded(data, specs, table_offsets)
        self = cls.__new__(cls)
        self._arrays, self._extents = (data,), tuple((s.start, s.rows) for s in spans)
        formats = [span.format for span in spans]
        self._configure(
            formats, mode, features, include_last_offset, allow_pruned, bounds, out_dtype
        )
        return self

    def _configure(
        self,
        formats: Sequence[RowFormat],
        mode: str,
        features: Sequence[int] | None,
        include_last_offset: bool,
        allow_pruned: bool,
        bounds: str,
        out_dtype: DTypeLike,
    ) -> None:
        chosen = range(len(formats)) if features is None else features
        self._formats = tuple(formats)
        self._features = tuple(to_integer(table, "a feature") for table in chosen)
        if not self._features:
            raise ValueError("a batch needs at least 1 table and 1 feature, got 0")
        for table in self._features:
            if not 0 <= table < len(formats):
                raise ValueError(f"features must name tables 0 to {len(formats) - 1}, got {table}")
        self._settings = (
            to_choice(mode, "mode", ("sum", "mean", "max")),
            bool(include_last_offset),
            bool(allow_pruned),
            to_choice(bounds, "bounds", ir.BOUNDS),
            to_dtype(out_dtype, "out_dtype", FLOATS).name,
        )
        self._bind()

    def _locate(self) -> object:
        """Changes if a table has moved, as torch's do in `share_memory_`."""
        return _native.locations(self._arrays) or [
            (place_of(array).address(array), array.shape) for array in self._arrays
        ]

    def _list_owners(self) -> list[int]:
        """The table that each of `_arrays` belongs to, unless they are one buffer."""
        return [index for index, format in enumerate(self._formats) for _ in list_fields(format)]

    def _group_arrays(self, arrays: Sequence[Array]) -> list[list[Array]]:
        """The arrays of each table, which still have the shapes that its format calls for."""
        rest = iter(arrays)
        groups = [[next(rest) for _ in list_fields(format)] for format in self._formats]
        for index, (group, format) in enumerate(zip(groups, self._formats)):
            for array, field in zip(group, list_fields(format)):
                check_kept(array, f"table {index}")
                rows = field.count_rows(group[0].shape[0]) if group[0].ndim else None
                if array.shape != (rows, field.row_bytes) or not place_of(array).is_dense(array):
                    raise ValueError(f"a table has been reshaped in place, to {array.shape}")
        return groups

    def _span_arrays(self, place: Place) -> tuple[Region, tuple[Extent, ...]]:
        """Addresses the tables as one buffer, so that no code depends on their number."""
        groups = self._group_arrays(self._arrays)
        starts = [place_of(array).address(array) for array in self._arrays]
        spans = [(start, start + array.nbytes) for start, array in zip(starts, self._arrays)]
        low = min((start for start, end in spans if end > start), default=0)
        high = max((end for start, end in spans if end > start), default=0)
        self._spans = np.array(spans).T
        offsets = [start - low if end > start else 0 for start, end in spans]
        extents = make_extents(self._formats, [group[0].shape[0] for group in groups], offsets)
        return Region(self._arrays, low, "uint8", (high - low,), place, scattered=True), extents

    def _bind(self) -> None:
        place = _find_place(self._arrays, self._list_owners())
        buffer, extents = self._arrays[0], self._extents
        if extents is None:
            buffer, extents = self._span_arrays(place)
        align = find_extent_align(self._formats, extents, place)
        readings = dict.fromkeys((self._formats, self._other_formats or self._formats))
        plans = [get_plan(formats, self._features, align) for formats in readings]
        # One that has a kernel will do. Otherwise the first call compiles for both.
        plans = [plan for plan in plans if plan.is_built][:1] or plans
        can_move = self._extents is None and isinstance(place, TorchPlace)
        # One assignment, so that other threads see all of it or none.
        self._bound = (
            self._locate() if can_move else None,
            BatchOptions(plans[0], *self._settings),
            plans[1] if len(plans) > 1 else None,
            buffer,
            place.from_numpy(np.array(extents, np.int64)),
        )

    @property
    def features(self) -> tuple[int, ...]:
        """The number of the table that each feature reads."""
        return self._features

    @property
    def widths(self) -> tuple[int, ...]:
        """How many columns of the result each feature takes."""
        return tuple(self._formats[table].columns for table in self._features)

    @eager
    def __call__(
        self, indices: Array, offsets: Array, per_sample_weights: Array = None, *, out: Array = None
    ) -> Array:
        """Gives [B, sum of widths]. Bag b of feature t starts at `offsets[t * B + b]`."""
        location = self._bound[0]
        if location is not None and location != self._locate():
            self._bind()
        _, options, spare, buffer, extents = self._bound
        if out is not None and self._extents is None:
            self._check_apart(out)
        if spare and not spare.is_built:
            other = options._replace(plan=spare)
            run_batch(other, buffer, extents, indices, offsets, per_sample_weights)
        return run_batch(options, buffer, extents, indices, offsets, per_sample_weights, out)

    def _check_apart(self, out: Array) -> None:
        """The runtime sees only the span of all tables, so this check is made here."""
        check_out(out)
        if not place_of(out).is_dense(out):
            return
        start = place_of(out).address(out)
        starts, ends = self._spans
        hits = np.flatnonzero((starts < start + out.nbytes) & (start < ends))
        if hits.size:
            raise ValueError(f"out overlaps table {self._list_owners()[hits[0]]}")

    def _gather(self, arrays: Sequence[Array]) -> dict[str, Any]:
        """The state of a batch with a copy of `arrays` in one buffer, which a binding can span."""
        place, counts = place_of(arrays[0]), [len(group[0]) for group in self._group_arrays(arrays)]
        extents, size = lay_out(self._formats, counts, _GATHERED_ALIGN)
        whole = np.zeros(size, np.uint8)
        starts = itertools.chain.from_iterable(
            (extent[0], *extent[2 : 2 + len(format.separate)])
            for extent, format in zip(extents, self._formats)
        )
        for start, array in zip(starts, arrays):
            whole[start : start + array.nbytes] = place.to_numpy(array).reshape(-1)
        return {"_arrays": (place.from_numpy(whole),), "_extents": extents}

    def map_arrays(self, function: Callable[[Array], Array]) -> "TableBatch":
        """The same batch, with the bytes of each array or the buffer passed through `function`."""
        result = TableBatch.__new__(TableBatch)
        arrays = tuple(to_bytes(function(array), "a table") for array in self._arrays)
        is_split = len(arrays) > 1 and place_of(arrays[0]).driver == "vulkan"
        moved = self._gather(arrays) if is_split else {"_arrays": arrays}
        result.__setstate__({**self.__getstate__(), **moved})
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_bound"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind()

    def __repr__(self) -> str:
        return f"<TableBatch of {len(self._formats)} tables and {len(self._features)} features>"
