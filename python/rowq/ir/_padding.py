"""A padding index that counts from the end of a table whose size is dynamic."""

from .._dtypes import DTYPES
from ._builder import Value

#: No table has such a row. A bad index that equals it becomes the next, which is as bad.
PADDING_MARK = 2**63 - 2


def mark_padding(indices: Value, table: Value, padding_idx: int) -> Value:
    """`indices` as int64, with `PADDING_MARK` for each that is `len(table) + padding_idx`.

    The bags take their padding index as a constant, which would tie a kernel to a row count.
    """
    marked = Value(indices.function, "%marked", "int64", indices.shape)
    stored = DTYPES[indices.dtype].mlir
    dynamic = [dim for dim, size in enumerate(indices.shape) if size is None]
    widen = "arith.bitcast" if stored == "i64" else "arith.extsi"
    indices.function._lines += [
        *(f"%dim{dim} = arith.constant {dim} : index" for dim in range(max(indices.rank, 1))),
        *(f"%size{dim} = tensor.dim {indices}, %dim{dim} : {indices.type}" for dim in dynamic),
        f"%rows = tensor.dim {table}, %dim0 : {table.type}",
        "%end = arith.index_cast %rows : index to i64",
        f"%from_end = arith.constant {padding_idx} : i64",
        "%padding = arith.addi %end, %from_end : i64",
        f"%mark = arith.constant {PADDING_MARK} : i64",
        f"%next = arith.constant {PADDING_MARK + 1} : i64",
        f"%empty = tensor.empty({', '.join(f'%size{dim}' for dim in dynamic)}) : {marked.type}",
        f"{marked} = linalg.map ins({indices} : {indices.type}) outs(%empty : {marked.type})",
        f"    (%stored: {stored}, %unused: i64) {{",
        f"  %index = {widen} %stored : {stored} to i64",
        "  %is_mark = arith.cmpi eq, %index, %mark : i64",
        "  %kept = arith.select %is_mark, %next, %index : i64",
        "  %is_padding = arith.cmpi eq, %index, %padding : i64",
        "  %result = arith.select %is_padding, %mark, %kept : i64",
        "  linalg.yield %result : i64",
        "}",
    ]
    return marked
