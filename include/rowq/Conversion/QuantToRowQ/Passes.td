//===- Passes.td - Import from the quant dialect -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_CONVERSION_QUANTTOROWQ_PASSES_TD
#define ROWQ_CONVERSION_QUANTTOROWQ_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertQuantToRowQPass : Pass<"convert-quant-to-rowq"> {
  let summary = "Converts upstream's quant casts to rowq ops";
  let description = [{
    `quant.qcast` becomes `rowq.quantize` with the `divide` formula, so it
    rounds to nearest even and saturates. `quant.dcast` becomes
    `rowq.dequantize`. Per-tensor, per-axis and sub-channel parameters become
    constants, with scales in the expressed type.

    Pairs of `quant.scast` cancel. One remains where a quantized type is still
    needed, such as in a signature; `--strip-func-quant-types --canonicalize`
    removes those. Run this pass before either of the two: both fold a `qcast`
    and a `dcast` away together with their rounding.

    Casts stay as they are if their type has no scales, as `!quant.calibrated`
    and `!quant.any` do not, or if they are unranked or past rank 8, express a
    type other than f32, f16 and bf16, or have a zero point that their storage
    type cannot hold. If a `qcast` and a `dcast` of one type both stay, the pass
    fails, because a later pass could fold them.
  }];
  let dependentDialects = ["::mlir::rowq::RowQDialect"];
}

#endif // ROWQ_CONVERSION_QUANTTOROWQ_PASSES_TD
