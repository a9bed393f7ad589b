"""Checkpoints that hold packed tables. See docs/checkpoints.md."""

from ._entry import CheckpointError
from ._load import load
from ._quantize import TableReport, quantize
from ._write import save

__all__ = ["CheckpointError", "TableReport", "load", "quantize", "save"]
