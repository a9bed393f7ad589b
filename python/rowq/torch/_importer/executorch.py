"""The rule for ExecuTorch's quantized embedding ops."""

from torch import fx

from ... import ir
from ..._dtypes import FLOATS, name_of
from .affine import DECOMPOSED, NARROW
from .builder import require
from .nodes import arguments, meta, op_name
from .region import Region

#: The row format of each op, if it packs its codes, and how many of those share a byte.
_OPS = {
    DECOMPOSED + "embedding_byte": (None, 1),
    DECOMPOSED + "embedding_4bit": ("et_int4", 2),
    DECOMPOSED + "embedding_2bit": ("et_int2", 4),
}


def declare_result(node: fx.Node) -> None:
    """The ops on packed codes declare float32, whichever dtype they give."""
    if op_name(node) in _OPS:
        named = arguments(node)
        node.meta["val"] = meta(node).to(named.get("dtype") or meta(named["weight_scales"]).dtype)


def import_executorch_lookup(region: Region, node: fx.Node) -> ir.Value | None:
    if op_name(node) not in _OPS:
        return None
    name, per_byte = _OPS[op_name(node)]
    named = arguments(node)
    require("out" not in named, "it writes to a tensor")
    table, scale, zero = named["weight"], named["weight_scales"], named["weight_zero_points"]
    codes, product = name_of(meta(table).dtype), meta(scale).dtype
    require(meta(table).ndim == 2, f"the table has {meta(table).ndim} dimensions")
    require(codes == "uint8" or (codes == "int8" and not name), f"the table is {codes}")
    require(meta(scale).ndim in (1, 2), f"the scales have {meta(scale).ndim} dimensions")
    for dtype in (product, meta(node).dtype):
        require(name_of(dtype) in FLOATS, f"it computes in {name_of(dtype)}")
    if name:
        half = 1 << (8 // per_byte - 1)
        limits = [named["weight_quant_min"], named["weight_quant_max"]]
        require(limits == [-half, half - 1], f"the range of its codes is {limits}")
    if zero is not None:
        require(meta(zero).dtype == product, f"the zero points are {meta(zero).dtype}")
        require(product not in NARROW, f"PyTorch rounds code - zero point to {name_of(product)}")

    columns = region.static(meta(table).shape[1], "the table's width") * per_byte
    groups = region.static((*meta(scale).shape, 1)[1], "the number of groups")
    require(groups and columns and columns % groups == 0, f"{groups} groups of {columns} columns")
    shape, block = (meta(table).shape[0], columns), [1, columns // groups if groups > 1 else None]
    return ir.scaled_embedding_bag(
        region.table(table),
        region.ragged(named["indices"]),
        mode="none",
        format=ir.RowFormat(name, columns) if name else None,
        scale=region.parameter(scale, shape, block),
        zero_point=None if zero is None else region.parameter(zero, shape, block),
        block=block,
        round_table=product if product in NARROW else None,
        dtype=meta(node).dtype,
    )
