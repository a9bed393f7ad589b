//===- RowQAttrs.td - Enums and the row format -------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQATTRS_TD
#define ROWQ_DIALECT_IR_ROWQATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "rowq/Dialect/IR/RowQBase.td"

class RowQ_Enum<string name, string summary, list<EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::rowq";
}

class RowQ_EnumAttr<EnumInfo info, string mnemonic>
    : EnumAttr<RowQ_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

def RowQ_CodeType : RowQ_Enum<"CodeType", "how stored values are read", [
  I32EnumCase<"I2", 0, "i2">, I32EnumCase<"U2", 1, "u2">,
  I32EnumCase<"I4", 2, "i4">, I32EnumCase<"U4", 3, "u4">,
  I32EnumCase<"I8", 4, "i8">, I32EnumCase<"U8", 5, "u8">,
  I32EnumCase<"I16", 6, "i16">, I32EnumCase<"U16", 7, "u16">,
  I32EnumCase<"I32", 8, "i32">, I32EnumCase<"U32", 9, "u32">,
  I32EnumCase<"E4M3", 10, "e4m3">, I32EnumCase<"E5M2", 11, "e5m2">,
  I32EnumCase<"F16", 12, "f16">, I32EnumCase<"BF16", 13, "bf16">,
  I32EnumCase<"F32", 14, "f32">]>;
def RowQ_CodeTypeAttr : RowQ_EnumAttr<RowQ_CodeType, "code">;

def RowQ_Formula : RowQ_Enum<"Formula", "how a value becomes a code", [
  I32EnumCase<"Reciprocal", 0, "reciprocal">,
  I32EnumCase<"ZeroPointFirst", 1, "zero_point_first">,
  I32EnumCase<"Divide", 2, "divide">]>;
def RowQ_FormulaAttr : RowQ_EnumAttr<RowQ_Formula, "formula">;

def RowQ_Scheme : RowQ_Enum<"Scheme", "how parameters follow from data", [
  I32EnumCase<"Asymmetric", 0, "asymmetric">,
  I32EnumCase<"MinAnchored", 1, "min_anchored">,
  I32EnumCase<"Symmetric", 2, "symmetric">,
  I32EnumCase<"AbsMax", 3, "absmax">]>;
def RowQ_SchemeAttr : RowQ_EnumAttr<RowQ_Scheme, "scheme">;

def RowQ_Pooling : RowQ_Enum<"Pooling", "how the rows of a bag combine", [
  I32EnumCase<"Sum", 0, "sum">, I32EnumCase<"Mean", 1, "mean">,
  I32EnumCase<"Max", 2, "max">, I32EnumCase<"None", 3, "none">]>;
def RowQ_PoolingAttr : RowQ_EnumAttr<RowQ_Pooling, "pooling">;

def RowQ_Bounds : RowQ_Enum<"Bounds", "what a bad index does", [
  I32EnumCase<"Error", 0, "error">, I32EnumCase<"Skip", 1, "skip">,
  I32EnumCase<"Unchecked", 2, "unchecked">]>;
def RowQ_BoundsAttr : RowQ_EnumAttr<RowQ_Bounds, "bounds">;

def RowQ_RowFormatAttr : AttrDef<RowQ_Dialect, "RowFormat"> {
  let mnemonic = "row_format";
  let summary = "The bytes of one packed row";
  let description = [{
    A packed row holds `columns` codes, optionally its own parameters, and zero
    bytes up to a multiple of `align`. Parameters are a scale and, for integer
    codes, a bias after it; they are little-endian and need not be aligned.
    Codes of 2 and 4 bits share bytes, and zero bits fill the last byte. Signed
    ones are stored with 2^(bits-1) added.

    ```mlir
    #rowq.row_format<int4, columns = 128>
    #rowq.row_format<tbe_int8, columns = 128, align = 16>
    #rowq.row_format<code = u4, columns = 128, params = f16, params_first, high_first>
    ```

    | Preset | Code | Parameters | Same bytes as |
    |---|---|---|---|
    | `int8` | u8 | f32, last | PyTorch and FBGEMM 8-bit rowwise |
    | `int4`, `int2` | u4, u2 | f16, last | the same, n-bit |
    | `tbe_int8`, `tbe_int4`, `tbe_int2` | u8, u4, u2 | f16, first | FBGEMM's inference TBE |
    | `fp8` | e4m3 | f32, last | FBGEMM's packed FP8 row |
    | `et_int4` | i4, `high_first` | none | ExecuTorch's 4-bit tables |
    | `et_int2` | i2 | none | ExecuTorch's 2-bit tables |
    | `float32`, `float16`, `bfloat16` | f32, f16, bf16 | none | TBE's float rows |

    Column 0 is in the lowest bits of its byte unless `high_first` is given.
    With parameters, the pairs of code and parameter type are u8 with f32 or
    f16, u4 and u2 with f16, and e4m3 and e5m2 with f32. Without, any code of at
    most 8 bits or any float will do. `columns` is 1 to 2^24 and `align` a power
    of two up to 4096.
  }];
  let parameters = (ins
    "CodeType":$code, "int64_t":$columns,
    OptionalParameter<"::mlir::FloatType">:$paramType,
    "bool":$paramsFirst, "bool":$highFirst, "int64_t":$align);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool hasScale() const;
    bool hasBias() const;
    /// The number of stored parameters: 0, 1 or 2.
    unsigned getNumParams() const;
    /// How many codes share a byte; 1 for codes of 8 bits and more.
    int64_t getCodesPerByte() const;
    int64_t getCodeBytes() const;
    int64_t getCodesOffset() const;
    /// The byte offset of the scale (0) or the bias (1).
    int64_t getParamOffset(unsigned index) const;
    /// The bytes in a row before its padding.
    int64_t getUsedBytes() const;
    int64_t getRowBytes() const;
    /// The bit position of the code at `slot` of its byte.
    int64_t getShift(int64_t slot) const;
    /// What is added to a code before it is stored.
    int64_t getCodeExcess() const;
  }];
}

def RowQ_RowFormatArrayAttr
    : TypedArrayAttrBase<RowQ_RowFormatAttr, "an array of row formats">;

#endif // ROWQ_DIALECT_IR_ROWQATTRS_TD
