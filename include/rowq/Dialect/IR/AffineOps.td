//===- AffineOps.td - Affine quantization ops --------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_AFFINEOPS_TD
#define ROWQ_DIALECT_IR_AFFINEOPS_TD

include "rowq/Dialect/IR/RowQOpBase.td"

defvar RowQ_DefaultFormula =
    DefaultValuedAttr<RowQ_FormulaAttr, "Formula::Reciprocal">;

def RowQ_QuantizeOp : RowQ_Op<"quantize"> {
  let summary = "Turns floats into codes with given scales and zero points";
  let description = [{
    `block` gives, per dimension, how many elements share a scale; `?` is the
    whole dimension. So `[1, ?]` is per token, `[?, 1]` per channel and `[1, 32]`
    per group. Each dimension is its block size times the scale's, and the
    scale's is a static 1 under `?`. Without `block` the scale has rank 0. The
    zero point has the scale's shape or rank 0, and is 0 when absent. If its
    element type is that of the codes it is read like them, and otherwise as
    signed. A zero point outside the code type's range is reported.

    If the last dimension has a static size, its block need not divide it. The
    last group is then short, so 40 columns in groups of 16 have 3 scales.

    With r = f32(1 / scale), divided in the scale's own type:

    | `formula` | Code |
    |---|---|
    | `reciprocal` (default) | clamp(rne(x * r) + z) |
    | `zero_point_first` | clamp(rne(x * r + f32(z))) |
    | `divide` | clamp(rne(x / f32(scale)) + z) |

    Integers never wrap. The clamp is to `range`, or else the code type's
    range, so infinities saturate. Where the value to round is NaN the code is
    clamp(z).

    fp8 codes take neither zero point nor `range`: x * r or x / scale is rounded
    to nearest even and saturates at the largest finite value. NaN gives 0x7f.

    The fp4 type `e2m1` rounds and saturates in the same way. Its values are 0,
    0.5, 1, 1.5, 2, 3, 4 and 6, with either sign. It has no NaN, so NaN gives +0.
    A code is the low 4 bits of an `i8`; the others are written as 0 and not read.

    ```mlir
    %codes = rowq.quantize <u8> %x, %scale, %zero block [1, ?]
        : (tensor<?x64xf32>, tensor<?x1xf32>, tensor<?x1xi32>) -> tensor<?x64xi8>
    ```
  }];
  let arguments = (ins
    RowQ_Floats:$input, RowQ_Scales:$scale,
    Optional<RowQ_ZeroPoints>:$zero_point, RowQ_CodeTypeAttr:$code,
    OptionalAttr<DenseI64ArrayAttr>:$block,
    OptionalAttr<DenseI64ArrayAttr>:$range, RowQ_DefaultFormula:$formula);
  let results = (outs RowQ_Codes:$result);
  let syntax = [{
    $code $input `,` $scale (`,` $zero_point^)? (`block` custom<Block>($block)^)?
    (`range` $range^)? (`formula` $formula^)?
  }];
  let hasFolder = 1;
}

