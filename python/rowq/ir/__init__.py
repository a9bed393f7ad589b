"""Build, parse, transform and inspect rowq IR. See docs/python-ir.md."""

from ._affine import (
    FORMULAS,
    SCHEMES,
    choose_qparams,
    dequantize,
    dynamic_quantize,
    mul,
    mul_scalar,
    quantize,
)
from ._bags import BOUNDS, MODES, batched_embedding_bag, embedding_bag, scaled_embedding_bag
from ._builder import Function, Value
from ._format import Field, Preset, RowFormat, list_presets
from ._module import STAGES, CompileError, Diagnostic, FunctionInfo, Module
from ._products import ACTIVATIONS, METRICS, PRECISIONS, scaled_matmul, scaled_topk
from ._rowwise import dequantize_rowwise, pack_rows, quantize_rowwise, repack_rows, unpack_rows

__all__ = [
    "ACTIVATIONS",
    "BOUNDS",
    "FORMULAS",
    "METRICS",
    "MODES",
    "PRECISIONS",
    "SCHEMES",
    "STAGES",
    "CompileError",
    "Diagnostic",
    "Field",
    "Function",
    "FunctionInfo",
    "Module",
    "Preset",
    "RowFormat",
    "Value",
    "batched_embedding_bag",
    "choose_qparams",
    "dequantize",
    "dequantize_rowwise",
    "dynamic_quantize",
    "embedding_bag",
    "list_presets",
    "mul",
    "mul_scalar",
    "pack_rows",
    "quantize",
    "quantize_rowwise",
    "repack_rows",
    "scaled_embedding_bag",
    "scaled_matmul",
    "scaled_topk",
    "unpack_rows",
]
