"""Makes the bytes that modules hold."""

from collections.abc import Collection, Sequence
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn

from .._dtypes import FLOATS, FP8, name_of
from .._packed import PackedRows
from .._places import Array, is_tensor, place_of
from .._recipe import ANY_WIDTH, Recipe
from .._table import Table
from ..ir import Preset, RowFormat, list_presets
from ._weight import to_plain

#: The scales of a single row could as well be those of all rows.
_MODEL_ROWS = 2


def _is_float(format: str) -> bool:
    if Preset(format, {}) not in list_presets() and "=" not in format:
        return False
    row = RowFormat(format, ANY_WIDTH)
    return row.dtype in FLOATS and not row.has_scale


def check_writable(format: str, group: int | None) -> None:
    """Whether `pack` takes these."""
    if group is not None or not isinstance(format, str) or not _is_float(format):
        Recipe(format, group=group)


def find_misfit(format: str, columns: int, group: int | None) -> str | None:
    """Why `pack` cannot make rows of this width, if so."""
    try:
        make_model(format, columns, 1, group)
    except ValueError as error:
        return str(error)
    return None


def make_model(name: str, columns: int, align: int, group: int | None) -> PackedRows:
    """A small table like those that `pack` makes, or in the format that `name` spells in full."""
    if group is not None:
        shape = (_MODEL_ROWS, RowFormat("int8", columns).columns)
        return pack(torch.zeros(shape, dtype=torch.float32, device="cpu"), name, align, group)
    forms = [preset.options for preset in list_presets() if preset.name == name]
    row = None if forms and all(forms) else RowFormat(name, columns, align)
    if row is None or not (row.has_scale or row.dtype in FLOATS):
        raise ValueError(
            f"{name} rows keep their scale outside: give the size of a group, or use from_packed"
        )
    return _wrap(row, [allocate((0, row.row_bytes), "cpu"), *allocate_params(row, 0, "cpu")])


def to_tensor(array: Array) -> Tensor:
    if is_tensor(array):
        return array.detach() if array.requires_grad else array  # type: ignore[no-any-return]
    array = place_of(array).to_numpy(array)
    array = array if array.flags.writeable else array.copy()
    if array.dtype.kind != "V" and array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    # PyTorch takes no arrays of ml_dtypes.
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, name_of(array.dtype)))


def check_table(table: Table, options: Collection[str] = ()) -> None:
    """`options` are those of the module that is to hold it."""
    if not isinstance(table, Table):
        raise TypeError(f"expected a table such as rowq.PackedRows, got {type(table).__name__}")
    if len(table.shape) != 2:
        raise ValueError(f"a table must have 2 dimensions, got the shape {table.shape}")
    if fixed := {"format", "align", "group"}.intersection(options):
        raise TypeError(f"the table decides its own {' and '.join(sorted(fixed))}")


def _wrap(format: RowFormat, tensors: Sequence[Tensor]) -> PackedRows:
    params: dict[str, Any] = {
        field.name: tensor for field, tensor in zip(format.separate, tensors[1:])
    }
    return PackedRows(tensors[0], format.name, columns=format.columns, align=format.align, **params)


def to_tensors(table: Table) -> PackedRows:
    """`table` as rows whose format says all about them, in tensors that share what they can."""
    check_table(table)
    rows = table._as_packed()
    return _wrap(rows.row_format, [to_tensor(array) for array in rows.arrays().values()])


def to_device(table: Table, device: torch.device) -> Table:
    arrays = {key: to_tensor(array).to(device) for key, array in table.arrays().items()}
    return Table.from_arrays(table.describe(), arrays)


def keeps_name(table: Table, rows: PackedRows) -> TypeGuard[PackedRows]:
    """Whether the tensors of `rows`, from `to_tensors`, fit the description of `table` too."""

    def outline(table: Table) -> object:
        return {key: (name_of(a.dtype), tuple(a.shape)) for key, a in table.arrays().items()}

    return isinstance(table, PackedRows) and outline(table) == outline(rows)


