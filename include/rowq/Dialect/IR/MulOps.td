//===- MulOps.td - Quantized multiplication ----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_MULOPS_TD
#define ROWQ_DIALECT_IR_MULOPS_TD

include "rowq/Dialect/IR/RowQOpBase.td"

def RowQ_IntegerCodes : RankedTensorOf<[I8, I16, I32]>;
def RowQ_ScalarScale : 0DTensorOf<[F64, F32]>;
def RowQ_ScalarZeroPoint : 0DTensorOf<[I8, I16, I32, I64]>;

def RowQ_MulOp : RowQ_Op<"mul"> {
  let summary = "Multiplies two per-tensor quantized tensors";
  let description = [{
    With m = (f32(sa) * f32(sb)) * (1 / f32(so)) and the exact integer
    c = (a - za) * (b - zb), the result is clamp(rne(f32(c) * m) + zo), or zo
    where f32(c) * m is NaN. `relu` then takes the maximum with zo. Nothing
    wraps. All three tensors have one integer code type, and a zero point
    outside its range is reported.

    Shapes broadcast as in NumPy, but only from a static size of 1.

    ```mlir
    %c = rowq.mul <u8> %a(%sa, %za), %b(%sb, %zb) to (%so, %zo) relu
        : (tensor<?x1xi8>, tensor<f32>, tensor<i8>, tensor<64xi8>, tensor<f32>,
           tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<?x64xi8>
    ```
  }];
  let arguments = (ins
    RowQ_IntegerCodes:$lhs, RowQ_ScalarScale:$lhs_scale,
    RowQ_ScalarZeroPoint:$lhs_zero_point,
    RowQ_IntegerCodes:$rhs, RowQ_ScalarScale:$rhs_scale,
    RowQ_ScalarZeroPoint:$rhs_zero_point,
    RowQ_ScalarScale:$out_scale, RowQ_ScalarZeroPoint:$out_zero_point,
    RowQ_CodeTypeAttr:$code, UnitAttr:$relu);
  let results = (outs RowQ_IntegerCodes:$result);
  let syntax = [{
    $code $lhs `` `(` $lhs_scale `,` $lhs_zero_point `)` `,`
    $rhs `` `(` $rhs_scale `,` $rhs_zero_point `)`
    `to` ` ` `(` $out_scale `,` $out_zero_point `)` (`relu` $relu^)?
  }];
}

def RowQ_MulScalarOp : RowQ_Op<"mul_scalar"> {
  let summary = "Multiplies a per-tensor quantized tensor by a number, exactly";
  let description = [{
    For a factor k, with the scale multiplied in f64:

    | k | Codes and zero point | Scale |
    |---|---|---|
    | positive or NaN | unchanged | k * s |
    | zero | 0 | 1 |
    | negative | qmin + qmax - value | -k * s |

    `relu` then takes the maximum of each code with the new zero point. That has
    the element type of the codes. A zero point outside the code type's range is
    reported.

    ```mlir
    %c, %s, %z = rowq.mul_scalar <i8> %a(%sa, %za), %k
        : (tensor<?xi8>, tensor<f64>, tensor<i8>, tensor<f64>)
        -> (tensor<?xi8>, tensor<f64>, tensor<i8>)
    ```
  }];
  let arguments = (ins
    RowQ_IntegerCodes:$input, RowQ_ScalarScale:$scale,
    RowQ_ScalarZeroPoint:$zero_point, RowQ_ScalarScale:$factor,
    RowQ_CodeTypeAttr:$code, UnitAttr:$relu);
  let results = (outs RowQ_IntegerCodes:$codes, 0DTensorOf<[F64]>:$out_scale,
                      RowQ_ScalarZeroPoint:$out_zero_point);
  let syntax = [{
    $code $input `` `(` $scale `,` $zero_point `)` `,` $factor (`relu` $relu^)?
  }];
  let hasFolder = 1;
}

#endif // ROWQ_DIALECT_IR_MULOPS_TD
