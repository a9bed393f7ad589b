//===- RowwiseOps.td - Ops on rows with their own scale ----*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWWISEOPS_TD
#define ROWQ_DIALECT_IR_ROWWISEOPS_TD

include "rowq/Dialect/IR/RowQOpBase.td"

def RowQ_RowData : RankedTensorOf<[I8, F8E4M3FN, F8E5M2, F32, F16, BF16]>;

def RowQ_QuantizeRowwiseOp
    : RowQ_Op<"quantize_rowwise", [AttrSizedOperandSegments]> {
  let summary = "Quantizes each row with parameters of its own";
  let description = [{
    A row is the last dimension, whose size is static and the format's. The
    results are the codes, the scales and, for integer codes, the biases; the
    last two lack the last dimension. With one result, that is the packed rows,
    as `rowq.pack_rows` would make them. A plain format with parameters picks
    one of these recipes. In min and max, -0 is less than +0.

    | | u8 with f32 | integers with f16, top = 2^bits - 1 | fp8, M = largest finite value |
    |---|---|---|---|
    | bias | min | f16(min) | |
    | span | max - min | max - bias | a = min(max(max abs(x), 1e-12), `scale_ub`) |
    | scale | span / 255 | f16(span / top), or 1 if that is 0 | 1 / m, where m = M / a |
    | code | rne((x - min) * (255 / (span + 1e-8))) | clamp(rne((x - bias) * (1 / scale)), 0, top) | fp8(x * m), saturating |

    A row that holds NaN or an infinity, or whose scale, bias or m is not
    finite, or whose a is not positive, cannot be represented. It gets zero
    codes, a zero bias and the positive quiet NaN as its scale. With `check` it
    is also reported.

    `scale_ub` is for fp8 only. `valid_rows` has the input's shape without the
    last two dimensions; in each matrix, rows at or past that count are taken to
    be zeros. `min_max` has the input's shape with a last size of 2, and gives
    each row's min and max, as a shard of its columns needs. Values outside them
    saturate. A row also cannot be represented if they are not finite, or if min
    is above max. A row past `valid_rows` ignores its range.

    Six of GGUF's formats can be written too, only as packed rows and without
    `min_max`. Each block has parameters of its own. amax is its largest
    magnitude, and peak the first element that has it. r is 1 / d, or 0 if that is
    not finite. d and m are rounded to f16 only when they are stored.

    | Format | Parameters | Code |
    |---|---|---|
    | `q8_0` | d = amax / 127 | x * r, rounded with ties away from zero |
    | `q4_0`, `q5_0`, with h = 8, 16 | d = peak / -h | min(trunc(x * r + (h + 0.5)), 2h - 1) |
    | `q4_1`, `q5_1`, with top = 15, 31 | d = (max - min) / top, m = min | min(trunc((x - m) * r + 0.5), top) |
    | `mxfp4` | max(floor(f32(log2(amax))) + 125, 0) | the lowest code whose value is nearest to x |

    A block that holds NaN or an infinity, or whose stored parameters are not
    finite, cannot be represented. Its bytes are zeros but for a NaN scale.
    `mxfp4` has no NaN, and so needs `check`.

    ```mlir
    %codes, %scale, %bias = rowq.quantize_rowwise <int4, columns = 64> %x
        : (tensor<?x64xf32>) -> (tensor<?x64xi8>, tensor<?xf16>, tensor<?xf16>)
    %rows = rowq.quantize_rowwise <int4, columns = 64> %x
        : (tensor<?x64xf32>) -> tensor<?x36xi8>
    ```
  }];
  let arguments = (ins
    RowQ_Floats:$input, Variadic<RankedTensorOf<[F32]>>:$limits,
    Optional<RowQ_Indices>:$valid_rows, RowQ_RowFormatAttr:$format,
    UnitAttr:$check);
  let results = (outs RowQ_RowData:$data, Variadic<RowQ_RowParams>:$params);
  let syntax = [{
    $format $input `` custom<Limits>($limits)
    (`valid_rows` `(` $valid_rows^ `)`)? (`check` $check^)?
  }];
  let methods = [{
    bool isPacked() { return getParams().empty(); }
    // Both are among the `limits`, and only the first has rank 0.
    ::mlir::Value getScaleUb();
    ::mlir::Value getMinMax();
  }];
}

