"""Many tables pooled in one call."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _native, _tbe, ir
from ._affine import Quantized
from ._arrays import Role, adopt, check_kept, flatten
from ._bags import FLOAT_TABLE
from ._calls import check_out
from ._dtypes import FLOATS, DTypeLike, name_of, to_choice, to_dtype, to_integer
from ._lookup import (
    INDICES,
    OFFSETS,
    WEIGHTS,
    check_pooling,
    check_sizes,
    check_vector,
    lookup_kernel,
)
from ._places import NUMPY, Array, Place, Region, TorchPlace, place_of
from ._rows import PackedRows, RowCodes, to_bytes
from ._tracers import eager
from .ir import RowFormat

_MAX_ALIGN = 16


class _Plan:
    """What a kernel knows of a batch. It hashes by identity, which is quick for any size."""

    def __init__(self, formats: Sequence[RowFormat], features: Sequence[int], align: int) -> None:
        self.formats, self.features, self.align = formats, features, align


_plans: "weakref.WeakValueDictionary[object, _Plan]" = weakref.WeakValueDictionary()


def _get_plan(formats: tuple[RowFormat, ...], features: tuple[int, ...], align: int) -> _Plan:
    """The same object for as long as a batch or a loaded kernel has it."""
    return _plans.setdefault((formats, features, align), _Plan(formats, features, align))


@lookup_kernel(Role("tables", ("uint8",)), Role("extents", ("int64",)), INDICES, OFFSETS, WEIGHTS)
def _table_batch(
    options: Any,
    buffer: ir.Value,
    extents: ir.Value,
    indices: ir.Value,
    offsets: ir.Value,
    weights: ir.Value | None,
) -> ir.Value:
    plan, mode, include_last_offset, allow_pruned, bounds, dtype = options
    check_vector(indices, "indices")
    check_vector(offsets, "offsets")
    check_pooling(mode, weights, indices)
    extents.shape = (len(plan.formats), 2)
    return ir.batched_embedding_bag(
        [buffer],
        [indices],
        [offsets],
        mode=mode,
        formats=plan.formats,
        features=plan.features,
        extents=extents,
        extent_align=plan.align,
        weights=[weights] if weights else [],
        include_last_offset=include_last_offset,
        allow_pruned=allow_pruned,
        bounds=bounds,
        dtype=dtype,
    )


def _to_rows(table: Any, index: int) -> PackedRows:
    if not isinstance(table, PackedRows | RowCodes | Quantized):
        values = adopt(table, FLOAT_TABLE._replace(name=f"table {index}"))
        if values.ndim != 2:
            raise ValueError(f"table {index} must have 2 dimensions, got {values.ndim}")
        data = place_of(values).as_bytes(values)
        return PackedRows(data, name_of(values.dtype), columns=values.shape[1])
    if not isinstance(table, PackedRows) or table.scale is not None:
        raise TypeError(
            f"table {index} is {table!r}, but a batch takes floats, or packed rows "
            "that hold their own scale, as from quantize_rows"
        )
    if table.data.ndim != 2:
        raise ValueError(f"table {index} must have 2 dimensions, got {table.data.ndim}")
    return table


def _find_place(arrays: Sequence[Array]) -> Place:
    places = [place_of(array) for array in arrays]
    chosen = next((place for place in places if place is not NUMPY), NUMPY)
    for index, place in enumerate(places):
        if place is not chosen and (place.driver or chosen.driver):
            raise ValueError(f"table {index} is on {place.name}, but another on {chosen.name}")
    if chosen.driver == "vulkan" and len(arrays) > 1:
        raise ValueError(
            "on Vulkan the tables must share a buffer: use TableBatch.from_buffer, "
            "or rowq.to_device on a batch of host tables"
        )
    return chosen


def _gather(tables: Sequence[Array]) -> dict[str, Any]:
    """The state of a batch with a copy of `tables` in one buffer, which one binding can span."""
    place = place_of(tables[0])
    starts = [0]
    for table in tables:
        starts.append(starts[-1] + table.nbytes + -table.nbytes % _MAX_ALIGN)
    whole = np.zeros(starts[-1], np.uint8)
    for start, table in zip(starts, tables):
        whole[start : start + table.nbytes] = place.to_numpy(table).reshape(-1)
    extents = tuple((start, len(table)) for start, table in zip(starts, tables))
    return {"_arrays": (place.from_numpy(whole),), "_extents": extents}


class TableBatch:
    """Pools many tables in one parallel region or one GPU launch.

    `tables` are `PackedRows` or float arrays, of any widths and formats; dense ones are not
    copied. `features` names the table that each of the T features reads; by default there
    is one per table. With `allow_pruned` the index -1 is a pruned row, as in FBGEMM.
    """

    def __init__(
        self,
        tables: Sequence[PackedRows | Array],
        *,
        mode: str,
        features: Sequence[int] | None = None,
        include_last_offset: bool = True,
        allow_pruned: bool = False,
        bounds: str = "error",
        out_dtype: DTypeLike = "float32",
    ) -> None:
        if isinstance(tables, PackedRows | RowCodes | Quantized):
            raise TypeError(f"tables must be a sequence of tables, got {tables!r}")
        rows = [_to_rows(table, index) for index, table in enumerate(tables)]
        self._arrays = tuple(to_bytes(table.data, f"table {i}") for i, table in enumerate(rows))
        self._extents: tuple[tuple[int, int], ...] | None = None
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
        for index, (start, end, _, _) in enumerate(spans):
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

    def _bind(self) -> None:
        """Addresses the tables as one buffer, so that no code depends on their number."""
        place = _find_place(self._arrays)
        buffer, extents = self._arrays[0], self._extents
        if extents is None:
            for index, (array, format) in enumerate(zip(self._arrays, self._formats)):
                check_kept(array, f"table {index}")
                if array.shape[1:] != (format.row_bytes,) or not place_of(array).is_dense(array):
                    raise ValueError(f"a table has been reshaped in place, to {array.shape}")
            starts = [place_of(array).address(array) for array in self._arrays]
            spans = [(s, s + a.nbytes) for s, a in zip(starts, self._arrays) if a.nbytes]
            low = min((start for start, _ in spans), default=0)
            high = max((end for _, end in spans), default=0)
            self._spans = np.array([[s, s + a.nbytes] for s, a in zip(starts, self._arrays)]).T
            buffer = Region(self._arrays, low, "uint8", (high - low,), place, scattered=True)
            extents = tuple(
                (start - low if array.nbytes else 0, array.shape[0])
                for start, array in zip(starts, self._arrays)
            )
        align = math.gcd(_MAX_ALIGN, *(start for start, _ in extents))
        if not place.driver:
            # Tables that lie end to end start wherever their row counts put them.
            align = math.gcd(align, *(format.row_bytes for format in self._formats))
        options = (_get_plan(self._formats, self._features, align), *self._settings)
        can_move = self._extents is None and isinstance(place, TorchPlace)
        # One assignment, so that other threads see all of it or none.
        self._bound = (
            self._locate() if can_move else None,
            options,
            buffer,
            place.from_numpy(np.array(extents, np.int64)),
        )

    @property
    def features(self) -> tuple[int, ...]:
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
        _, options, buffer, extents = self._bound
        if out is not None and self._extents is None:
            self._check_apart(out)
        lookups = (indices, offsets, per_sample_weights)
        try:
            return _table_batch.run(options, (buffer, extents, *lookups), out)
        except ValueError:
            check_sizes(*lookups, self._settings[1], len(self._features))
            raise

    def _check_apart(self, out: Array) -> None:
        """The runtime sees only the span of all tables, so this check is made here."""
        check_out(out)
        if not place_of(out).is_dense(out):
            return
        start = place_of(out).address(out)
        starts, ends = self._spans
        hits = np.flatnonzero((starts < start + out.nbytes) & (start < ends))
        if hits.size:
            raise ValueError(f"out overlaps table {hits[0]}")

    def map_arrays(self, function: Callable[[Array], Array]) -> "TableBatch":
        """The same with each table, or the buffer, passed through `function`."""
        result = TableBatch.__new__(TableBatch)
        arrays = tuple(to_bytes(function(array), "a table") for array in self._arrays)
        is_split = len(arrays) > 1 and place_of(arrays[0]).driver == "vulkan"
        moved = _gather(arrays) if is_split else {"_arrays": arrays}
        result.__setstate__({**self.__getstate__(), **moved})
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_bound"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind()

    def __repr__(self) -> str:
        return f"<TableBatch of {len(self._formats)} tables and {len(self._features)} features>"
