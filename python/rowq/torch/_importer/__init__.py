"""Imports the quantized parts of an ATen graph into the dialect.

A rule spells one node as unfused IR, or says why it cannot. Neighbouring nodes share a
function, and `rowq-fuse` does all the fusing.
"""

from .partition import find_regions
from .region import Region

__all__ = ["Region", "find_regions"]
