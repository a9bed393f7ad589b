"""Quantized tables and the lookups and products that read them, compiled with MLIR."""

from . import _native, checkpoint, ir
from ._affine import Quantized, choose_qparams, dynamic_quantize, quantize
from ._bags import embedding, embedding_bag
from ._batch import TableBatch
from ._cache import cache_info
from ._compile import CompiledFunction, CompiledModule, compile
from ._concatenate import concatenate
from ._device import DeviceArray, to_device
from ._mul import mul
from ._native import DeviceError
from ._packed import PackedRows, RowCodes
from ._places import synchronize
from ._products import linear, topk
from ._rows import pack_rows, quantize_rows
from ._table import Table
from ._threads import get_num_threads, set_num_threads
from ._tune import Tuning, tune
from ._underflow import UnderflowWarning
from .checkpoint import CheckpointError, load, save
from .ir import CompileError, RowFormat

__version__ = _native.VERSION

__all__ = [
    "CheckpointError",
    "CompileError",
    "CompiledFunction",
    "CompiledModule",
    "DeviceArray",
    "DeviceError",
    "PackedRows",
    "Quantized",
    "RowCodes",
    "RowFormat",
    "Table",
    "TableBatch",
    "Tuning",
    "UnderflowWarning",
    "cache_info",
    "checkpoint",
    "choose_qparams",
    "compile",
    "concatenate",
    "dynamic_quantize",
    "embedding",
    "embedding_bag",
    "get_num_threads",
    "ir",
    "linear",
    "load",
    "mul",
    "pack_rows",
    "quantize",
    "quantize_rows",
    "save",
    "set_num_threads",
    "synchronize",
    "to_device",
    "topk",
    "tune",
]
