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
  I32EnumCase<"F32", 14, "f32">, I32EnumCase<"E2M1", 15, "e2m1">]>;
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

def RowQ_Precision : RowQ_Enum<"Precision", "what a query is rounded to", [
  I32EnumCase<"Float32", 0, "float32">, I32EnumCase<"Int16", 1, "int16">,
  I32EnumCase<"Int8", 2, "int8">]>;
def RowQ_PrecisionAttr : RowQ_EnumAttr<RowQ_Precision, "precision">;

def RowQ_Activation : RowQ_Enum<"Activation", "a function of each result", [
  I32EnumCase<"None", 0, "none">, I32EnumCase<"Relu", 1, "relu">,
  I32EnumCase<"Sigmoid", 2, "sigmoid">, I32EnumCase<"Tanh", 3, "tanh">,
  I32EnumCase<"Silu", 4, "silu">, I32EnumCase<"Gelu", 5, "gelu">,
  I32EnumCase<"GeluTanh", 6, "gelu_tanh">]>;
def RowQ_ActivationAttr : RowQ_EnumAttr<RowQ_Activation, "activation">;

def RowQ_Metric : RowQ_Enum<"Metric", "how a row is scored against a query", [
  I32EnumCase<"Dot", 0, "dot">, I32EnumCase<"Cosine", 1, "cosine">,
  I32EnumCase<"L2", 2, "l2">]>;
def RowQ_MetricAttr : RowQ_EnumAttr<RowQ_Metric, "metric">;

def RowQ_RowFormatAttr : AttrDef<RowQ_Dialect, "RowFormat"> {
  let mnemonic = "row_format";
  let summary = "How the bytes of a table become values";
  let description = [{
    A row holds `columns` codes, from 1 to 2^24, and then zero bytes up to a
    multiple of `align`, a power of two up to 4096. Its parameters lie in the
    row or in tensors of their own. All numbers are little-endian and need not
    be aligned. There are three ways to write a format.

    **A preset** is a name for a format that people already have.

    ```mlir
    #rowq.row_format<int4, columns = 128>
    #rowq.row_format<tbe_int8, columns = 128, align = 16>
    #rowq.row_format<q4_k, columns = 512>
    #rowq.row_format<ort_int4, columns = 40, group = 16, scale = f16, zero_point>
    ```

    After the name come the separate tensors that the table has, out of `scale`,
    `tensor_scale`, `zero_point` and `bias`. Where the format leaves it open, a
    tensor's float type and the columns in a `group` are given too.
    [Formats](formats.md) lists the presets.

    **A plain format** is codes that follow each other, with at most a scale and
    a bias for the whole row. Only these can be packed, unpacked and repacked.

    ```mlir
    #rowq.row_format<code = u4, columns = 128, params = f16, params_first, high_first>
    ```

    Codes of 2 and 4 bits share bytes, and zero bits fill the last byte. Signed
    ones are stored with 2^(bits-1) added. Column 0 is in the lowest bits of its
    byte unless `high_first` is given. Parameters are a scale and, for integer
    codes, a bias after it; they follow the codes unless `params_first` is given.
    The pairs of code and parameter type are u8 with f32 or f16, u4 and u2 with
    f16, and e4m3 and e5m2 with f32. Without parameters, any code of at most 8
    bits or any float will do.

    **Fields** can describe any format, and every preset is short for some.

    ```mlir
    #rowq.row_format<codes = u4 - 8 at 2 [16:8, 2:4], scale = f32 at 18, block = 32, columns = 64>
    ```

    A row is whole blocks of `block` columns, a power of two from 8 to 1024, or
    without that key one block. A block ends with the last byte of its fields,
    and has at most 64 bytes for each column and 1024 more.
    `codes` and `zero` are one field each. `scale` and `bias` are products of up
    to three fields, joined by `*`, and a `-` before the bias negates it. A field
    is written as these parts, in this order.

    | Part | Says |
    |---|---|
    | `u5`, `i8`, `u4 - 8` | an integer of that many bits: unsigned, two's complement, or unsigned less half its range |
    | `e2m1`, `e4m3`, `e5m2`, `f16`, `bf16`, `f32`, `f64` | a float |
    | `e8m0` | 2^(bits - 127), with NaN for 255 |
    | `half_e8m0`, `half_ue4m3` | GGUF's scales: 2^(bits - 128), and half the e4m3 in the low 7 bits, with 0 for 0x7f and 240 for 0xff |
    | `hfp8 [E, B]` | FBGEMM's float of 8 bits: a sign, E bits of exponent with the bias B, and the rest mantissa. It has subnormals, and no NaN or infinity. E is 1 to 7, and B 1 to 126 |
    | `of [...]` | that a u4 picks one of these 16 integers, from -128 to 127 |
    | `per N` | that N columns share an entry; the last group may be short. The default is a block, or for a separate tensor the row |
    | `rows N`, `rows ?` | that N rows, or all, share an entry of a separate tensor |
    | `at B`, `at B bit b` | where in the block entry 0 starts |
    | `[n:s, ...]` | where the others start. An entry's index is split into digits of the sizes n, the fastest first, and each unit of a digit adds s bits. Without this, entries follow each other |
    | `high W at ...` | that the highest W bits of each entry lie at this second place |
    | `in scale` | in place of `at`, that the entries are the separate tensor of that name |

    Sizes of digits are powers of two, or `?` for the last. Only codes that
    follow each other may cross from one byte into the next.

    A separate tensor has rank 2, a row for each row of the table and a column
    for each entry. Entries of under 8 bits share bytes, the first in the lowest
    bits. Numbers of at most 8 bits are `i8` elements, or the fp8 type that they
    are. A field with one entry for the whole table has rank 0.

    Every field is converted to f32, and products go from left to right. A value
    is (code - zero) * scale, or with a bias fma(code, scale, bias). With
    `round = T` it is T(T(code * scale) + bias).
  }];
  let parameters = (ins
    AttrParameter<"::mlir::rowq::Layout", "the fields",
                  "const ::mlir::rowq::Layout &">:$layout);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The name and options of each preset, with `...` for what it leaves open.
    static std::vector<std::string> listPresets();

    int64_t getColumns() const { return getLayout().columns; }
    int64_t getAlign() const { return getLayout().align; }
    int64_t getRowBytes() const { return getLayout().getRowBytes(); }
    /// Whether the format says how codes are scaled, wherever the scale lies.
    bool hasScale() const { return !getLayout().scale.empty(); }
    bool hasBias() const { return !getLayout().bias.empty(); }
    RowFormatAttr withAlign(int64_t align) const;
    /// Its text without the columns and the alignment, such as "int4".
    std::string getSpelling() const;
    /// The same, as fields.
    std::string getFields() const;
    BlockRecipe getBlockRecipe() const;

    std::optional<PlainFormat> getPlain() const;
    // These are for plain formats alone.
    CodeType getCode() const;
    /// Null without parameters.
    ::mlir::FloatType getParamType() const;
    bool getParamsFirst() const;
    bool getHighFirst() const;
    unsigned getNumParams() const { return hasScale() + hasBias(); }
  }];
}

def RowQ_RowFormatArrayAttr
    : TypedArrayAttrBase<RowQ_RowFormatAttr, "an array of row formats">;

#endif // ROWQ_DIALECT_IR_ROWQATTRS_TD
