"""Takes over FBGEMM's inference TBE, and reads its buffer in place."""

import inspect
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from fbgemm_gpu.split_embedding_configs import SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation, PoolingMode
from fbgemm_gpu.split_table_batched_embeddings_ops_inference import (
    IntNBitTableBatchedEmbeddingBagsCodegen as TBE,
)
from torch import Tensor

from .._places import share_memory
from ..ir import RowFormat
from ._batched import TableBatchedEmbeddingBag
from ._remapping import read_hash_table, read_maps, split_maps
from ._settings import Unsupported, check_exact

__all__ = ["TBE", "InferenceTBE", "take_over"]

_FORMATS = {
    "INT8": "tbe_int8",
    "INT4": "tbe_int4",
    "INT2": "tbe_int2",
    "FP16": "float16",
    "FP32": "float32",
}
_DTYPES = {"FP32": torch.float32, "FP16": torch.float16, "BF16": torch.bfloat16}
_PARAM_BYTES = 4
_WITH_LENGTHS = "IntNBitTableBatchedEmbeddingBagsCodegenWithLength"
#: Attributes that describe the tables.
_DESCRIPTIONS = (
    "embedding_specs",
    "feature_names_per_table",
    "feature_table_map",
    "fp8_exponent_bias",
    "fp8_exponent_bits",
    "pooling_mode",
    "output_dtype",
    "row_alignment",
    "scale_bias_size_in_bytes",
    "total_D",
)
#: FBGEMM's methods that reach the rows only through `split_embedding_weights`, or not at all.
_INHERITED = ("fill_random_weights", "get_feature_num_per_table")


