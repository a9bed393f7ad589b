"""Builders for the embedding bags."""

from collections.abc import Sequence

from .._dtypes import DTypeLike, to_choice, to_integer
from ._builder import Block, Shape, Value, clause, flag, join, refine
from ._clauses import spell_output, spell_table
from ._format import RowFormat

MODES = ("sum", "mean", "max", "none")
BOUNDS = ("error", "skip", "unchecked")


def _mode(mode: str) -> str:
    return f"<{to_choice(mode, 'mode', MODES)}>"


def _bounds_clause(bounds: str) -> str:
    return f" bounds <{to_choice(bounds, 'bounds', BOUNDS)}>"


def _count_bags(offsets: Shape, include_last_offset: bool, features: int = 1) -> Shape:
    excess = bool(include_last_offset)
    return tuple(None if size is None else max(size - excess, 0) // features for size in offsets)


def _lookup(
    operands: tuple[Value, Value | None, Value | None, Value | None],
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
    bounds: str,
) -> tuple[str, Shape]:
    """The syntax that says which rows form each bag, and the shape of the bags."""
    indices, offsets, weights, row_map = operands
    padding = None if padding_idx is None else to_integer(padding_idx, "padding_idx")
    syntax = (
        f" indices({indices}){clause('offsets({})', offsets)}{clause('weights({})', weights)}"
        f"{clause('row_map({})', row_map)}{flag('include_last_offset', include_last_offset)}"
        f"{clause('padding_idx {}', padding)}{_bounds_clause(bounds)}"
    )
    if offsets is not None:
        return syntax, _count_bags(offsets.shape, include_last_offset)
    return syntax, indices.shape if mode == "none" else refine(indices.shape[:-1], weights)


def embedding_bag(
    table: Value,
    indices: Value,
    offsets: Value | None = None,
    *,
    mode: str,
    weights: Value | None = None,
    row_map: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    bounds: str = "error",
    dtype: DTypeLike = "float32",
) -> Value:
    """`rowq.embedding_bag`: pools rows of a float table."""
    operands = (indices, offsets, weights, row_map)
    lookup, bags = _lookup(operands, mode, include_last_offset, padding_idx, bounds)
    syntax = f"rowq.embedding_bag {_mode(mode)} {table}{lookup}"
    return table.function.append(syntax, (table, *operands), (dtype, bags + table.shape[-1:]))[0]


def scaled_embedding_bag(
    table: Value,
    indices: Value,
    offsets: Value | None = None,
    *,
    mode: str,
    format: RowFormat | None = None,
    scale: Value | None = None,
    zero_point: Value | None = None,
    bias: Value | None = None,
    tensor_scale: Value | None = None,
    block: Block | None = None,
    round_table: DTypeLike = None,
    weights: Value | None = None,
    row_map: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    bounds: str = "error",
    round_result: DTypeLike = None,
    dtype: DTypeLike = "float32",
    out_scale: Value | None = None,
    out_zero_point: Value | None = None,
    out_range: Sequence[int] | None = None,
    out_formula: str = "reciprocal",
) -> Value:
    """`rowq.scaled_embedding_bag`: pools packed rows, or without `format` codes.

    Each tensor of `format.separate` is the operand of its name.
    """
    stored = (table, scale, tensor_scale, zero_point, bias)
    selection = (indices, offsets, weights, row_map)
    lookup, bags = _lookup(selection, mode, include_last_offset, padding_idx, bounds)
    syntax = (
        f"rowq.scaled_embedding_bag {_mode(mode)} {spell_table(stored, format, block, round_table)}"
        + lookup
        + spell_output(round_result, dtype, out_scale, out_zero_point, out_range, out_formula)
    )
    operands = (*stored, *selection, out_scale, out_zero_point)
    columns = table.shape[-1:] if format is None else (format.columns,)
    return table.function.append(syntax, operands, (dtype, bags + columns))[0]


def batched_embedding_bag(
    tables: Sequence[Value],
    indices: Sequence[Value],
    offsets: Sequence[Value],
    *,
    mode: str,
    formats: Sequence[RowFormat],
    features: Sequence[int] | None = None,
    extents: Value | None = None,
    extent_align: int = 1,
    row_map: Value | None = None,
    row_map_starts: Value | None = None,
    weights: Sequence[Value] = (),
    include_last_offset: bool = False,
    allow_pruned: bool = False,
    bounds: str = "error",
    dtype: DTypeLike = "float32",
) -> Value:
    """`rowq.batched_embedding_bag`. By default each table is one feature.

    Formats with separate tensors need `extents`, with a further column for each such tensor.
    So does `row_map`, in which the map of feature t starts at `row_map_starts[t]`.
    """
    if features is None:
        features = range(len(formats))
    for table in features:
        if not 0 <= to_integer(table, "a feature") < len(formats):
            raise ValueError(f"features must name tables 0 to {len(formats) - 1}, got {table}")
    if not features or len(offsets) not in (1, len(features)):
        raise ValueError(f"got {len(offsets)} lists of offsets for {len(features)} features")
    if (row_map is None) != (row_map_starts is None) or (row_map and not extents):
        raise ValueError("row_map and row_map_starts need each other, and extents")
    locators = (extents, row_map, row_map_starts)
    syntax = (
        f"rowq.batched_embedding_bag {_mode(mode)} tables({join(*tables)})"
        f"{clause('extents({})', join(*locators) or None)}"
        f" extent_align {to_integer(extent_align, 'extent_align')}"
        f" formats [{join(*(f'#rowq.row_format{format}' for format in formats))}]"
        f" features [{join(*features)}] indices({join(*indices)}) offsets({join(*offsets)})"
        f"{clause('weights({})', join(*weights) or None)}"
        f"{flag('include_last_offset', include_last_offset)}{flag('allow_pruned', allow_pruned)}"
        f"{_bounds_clause(bounds)}"
    )
    lengths = refine(offsets[0].shape, *offsets)
    bags = _count_bags(lengths, include_last_offset, len(features) // len(offsets))
    shape = (*bags, sum(formats[table].columns for table in features))
    operands = (*tables, *locators, *indices, *offsets, *weights)
    return offsets[0].function.append(syntax, operands, (dtype, shape))[0]
