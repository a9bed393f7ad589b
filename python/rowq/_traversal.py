"""What the kernels that read a table of any kind have in common."""

from collections.abc import Sequence
from typing import Any

from . import ir
from ._affine import CODES_ROLE
from ._arrays import Role, adopt
from ._calls import Kernel, declare, run_any
from ._dtypes import FLOATS, ITEM_SIZE
from ._params import Block, declare_params, find_known_blocks, find_likely_blocks, shape_of
from ._places import Array
from ._table import FLOAT_TABLE, Layout, Storage, Table, new_record

TableLike = Table | Array

#: One for each array of a `Storage`. Tables have checked their parameters; numbers are float64.
TABLE_ROLES = (
    Role("table", CODES_ROLE.dtypes + FLOATS),
    *(Role(name, ("float64", *ITEM_SIZE), is_optional=True) for name in Storage._fields[2:]),
)


def find_storage(table: TableLike) -> Storage:
    if isinstance(table, Table):
        storage = table._storage
    else:
        values = adopt(table, FLOAT_TABLE)
        storage = Storage(Layout((values.shape or (0,))[-1]), values)
    if storage.data.ndim != 2 or not storage.layout.columns:
        shape = table.shape if isinstance(table, Table) else shape_of(storage.data)
        raise ValueError(
            f"table must have 2 dimensions and rows of 1 column or more, got the shape {shape}"
        )
    return storage


def check_vector(value: ir.Value | None, name: str) -> None:
    if value is not None and value.rank != 1:
        raise ValueError(f"{name} must have 1 dimension, got {value.rank}")


def declare_separate(format: ir.RowFormat, *params: ir.Value | None) -> list[ir.Value]:
    """Declares the parameters of a `Storage`, and gives them in the order of `format`."""
    named = dict(zip(Storage._fields[2:], params))
    tensors = []
    for field in format.separate:
        if (tensor := named[field.name]) is None or tensor.rank != field.rank:
            raise ValueError(f"{format.preset} rows need a {field.name} of {field.rank} dimensions")
        tensor.shape = (1 if field.height is None else None, field.width)[: field.rank]
        tensors.append(tensor)
    return tensors


def declare_table(
    layout: Layout, table: ir.Value, params: Sequence[ir.Value | None]
) -> dict[str, Any]:
    """Declares the arrays of a `Storage`, and gives the keywords that builders take for them."""
    if table.rank != 2:
        raise ValueError(f"table must have 2 dimensions, got {table.rank}")
    declare(table, layout.format.row_bytes if layout.format else layout.columns, layout.dtype)
    if layout.format:
        declare_separate(layout.format, *params)
    declare_params(layout.block, layout.columns, *params[:2])
    return {"format": layout.format, "block": layout.block} | dict(zip(Storage._fields[2:], params))


def run_on_table(op: Kernel, options: tuple[Any, ...], operands: tuple[Any, ...], out: Any) -> Any:
    """`op.run`, where a table's layout leads `options` and its arrays lead `operands`."""
    layout = options[0]
    if not layout.block:
        return op.run(options, operands, out)
    shape, counts = (operands[0].shape[0], layout.columns), tuple(operands[1].shape)
    blocks = find_likely_blocks(shape, counts, layout.block)
    if not blocks:
        return op.run(options, operands, out)

    def to_options(block: Block) -> tuple[Any, ...]:
        return new_record(type(options), (layout._replace(block=block), *options[1:]))

    likely, others = [*map(to_options, blocks)], map(to_options, find_known_blocks(shape, counts))
    return run_any(op, operands, likely, others, lambda o, y: op.run(o, operands, y), out)
