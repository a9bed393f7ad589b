"""Rules for lookups, and for the casts and concatenations that follow them."""

import itertools
from typing import Any

import torch
from torch import fx

from ... import ir
from ..._dtypes import FLOATS, name_of
from .._ops import parse_layout
from .affine import STORED
from .builder import Refusal, require
from .dequantize import import_dequantize
from .nodes import arguments, as_int, cast_source, is_tensor, meta, op_name, operands, tuple_behind
from .region import Region

_MODES = ("sum", "mean", "max")
BAGS = ("aten.embedding_bag", "aten._embedding_bag", "aten._embedding_bag_forward_only")

#: By the word in PyTorch's op names: the format, its codes per byte and its parameter bytes.
_PACKED = {"byte": ("int8", 1, 8), "4bit": ("int4", 2, 4), "2bit": ("int2", 4, 4)}


def _find_packed(node: fx.Node, suffix: str) -> str | None:
    name = op_name(node)
    return next((w for w in _PACKED if name == f"quantized.embedding_bag_{w}_{suffix}"), None)


def _to_rows(region: Region, node: fx.Node, word: str) -> tuple[ir.Value, ir.RowFormat]:
    name, codes_per_byte, param_bytes = _PACKED[word]
    require(meta(node).ndim == 2, f"the packed rows have {meta(node).ndim} dimensions")
    require(meta(node).dtype == torch.uint8, f"the packed rows are {meta(node).dtype}")
    columns = (
        region.static(meta(node).shape[1], "the table's width") - param_bytes
    ) * codes_per_byte
    require(columns > 0, "the rows hold no codes")
    return region.table(node), ir.RowFormat(name, columns)


def import_packing(region: Region, node: fx.Node) -> ir.Value | None:
    """PyTorch's prepack and unpack of whole tables."""
    if word := _find_packed(node, "unpack"):
        rows, format = _to_rows(region, next(iter(arguments(node).values())), word)
        return ir.dequantize_rowwise(rows, format=format)
    if word := _find_packed(node, "prepack"):
        weight, *options = arguments(node).values()
        require(not any(options[:1]), "it searches for optimized parameters")
        require(meta(weight).ndim == 2, f"the table has {meta(weight).ndim} dimensions")
        format = ir.RowFormat(_PACKED[word][0], region.static(meta(weight).shape[1], "the width"))
        require(format.columns % _PACKED[word][1] == 0, "the codes do not fill their last byte")
        return ir.quantize_rowwise(region.operand(weight), format, packed=True)[0]
    return None


def import_table(region: Region, node: fx.Node) -> ir.Value | None:
    """A float table that is made from codes."""
    if _find_packed(node, "unpack"):
        return import_packing(region, node)
    if (table := import_dequantize(region, node)) is not None:
        return table
    source = cast_source(node)
    if source is None or name_of(meta(node).dtype) not in FLOATS:
        return None
    if name_of(meta(source).dtype) in STORED:
        return region.cast(region.operand(source), meta(node).dtype)
    table = region.inline(source, import_table)
    return None if table is None else region.cast(table, meta(node).dtype)


def get_table(region: Region, node: fx.Node) -> ir.Value:
    require(meta(node).ndim == 2, f"the table has {meta(node).ndim} dimensions")
    try:
        is_quantized = import_table(region.scratch(), node) is not None
    except Refusal as reason:
        raise Refusal(f"its table stays with PyTorch: {reason}") from None
    require(is_quantized, "its table is not made by a dequantize")
    require(region.static(meta(node).shape[1], "the table's width"), "the table has no columns")
    table: ir.Value = region.inline(node, import_table)
    return table


def import_float_bag(region: Region, node: fx.Node, bag: fx.Node, table: ir.Value) -> ir.Value:
    """`node` is the first result of `bag`."""
    named = arguments(bag)
    others = [user for user in bag.users if user.users and user.args[1:] != (0,)]
    require(not others, "the graph uses its other results, as it does for gradients")
    padding_idx = named.get("padding_idx")
    require(not isinstance(padding_idx, fx.Node), "padding_idx is dynamic")
    if padding_idx is not None and padding_idx < 0:
        # Only the public op counts from the end. To the others, -1 is no padding.
        is_public = op_name(bag) == "aten.embedding_bag"
        rows = meta(named["weight"]).shape[0]
        padding_idx = padding_idx + region.static(rows, "the row count") if is_public else None
    return ir.embedding_bag(
        table,
        region.ragged(named["indices"]),
        region.ragged(named["offsets"]),
        mode=_MODES[named["mode"]],
        weights=region.ragged(named["per_sample_weights"]),
        include_last_offset=named["include_last_offset"],
        padding_idx=padding_idx,
        dtype=meta(node).dtype,
    )