@torch.fx.wrap
def _move_to(
    rows: Tensor, indices: Tensor, offsets: Tensor, weights: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    device = rows.device
    if device == indices.device:
        return indices, offsets, weights
    return indices.to(device), offsets.to(device), None if weights is None else weights.to(device)


def _check_bytes(values: Tensor, shape: list[int], name: str) -> None:
    if list(values.shape) != shape or values.dtype != torch.uint8:
        raise ValueError(
            f"{name} takes uint8 of the shape {shape}, "
            f"got {values.dtype} of the shape {list(values.shape)}"
        )


class InferenceTBE(TableBatchedEmbeddingBag, TBE):  # type: ignore[misc]
    """Has the parts of TBE's interface that read and refresh the rows, in TorchScript too.

    It is a TBE, because TorchRec finds the modules to refresh by their class.
    """

    embedding_specs: list[tuple[str, int, int, SparseType, EmbeddingLocation]]
    #: For each table: its start, its rows, and the bytes of a row, of its used part and of its
    #: parameters.
    _views: list[tuple[int, int, int, int, int]]
    weight_initialized = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._measure_tables()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._measure_tables()
        if "embedding_specs" not in state:
            self._describe_tables()

    def _describe_tables(self) -> None:
        """For a pickle of version 0.1, which has only formats. It has no FP8, and no names."""
        kinds = {name: SparseType[kind] for kind, name in _FORMATS.items()}
        place = EmbeddingLocation.HOST if self.rows.is_cpu else EmbeddingLocation.DEVICE
        self.embedding_specs = [
            (f"table{index}", count, columns, kinds[name], place)
            for index, ((name, columns, _), (_, count)) in enumerate(
                zip(self._formats, self._extents)
            )
        ]
        self.feature_names_per_table = None
        self.feature_table_map = list(self.features)
        self.fp8_exponent_bias = self.fp8_exponent_bits = -1
        self.pooling_mode = PoolingMode[self._mode.upper()]
        self.output_dtype = SparseType.from_dtype(self.dtype).as_int()
        self.row_alignment = self._formats[0][2]
        self.scale_bias_size_in_bytes = _PARAM_BYTES
        self.total_D = sum(self._formats[table][1] for table in self.features)

    def _measure_tables(self) -> None:
        self._views = []
        for (start, count), fields in zip(self._extents, self._formats):
            padded, row = RowFormat(*fields), RowFormat(*fields[:2])
            header = _PARAM_BYTES if row.has_scale else 0
            self._views.append((start, count, padded.row_bytes, row.row_bytes, header))

    @property
    def current_device(self) -> torch.device:
        return self.rows.device

    @property
    def weights_host(self) -> Tensor:
        return self.rows if self.rows.is_cpu else self.rows[:0]

    @property
    def weights_dev(self) -> Tensor:
        return self.rows[:0] if self.rows.is_cpu else self.rows

    @torch.jit.export
    def initialize_weights(self) -> None:
        """It has them from the start."""
        return

    def _move_and_look_up(self, indices: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor:
        indices, offsets, weights = _move_to(self.rows, indices, offsets, weights)
        # An unpooled TBE takes no notice of weights.
        return self._look_up(indices, offsets, None if self._mode == "none" else weights)

    def forward(
        self, indices: Tensor, offsets: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return self._move_and_look_up(indices, offsets, per_sample_weights)

    @torch.jit.export
    def split_embedding_weights_with_scale_bias(
        self, split_scale_bias_mode: int = 1
    ) -> list[tuple[Tensor, Tensor | None, Tensor | None]]:
        """Views of each table: whole rows (0), codes and parameters (1), or those apart (2)."""
        parts: list[tuple[Tensor, Tensor | None, Tensor | None]] = []
        for start, count, stride, used, header in self._views:
            rows = self.rows[start : start + count * stride].view(count, stride)
            if split_scale_bias_mode == 0:
                parts.append((rows, None, None))
            elif header == 0:
                parts.append((rows[:, :used], None, None))
            elif split_scale_bias_mode == 1:
                parts.append((rows[:, header:used], rows[:, :header], None))
            else:
                scale = rows[:, : header // 2].view(torch.float16)
                bias = rows[:, header // 2 : header].view(torch.float16)
                parts.append((rows[:, header:used], scale, bias))
        return parts

    @torch.jit.export
    def split_embedding_weights(
        self, split_scale_shifts: bool = True
    ) -> list[tuple[Tensor, Tensor | None]]:
        parts = self.split_embedding_weights_with_scale_bias(int(split_scale_shifts))
        return [(part[0], part[1]) for part in parts]

    def assign_embedding_weights(
        self, q_weight_list: Sequence[tuple[Tensor, Tensor | None]]
    ) -> None:
        """Takes what `split_embedding_weights` gives. After an error, no table has changed."""
        tables = self.split_embedding_weights()
        if len(q_weight_list) != len(tables):
            raise ValueError(f"got {len(q_weight_list)} weights for {len(tables)} tables")
        copies = []
        for index, (table, given) in enumerate(zip(tables, q_weight_list)):
            if (table[1] is None) != (given[1] is None):
                needs = "has no" if table[1] is None else "needs its"
                raise ValueError(f"table {index} {needs} scales and biases beside its weights")
            for own, new, part in zip(table, given, ("table", "the scale and bias of table")):
                if own is not None and new is not None:
                    _check_bytes(new, list(own.shape), f"{part} {index}")
                    copies.append((own, new))
        # The new weights may be views of these tables, in another order.
        copies = [
            (own, new.clone() if share_memory(new, self.rows) else new) for own, new in copies
        ]
        for own, new in copies:
            own.copy_(new)

    @torch.jit.export
    def embedding_inplace_update(
        self,
        update_table_indices: list[int],
        update_row_indices: list[list[int]],
        update_weights: list[Tensor],
    ) -> None:
        """Replaces some rows of each of some tables. After an error, none is replaced.

        If a row is named twice, its last values are kept.
        """
        tables = self.split_embedding_weights(False)
        if not len(update_table_indices) == len(update_row_indices) == len(update_weights):
            raise ValueError("each table to update needs a list of rows and a tensor of weights")
        writes: list[tuple[Tensor, Tensor, Tensor]] = []
        for table, rows, values in zip(update_table_indices, update_row_indices, update_weights):
            # Threads that write the same row would each leave a part of it.
            last: dict[int, int] = {}
            for position, row in enumerate(rows):
                is_known = 0 <= table < len(tables) and 0 <= row < len(tables[table][0])
                if not is_known or row != int(row):
                    raise IndexError(f"there is no row {row} in table {table}")
                last[int(row)] = position
            if len(rows) > 0:
                own = tables[table][0]
                _check_bytes(values, [len(rows), own.shape[1]], f"table {table}")
                # This is a copy, so `values` may be a view of the rows that they replace.
                picked = values[torch.tensor(list(last.values()))].to(own.device)
                writes.append((own, torch.tensor(list(last.keys()), device=own.device), picked))
        for own, places, picked in writes:
            own.index_copy_(0, places, picked)

    def embedding_inplace_update_internal(
        self, update_table_indices: list[int], update_row_indices: list[int], update_weights: Tensor
    ) -> None:
        """Replaces one row for each pair of indices. `update_weights` has them end to end.

        Here, as in a lookup, indices pass through their table's map.
        """
        tables = [rows for rows, _ in self.split_embedding_weights(False)]
        maps: list[Tensor | None] = [None] * len(self.features)
        if self.row_map is not None and self.row_map_starts is not None:
            maps = split_maps(self.row_map, self.row_map_starts)
        map_of = dict(zip(self.features, maps))
        rows = []
        for table, index in zip(update_table_indices, update_row_indices, strict=True):
            row, row_map = index, map_of.get(table)
            is_mapped = row_map is not None and 0 <= index < len(row_map)
            if row_map is not None:
                row = int(row_map[index]) if is_mapped else -1
            if is_mapped and row == -1:
                # The new values of a pruned row go nowhere.
                rows.append(tables[table].new_empty(tables[table].shape[1]))
            elif 0 <= table < len(tables) and 0 <= row < len(tables[table]):
                rows.append(tables[table][row])
            else:
                raise IndexError(f"there is no row {index} in table {table}")
        sizes = [len(own) for own in rows]
        new = update_weights.flatten().to(self.rows.device, copy=True)
        _check_bytes(new, [sum(sizes)], "an update of those rows")
        for own, values in zip(rows, new.split_with_sizes(sizes)):
            own.copy_(values)

    def set_index_remappings_array(self, index_remapping: Sequence[Tensor | None]) -> None:
        """Takes a map or None for each feature, or else for each table."""
        if len(self.features) != len(index_remapping) == len(self._views):
            index_remapping = [index_remapping[table] for table in self.features]
        self.set_row_maps(index_remapping)

    def set_index_remappings(
        self,
        index_remapping: Sequence[Tensor | None],
        pruning_hash_load_factor: float = 0.5,
        use_array_for_index_remapping: bool = True,
    ) -> None:
        """RowQ keeps every map as an array, whatever the options ask for."""
        self.set_index_remappings_array(index_remapping)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Takes FBGEMM's keys too. They describe the tables and hold their maps, but no rows."""
        *_, missing, unexpected, errors = rest
        if prefix + "weights_tys" not in state:
            super()._load_from_state_dict(state, prefix, *rest)
            return
        own = self.state_dict(prefix=prefix)
        keys = {key for key in state if key.startswith(prefix) and key not in own}
        theirs = {key.removeprefix(prefix): state.pop(key) for key in keys}
        # A sharded module of TorchRec has gone through these keys already, and knows only one set.
        missing[:] = [key for key in missing if key not in own]
        unexpected[:] = [key for key in unexpected if key not in keys]
        try:
            if (maps := self._read_state(theirs)) is not None:
                self.set_index_remappings_array(maps)
        except ValueError as error:
            errors.append(f"{prefix}weights_tys: {error}")

    def _read_state(self, theirs: Mapping[str, Any]) -> list[Tensor | None] | None:
        """Checks FBGEMM's state against the tables. Gives its maps, or None to keep these."""
        specs = [self.embedding_specs[table] for table in self.features]
        expected = {
            "rows_per_table": [spec[1] for spec in specs],
            "D_offsets": [0, *itertools.accumulate(spec[2] for spec in specs)],
            "weights_tys": [spec[3].as_int() for spec in specs],
        }
        try:
            for name, values in expected.items():
                if (found := theirs[name].tolist()) != values:
                    raise ValueError(f"expected the {name} {values}, got {found}")
            maps = read_maps(theirs, self.features)
        except KeyError as error:
            raise ValueError(f"the state dict lacks {error} beside it") from None
        if maps is None and self.row_map is None:
            raise ValueError("it remaps its indices, but the state dict lacks the hash table")
        return maps


def _refuse(name: str) -> Callable[..., NoReturn]:
    def method(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"a converted TBE has no {name}: call it before converting")

    return method


# The others would change caches or placements, which RowQ's kernel never reads.
for _name, _member in vars(TBE).items():
    is_own = _name in _INHERITED or _name in vars(InferenceTBE)
    if inspect.isfunction(_member) and not _name.startswith("_") and not is_own:
        setattr(InferenceTBE, _name, _refuse(_name))


class InferenceTBEWithLengths(InferenceTBE):
    """Takes the length of each bag, as a subclass in TorchRec does."""

    def forward(
        self, indices: Tensor, lengths: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        return self._move_and_look_up(indices, offsets, per_sample_weights)


# TorchRec's tracer keeps a module whole if it is given the name of its class.
InferenceTBE.__name__ = TBE.__name__
InferenceTBEWithLengths.__name__ = _WITH_LENGTHS


def _find_buffer(tbe: TBE) -> Tensor:
    if not tbe.weight_initialized or tbe.current_device.type == "meta":
        raise Unsupported("it has no weights yet")
    locations = {EmbeddingLocation(place).name for place in tbe.weights_physical_placements}
    if locations not in ({"HOST"}, {"DEVICE"}):
        raise Unsupported(f"its tables are in {' and '.join(sorted(locations))} memory")
    buffer: Tensor = tbe.weights_host if locations == {"HOST"} else tbe.weights_dev
    return buffer


def _find_maps(tbe: TBE) -> list[Tensor | None]:
    if (table := tbe.index_remapping_hash_table_cpu) is not None:
        return read_hash_table(table.lookup, tbe.original_rows_per_table, tbe.feature_table_map)
    maps = read_maps(tbe._buffers, tbe.feature_table_map)
    if maps is None:
        raise Unsupported("it has lost the hash table that remaps its indices")
    return maps


def take_over(tbe: TBE, bounds: str) -> InferenceTBE:
    kernels = sys.modules.get("torchrec.distributed.quant_embedding_kernel")
    with_lengths = getattr(kernels, _WITH_LENGTHS, TBE)
    check_exact(tbe, TBE, with_lengths)
    if tbe.reverse_qparam or tbe.scale_bias_size_in_bytes != _PARAM_BYTES:
        raise Unsupported("its rows do not start with an f16 scale and bias")
    output = SparseType.from_int(tbe.output_dtype).name
    if output not in _DTYPES:
        raise Unsupported(f"its output is {output}")
    names = _FORMATS | {
        "FP8": f"codes = hfp8 [{tbe.fp8_exponent_bits}, {tbe.fp8_exponent_bias}] at 0"
    }
    tables = []
    for name, rows, columns, kind, _ in tbe.embedding_specs:
        if kind.name not in names:
            raise Unsupported(f"the table {name!r} is {kind.name}")
        tables.append((names[kind.name], rows, columns))
    try:
        formats = [RowFormat(name, columns, tbe.row_alignment) for name, _, columns in tables]
    except ValueError as error:
        raise Unsupported(f"it has a {error}") from None
    result: InferenceTBE = (InferenceTBE if type(tbe) is TBE else InferenceTBEWithLengths)(
        tables,
        mode=PoolingMode(tbe.pooling_mode).name.lower(),
        features=tbe.feature_table_map,
        allow_pruned=True,
        bounds=bounds,
        dtype=_DTYPES[output],
        _rows=_find_buffer(tbe),
        _starts=tbe.weights_physical_offsets,
        _formats=formats,
    )
    for name in _DESCRIPTIONS:
        setattr(result, name, getattr(tbe, name))
    result.set_index_remappings_array(_find_maps(tbe))
    return result