def RowQ_DequantizeRowwiseOp : RowQ_TableOp<"dequantize_rowwise"> {
  let summary = "Decodes rows with parameters of their own";
  let description = [{
    Computes the values that the format describes, which has a scale. The
    operands are packed rows and then the format's separate tensors, in the order
    `scale`, `tensor_scale`, `zero_point`, `bias`; with any of those, the rows
    have rank 2. For a plain format they may also be codes and their parameters,
    as `rowq.quantize_rowwise` gives them.

    ```mlir
    %x = rowq.dequantize_rowwise <int4, columns = 64> %codes, %scale, %bias
        : (tensor<?x64xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x64xf32>
    %y = rowq.dequantize_rowwise <int4, columns = 64> %rows
        : (tensor<?x36xi8>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins RowQ_RowData:$data, Variadic<RowQ_Params>:$params,
                       RowQ_RowFormatAttr:$format);
  let results = (outs RowQ_Floats:$result);
  let syntax = "$format $data (`,` $params^)?";
  let methods = [{
    bool isPacked() { return getParams().empty() || !getFormat().getPlain(); }
  }];
}

def RowQ_PackRowsOp : RowQ_TableOp<"pack_rows"> {
  let summary = "Lays codes and their parameters out as packed rows";
  let description = [{
    Takes as many parameters as the format has, in its parameter type. A code
    too large for its 2 or 4 bits saturates. All padding is zero.

    ```mlir
    %rows = rowq.pack_rows <int4, columns = 64> %codes, %scale, %bias
        : (tensor<?x64xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x36xi8>
    ```
  }];
  let arguments = (ins RowQ_RowData:$codes, Variadic<RowQ_RowParams>:$params,
                       RowQ_RowFormatAttr:$format);
  let results = (outs RowQ_Bytes:$rows);
  let syntax = "$format $codes (`,` $params^)?";
  let hasFolder = 1;
}

def RowQ_UnpackRowsOp : RowQ_TableOp<"unpack_rows"> {
  let summary = "Splits packed rows into codes and their parameters";
  let description = [{
    The inverse of `rowq.pack_rows`. Padding is ignored.

    ```mlir
    %codes, %scale, %bias = rowq.unpack_rows <int4, columns = 64> %rows
        : (tensor<?x36xi8>) -> (tensor<?x64xi8>, tensor<?xf16>, tensor<?xf16>)
    ```
  }];
  let arguments = (ins RowQ_Bytes:$rows, RowQ_RowFormatAttr:$format);
  let results = (outs RowQ_RowData:$codes, Variadic<RowQ_RowParams>:$params);
  let syntax = "$format $rows";
  let hasFolder = 1;
}

def RowQ_RepackRowsOp : RowQ_TableOp<"repack_rows"> {
  let summary = "Moves packed rows to another layout, keeping their codes";
  let description = [{
    Both formats have the same code type, columns and number of parameters.
    Parameters are converted to the new type. If that changes it and either
    comes out not finite, the scale becomes the positive quiet NaN and the bias
    0, and with `check` the row is reported.

    ```mlir
    %tbe = rowq.repack_rows <int4, columns = 64> %rows
        to <tbe_int4, columns = 64, align = 16>
        : (tensor<?x36xi8>) -> tensor<?x48xi8>
    ```
  }];
  let arguments = (ins RowQ_Bytes:$rows, RowQ_RowFormatAttr:$format,
                       RowQ_RowFormatAttr:$out_format, UnitAttr:$check);
  let results = (outs RowQ_Bytes:$result);
  let syntax =
      "$format $rows `to` $out_format (`check` $check^)?";
  let hasFolder = 1;
}

#endif // ROWQ_DIALECT_IR_ROWWISEOPS_TD