def _import_packed_bag(region: Region, node: fx.Node, word: str) -> ir.Value:
    named = arguments(node)
    require(named["mode"] in range(len(_MODES)), f"the mode is {named['mode']}")
    mode = _MODES[named["mode"]]
    has_offsets = named["offsets"] is not None
    require(has_offsets or not named["include_last_offset"], "PyTorch drops its last bag")
    row_map = named["compressed_indices_mapping"] if named["pruned_weights"] else None
    if row_map is not None:
        require(as_int(meta(row_map).shape[0]) != 1, "a row map of one entry may stand for none")
    if mode != "sum":
        region.warnings.append(
            f"{node} now gives the {mode} that it asks for, where PyTorch gives the sum"
        )
    rows, format = _to_rows(region, named["weight"], word)
    return ir.scaled_embedding_bag(
        rows,
        region.ragged(named["indices"]),
        region.ragged(named["offsets"]),
        mode=mode,
        format=format,
        weights=region.ragged(named["per_sample_weights"]),
        row_map=region.ragged(row_map),
        include_last_offset=named["include_last_offset"],
    )


def _import_module_bag(region: Region, node: fx.Node) -> ir.Value:
    """What `rowq.torch.EmbeddingBag` and `Embedding` call."""
    named = arguments(node)
    return ir.scaled_embedding_bag(
        region.table(named["rows"]),
        region.ragged(named["indices"]),
        region.ragged(named["offsets"]),
        format=parse_layout(named["format"]).format,
        weights=region.ragged(named["weights"]),
        row_map=region.ragged(named["row_map"]),
        include_last_offset=named["include_last_offset"] and named["offsets"] is not None,
        **{name: named[name] for name in ("mode", "padding_idx", "bounds", "dtype")},
    )


def import_lookup(region: Region, node: fx.Node) -> ir.Value | None:
    found = tuple_behind(node)
    if found and op_name(found[0]) in BAGS and found[1] == 0:
        table = get_table(region, arguments(found[0])["weight"])
        return import_float_bag(region, node, found[0], table)
    if gather := operands(node, "aten.embedding"):
        # Its padding_idx only affects gradients.
        table, indices = get_table(region, gather[0]), region.ragged(gather[1])
        return ir.embedding_bag(table, indices, mode="none", dtype=meta(node).dtype)
    if word := _find_packed(node, "rowwise_offsets"):
        return _import_packed_bag(region, node, word)
    return _import_module_bag(region, node) if op_name(node) == "rowq.embedding_bag" else None


def import_cast(region: Region, node: fx.Node) -> ir.Value | None:
    """A cast of a lookup's result."""
    source = cast_source(node)
    if source is None or name_of(meta(node).dtype) not in FLOATS or len(source.users) > 1:
        return None
    if meta(source).dtype == meta(node).dtype:
        return None
    if not region.accepts(source, import_lookup) and not region.accepts(source, import_cast):
        return None
    return region.cast(region.operand(source), meta(node).dtype)


def _is_packed_bag(region: Region, node: Any) -> bool:
    is_packed = _find_packed(node, "rowwise_offsets") or op_name(node) == "rowq.embedding_bag"
    return bool(is_packed and len(node.users) == 1 and region.accepts(node, import_lookup))


def import_concatenation(region: Region, node: fx.Node) -> ir.Value | None:
    """Columns side by side, if bags among them could be batched."""
    found = operands(node, "aten.cat", "aten.concat", "aten.concatenate")
    if not found or meta(node).ndim != 2 or found[1] not in (1, -1):
        return None
    parts = found[0]
    is_packed = [_is_packed_bag(region, part) for part in parts]
    if not any(map(all, itertools.pairwise(is_packed))):
        return None
    for part in parts:
        is_alike = is_tensor(part) and (meta(part).dtype, meta(part).ndim) == (meta(node).dtype, 2)
        require(is_alike, f"{part} has another dtype or rank, so the bags are not batched")
        region.static(meta(part).shape[1], f"the width of {part}")
    return region.concatenate([region.operand(part) for part in parts])