def RowQ_DequantizeOp : RowQ_Op<"dequantize"> {
  let summary = "Turns codes into floats with given scales and zero points";
  let description = [{
    Computes d * f32(scale), where d = f32(code) - f32(z). For 32-bit codes with
    an integer zero point, d = f32(code - z), subtracted in i64. `block` and the
    zero point are as in `rowq.quantize`, except that the zero point may be a
    float, may have any value, and may go with fp8 and fp4 codes.

    ```mlir
    %x = rowq.dequantize <i8> %codes, %scale
        : (tensor<?x64xi8>, tensor<f32>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins
    RowQ_Codes:$input, RowQ_Scales:$scale,
    Optional<RowQ_AnyZeroPoints>:$zero_point, RowQ_CodeTypeAttr:$code,
    OptionalAttr<DenseI64ArrayAttr>:$block);
  let results = (outs RowQ_Floats:$result);
  let syntax = [{
    $code $input `,` $scale (`,` $zero_point^)? (`block` custom<Block>($block)^)?
  }];
  let hasFolder = 1;
}

def RowQ_ChooseQParamsOp : RowQ_Op<"choose_qparams"> {
  let summary = "Derives scales and zero points from the data";
  let description = [{
    For each block (see `rowq.quantize`) let lo = min(min x, 0),
    hi = max(max x, 0), a = max(-lo, hi) and R = f32(qmax - qmin). An empty
    block has lo = hi = 0. `eps` is positive; it defaults to 1e-5 for `absmax`
    and 2^-23 otherwise.

    | `scheme` | Scale s | Zero point |
    |---|---|---|
    | `asymmetric` | max((hi - lo) / R, eps) | rne(clamp(qmin - lo/s if (qmin + lo/s) + (qmax + hi/s) > 0, else qmax - hi/s)) |
    | `min_anchored` | the same | clamp(qmin - rne(lo / s)) |
    | `symmetric` | max(a / (R / 2), eps) | m |
    | `absmax` | max(a, eps) / f32(qmax - m) | m |

    m is 0 for signed codes and (qmin + qmax + 1) / 2, rounded down, for
    unsigned ones. These are PyTorch's `choose_qparams_per_token_asymmetric`,
    `choose_qparams`, `choose_qparams_symmetric` and `choose_qparams_per_token`.

    Codes have at most 16 bits, and `range` has qmin <= m < qmax. fp8 and fp4
    codes take the last two schemes, with -qmin = qmax = their largest finite
    value. A block that holds NaN or an infinity, or whose scale overflows, gets
    a NaN scale and the zero point m.

    ```mlir
    %scale, %zero = rowq.choose_qparams <i8> <asymmetric> %x block [1, ?]
        : (tensor<?x64xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
    ```
  }];
  let arguments = (ins
    RowQ_Floats:$input, RowQ_CodeTypeAttr:$code, RowQ_SchemeAttr:$scheme,
    OptionalAttr<DenseI64ArrayAttr>:$block,
    OptionalAttr<DenseI64ArrayAttr>:$range, OptionalAttr<F32Attr>:$eps);
  let results = (outs RankedTensorOf<[F32]>:$scale,
                      RankedTensorOf<[I32]>:$zero_point);
  let syntax = [{
    $code $scheme $input (`block` custom<Block>($block)^)? (`range` $range^)?
    (`eps` $eps^)?
  }];
}

def RowQ_DynamicQuantizeOp : RowQ_Op<"dynamic_quantize"> {
  let summary = "`choose_qparams` and the `quantize` after it, in one pass";
  let description = [{
    Gives the results of `rowq.choose_qparams`, and the codes that
    `rowq.quantize` makes with them (for fp8 and fp4, with the scale alone).
    Each block is one run of memory: after the first block size other than 1,
    all are `?`.

    ```mlir
    %codes, %scale, %zero = rowq.dynamic_quantize <i8> <absmax> %x block [1, ?]
        : (tensor<?x64xf32>) -> (tensor<?x64xi8>, tensor<?x1xf32>, tensor<?x1xi32>)
    ```
  }];
  let arguments = (ins
    RowQ_Floats:$input, RowQ_CodeTypeAttr:$code, RowQ_SchemeAttr:$scheme,
    DenseI64ArrayAttr:$block, OptionalAttr<DenseI64ArrayAttr>:$range,
    OptionalAttr<F32Attr>:$eps, RowQ_DefaultFormula:$formula);
  let results = (outs RowQ_Codes:$codes, RankedTensorOf<[F32]>:$scale,
                      RankedTensorOf<[I32]>:$zero_point);
  let syntax = [{
    $code $scheme $input `block` custom<Block>($block) (`range` $range^)?
    (`eps` $eps^)? (`formula` $formula^)?
  }];
}

#endif // ROWQ_DIALECT_IR_AFFINEOPS_TD
