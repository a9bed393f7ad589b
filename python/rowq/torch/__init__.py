"""RowQ in PyTorch models. See docs/pytorch.md."""

from ._backend import backend, lower, save_ir
from ._batched import TableBatchedEmbeddingBag
from ._convert import AccuracyWarning, ConversionWarning, convert
from ._linear import Linear, TiedLinear
from ._modules import Embedding, EmbeddingBag
from ._report import Finding, Report, explain
from ._save import save
from ._sizes import ConversionReport, ModuleReport

__all__ = [
    "AccuracyWarning",
    "ConversionReport",
    "ConversionWarning",
    "Embedding",
    "EmbeddingBag",
    "Finding",
    "Linear",
    "ModuleReport",
    "Report",
    "TableBatchedEmbeddingBag",
    "TiedLinear",
    "backend",
    "convert",
    "explain",
    "lower",
    "save",
    "save_ir",
]
