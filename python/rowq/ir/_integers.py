"""Integer arithmetic that the dialect leaves to upstream ops."""

from .._dtypes import DTYPES, ITEM_SIZE
from ._builder import Value


def wrap_integers(values: Value, bits: int, least: int, shift: int) -> Value:
    """Clamps `values` to `bits` bits from `least` up, adds `shift`, and keeps the low `bits`."""
    result = Value(values.function, "%wrapped", f"uint{bits}", values.shape)
    stored = DTYPES[values.dtype].mlir
    dynamic = [dim for dim, size in enumerate(values.shape) if size is None]
    widen = "arith.extui" if values.dtype.startswith("u") else "arith.extsi"
    widen = "arith.bitcast" if ITEM_SIZE[values.dtype] == 8 else widen
    mask = (1 << bits) - 1
    constants = {"least": least, "most": least + mask, "shift": shift, "mask": mask}
    values.function._lines += [
        *(f"%dim{dim} = arith.constant {dim} : index" for dim in dynamic),
        *(f"%size{dim} = tensor.dim {values}, %dim{dim} : {values.type}" for dim in dynamic),
        *(f"%{name} = arith.constant {value} : i64" for name, value in constants.items()),
        f"%empty = tensor.empty({', '.join(f'%size{dim}' for dim in dynamic)}) : {result.type}",
        f"{result} = linalg.map ins({values} : {values.type}) outs(%empty : {result.type})",
        f"    (%stored: {stored}, %unused: i8) {{",
        f"  %wide = {widen} %stored : {stored} to i64",
        "  %raised = arith.maxsi %wide, %least : i64",
        "  %clamped = arith.minsi %raised, %most : i64",
        "  %shifted = arith.addi %clamped, %shift : i64",
        "  %low = arith.andi %shifted, %mask : i64",
        "  %byte = arith.trunci %low : i64 to i8",
        "  linalg.yield %byte : i8",
        "}",
    ]
    return result
