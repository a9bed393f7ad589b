"""Makes the bytes that modules hold."""

from typing import Any

import torch
from torch import Tensor, nn

from .._dtypes import FLOATS
from .._places import is_tensor, place_of
from .._rows import PackedRows, quantize_rows
from ..ir import RowFormat
from ._weight import to_plain


def check_format(format: RowFormat) -> RowFormat:
    if not format.params and format.dtype not in FLOATS:
        raise ValueError(f"{format.name} rows keep their scale outside, which modules cannot hold")
    return format


def to_tensor(table: PackedRows) -> Tensor:
    """The bytes of `table`, shared where torch can."""
    if not isinstance(table, PackedRows):
        raise TypeError(f"expected a rowq.PackedRows, got {type(table).__name__}")
    if table.data.ndim != 2:
        raise ValueError(f"a table must have 2 dimensions, got the shape {table.shape}")
    check_format(table.row_format)
    if is_tensor(table.data):
        data: Tensor = table.data
        return data
    array = place_of(table.data).to_numpy(table.data)
    return torch.from_numpy(array if array.flags.writeable else array.copy())


def allocate(shape: tuple[int, ...], device: Any) -> Tensor:
    """Zero bytes, which every format decodes to zeros. On the CPU they get huge pages."""
    model = torch.empty(0, dtype=torch.uint8, device=device)
    if model.device.type != "cpu":
        return model.new_zeros(shape)
    return place_of(model)._advise(model.new_empty(shape)).zero_()  # type: ignore[no-any-return]


def pack(weight: Tensor, format: str, align: int = 1) -> PackedRows:
    """Rows of any format that modules take, from floats."""
    weight = to_plain(weight).detach()
    row = check_format(RowFormat(format, weight.shape[-1], align))
    if weight.is_meta:
        raise ValueError("the weight is on the meta device, so it has no values to quantize")
    if row.params:
        return quantize_rows(weight, format, align=align)
    values = weight.to(getattr(torch, row.dtype), copy=True).contiguous()
    if (values.isinf() & weight.isfinite()).any():
        raise ValueError(f"the weight holds {weight.abs().max():g}, which overflows {format}")
    data = values.view(torch.uint8)
    data = nn.functional.pad(data, (0, row.row_bytes - data.shape[1])) if align > 1 else data
    return PackedRows(data, format, columns=row.columns, align=align)


def pack_like(table: PackedRows, weight: object) -> Tensor:
    """The bytes that `weight`, floats or packed rows, would have in the place of `table`."""
    if not isinstance(weight, Tensor | PackedRows):
        raise ValueError(f"expected a tensor or packed rows, got {type(weight).__name__}")
    if tuple(weight.shape) != tuple(table.shape):
        raise ValueError(f"expected the shape {list(table.shape)}, got {list(weight.shape)}")
    if isinstance(weight, Tensor):
        if not weight.is_floating_point():
            raise ValueError(f"expected floats, got {weight.dtype}")
        weight = weight.float() if weight.dtype == torch.float64 else weight
        return to_tensor(pack(weight, table.format, table.align))
    if weight.row_format != table.row_format:
        raise ValueError(f"expected {table.row_format}, got {weight.row_format}")
    return to_tensor(weight)
