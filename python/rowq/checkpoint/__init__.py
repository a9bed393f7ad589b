"""Checkpoints that hold packed tables. See docs/checkpoints.md."""

from ._errors import CheckpointError, CheckpointWarning
from ._load import load
from ._quantize import TableReport, quantize
from ._tables import UnreadableTable
from ._write import save

__all__ = [
    "CheckpointError",
    "CheckpointWarning",
    "TableReport",
    "UnreadableTable",
    "load",
    "quantize",
    "save",
]
