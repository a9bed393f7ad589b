"""Converted models in `save_pretrained` and `from_pretrained`. See docs/language-models.md.

Importing this registers the quantization method "rowq" with transformers.
"""

from ._config import RowQConfig
from ._folder import quantize
from ._quantizer import RowQQuantizer

__all__ = ["RowQConfig", "RowQQuantizer", "quantize"]