def allocate_params(format: RowFormat, count: int, device: Any) -> list[Tensor]:
    """Zeros for the separate tensors of a table of `count` rows."""
    return [
        torch.zeros(
            (field.count_rows(count), field.width)[: field.rank],
            # Tables keep scales of 8 bits as bytes.
            dtype=torch.uint8 if field.dtype in FP8 else getattr(torch, field.dtype),
            device=device,
        )
        for field in format.separate
    ]


def allocate(shape: tuple[int, ...], device: Any) -> Tensor:
    """Zero bytes, which every format decodes to zeros. On the CPU they get huge pages."""
    model = torch.empty(0, dtype=torch.uint8, device=device)
    if model.device.type != "cpu":
        return model.new_zeros(shape)
    return place_of(model)._advise(model.new_empty(shape)).zero_()  # type: ignore[no-any-return]


def pack(weight: Tensor, format: str, align: int = 1, group: int | None = None) -> PackedRows:
    """Rows of any format that modules can make, from floats."""
    weight = to_plain(weight).detach()
    check_writable(format, group)
    if weight.is_meta:
        raise ValueError("the weight is on the meta device, so it has no values to quantize")
    if not _is_float(format):
        return Recipe(format, align, group).pack(weight)
    row = RowFormat(format, weight.shape[-1], align)
    values = weight.to(getattr(torch, row.dtype), copy=True).contiguous()
    if (values.isinf() & weight.isfinite()).any():
        raise ValueError(f"the weight holds {weight.abs().max():g}, which overflows {format}")
    data = values.view(torch.uint8)
    data = nn.functional.pad(data, (0, row.row_bytes - data.shape[1])) if align > 1 else data
    return PackedRows(data, format, columns=row.columns, align=align)


def _pack_again(table: PackedRows, weight: Tensor) -> PackedRows:
    """Quantizes `weight` as `table` was, if RowQ has quantized that."""
    row = table._as_packed().row_format
    group = (table.group or row.separate[0].group) if row.separate else None
    try:
        check_writable(table.format, group)
    except ValueError:
        raise ValueError(f"RowQ does not quantize to {table.format}: give it a table") from None
    return pack(weight, table.format, row.align, group)


def check_like(table: PackedRows, weight: object) -> Tensor | Table:
    """`weight`, if it is floats or a table, in the shape of `table`."""
    if not isinstance(weight, Tensor | Table):
        raise ValueError(f"expected a tensor or packed rows, got {type(weight).__name__}")
    if tuple(weight.shape) != tuple(table.shape):
        raise ValueError(f"expected the shape {list(table.shape)}, got {list(weight.shape)}")
    if isinstance(weight, Tensor) and not weight.is_floating_point():
        raise ValueError(f"expected floats, got {weight.dtype}")
    return weight


def pack_like(table: PackedRows, weight: object) -> PackedRows:
    """`weight`, which is floats or a table, in tensors that can take the place of `table`'s."""
    weight = check_like(table, weight)
    if isinstance(weight, Tensor):
        weight = _pack_again(table, weight.float() if weight.dtype == torch.float64 else weight)
    rows = to_tensors(weight)
    if rows.row_format != (expected := table._as_packed().row_format):
        raise ValueError(f"expected {expected}, got {rows.row_format}")
    return rows


def have_same_rows(first: Table, second: Table) -> bool:
    if first is second:
        return True
    one, other = to_tensors(first), to_tensors(second)
    pairs = zip(one.arrays().values(), other.arrays().values())
    return one.row_format == other.row_format and all(a.to(b.device).equal(b) for a, b in pairs)


def copy_into(table: PackedRows, source: PackedRows) -> None:
    """For tables of tensors with one format and shape."""
    for own, new in zip(table.arrays().values(), source.arrays().values(), strict=True):
        own.copy_(new)
