"""Generates the last steps of a bag or a product: a cast, and then perhaps a quantize."""

import ml_dtypes
import numpy as np

from . import data, gen_affine
from .data import FP8_CODES, storage
from .program import DTYPES, clause


def after_rounding(error, values, element):
    """How far apart two numbers can be that differed by `error` and were then rounded."""
    if element in (None, "f32"):
        return error
    info = ml_dtypes.finfo(DTYPES[element])
    step = float(info.eps) * (np.nan_to_num(abs(values)) + error) + float(info.smallest_subnormal)
    return error + np.where(error > 0, step, 0)


class Output:
    def __init__(self, p, c, narrow):
        self.p, self.c, self.code = p, c, None
        self.rounded = c.pick("output", ["f32"] * 2 + narrow)
        if c.flag("quantized", 4):
            quantization = gen_affine.pick_quantization(p, c, prefix="out_")
            self.code, self.scale, self.operands, self.options = quantization

    def after(self, result):
        """Adds the steps as ops of their own."""
        result = self.p.convert(result, self.rounded)
        if not self.code:
            return result
        text = f"rowq.quantize <{self.code}> {result}, {self.operands} {self.options}"
        return self.p.op(text, (result.shape, storage(self.code)))

    def fused(self):
        """The steps as clauses, and the result's element type."""
        rounding = clause("round_result {}", self.rounded != "f32" and self.rounded)
        if self.code:
            quantize = f"quantize <{self.code}> ({self.operands}) {self.options}"
            return f"{rounding} {quantize}", storage(self.code)
        return (rounding, "f32") if self.c.flag("cast_result", 4) else ("", self.rounded)

    def tolerance(self, error):
        """For results that may be wrong by `error` before the steps."""
        if not self.code:
            return lambda expected: after_rounding(error, expected, self.rounded)
        # In codes. Values that saturate may differ by more before they do, but not after.
        error = error / float(self.scale.data)
        if self.code in FP8_CODES:
            return lambda expected: after_rounding(
                after_rounding(error, expected, self.rounded), expected, storage(self.code)
            )
        span = np.ptp(data.code_range(self.code))
        steps = 1 + after_rounding(error, span, self.rounded) + span * 2.0**-22
        return lambda expected: np.where(error > 0, steps, 0)
