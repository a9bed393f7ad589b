//===- RowQOpBase.td - What all RowQ ops share -------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQOPBASE_TD
#define ROWQ_DIALECT_IR_ROWQOPBASE_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "rowq/Dialect/IR/RowQAttrs.td"
include "rowq/Dialect/IR/RowQInterfaces.td"

// Ops are not speculatable, because they may report bad input.
class RowQ_Op<string mnemonic, list<Trait> traits = []>
    : Op<RowQ_Dialect, mnemonic, traits # [
        NoMemoryEffect,
        DeclareOpInterfaceMethods<RowQ_ShapeRelationOpInterface>,
        DeclareOpInterfaceMethods<InferTypeOpInterface, ["refineReturnTypes"]>,
        DeclareOpInterfaceMethods<InferShapedTypeOpInterface,
                                  ["inferReturnTypeComponents"]>,
        DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                  ["reifyResultShapes"]>]> {
  // What stands between the op's name and its types.
  string syntax = ?;
  let assemblyFormat =
      syntax # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  // The op's own C++ declarations.
  code methods = "";
  let extraClassDeclaration = methods # [{
    static bool isCompatibleReturnTypes(::mlir::TypeRange lhs,
                                        ::mlir::TypeRange rhs);
  }];
  // All of these follow from the op's `ShapeRelationOpInterface`.
  let extraClassDefinition = [{
    LogicalResult $cppClass::inferReturnTypes(
        MLIRContext *context, std::optional<Location> loc, ValueRange operands,
        DictionaryAttr attributes, OpaqueProperties properties, RegionRange,
        SmallVectorImpl<Type> &types) {
      types.clear();
      return refineReturnTypes(context, loc, operands, attributes, properties,
                               {}, types);
    }

    LogicalResult $cppClass::refineReturnTypes(
        MLIRContext *context, std::optional<Location> loc, ValueRange operands,
        DictionaryAttr attributes, OpaqueProperties properties, RegionRange,
        SmallVectorImpl<Type> &types) {
      return detail::inferTypes({OperationName(getOperationName(), context),
                                 loc, operands, attributes, properties}, types);
    }

    LogicalResult $cppClass::inferReturnTypeComponents(
        MLIRContext *context, std::optional<Location> loc,
        ValueShapeRange operands, DictionaryAttr attributes,
        OpaqueProperties properties, RegionRange,
        SmallVectorImpl<ShapedTypeComponents> &components) {
      return detail::inferComponents(
          {OperationName(getOperationName(), context), loc,
           operands.getValues(), attributes, properties}, components);
    }

    bool $cppClass::isCompatibleReturnTypes(TypeRange lhs, TypeRange rhs) {
      return detail::areCompatible(getOperationName(), lhs, rhs);
    }

    LogicalResult $cppClass::reifyResultShapes(
        OpBuilder &builder, ReifiedRankedShapedTypeDims &shapes) {
      return detail::reifyShapes(builder, *this, shapes);
    }
  }];
}

class RowQ_TableOp<string mnemonic, list<Trait> traits = []>
    : RowQ_Op<mnemonic,
              traits # [DeclareOpInterfaceMethods<RowQ_TableOpInterface>]>;

def RowQ_Floats : RankedTensorOf<[F32, F16, BF16]>;
def RowQ_Codes : RankedTensorOf<[I8, I16, I32, F8E4M3FN, F8E5M2]>;
def RowQ_CodesOrFloats
    : RankedTensorOf<[I8, I16, I32, F8E4M3FN, F8E5M2, F32, F16, BF16]>;
def RowQ_Bytes : RankedTensorOf<[I8]>;
def RowQ_Scales : RankedTensorOf<[F64, F32, F16, BF16]>;
def RowQ_ZeroPoints : RankedTensorOf<[I8, I16, I32, I64]>;
def RowQ_AnyZeroPoints : RankedTensorOf<[I8, I16, I32, I64, F32, F16, BF16]>;
// Whatever a format can keep in a tensor of its own.
def RowQ_Params : RankedTensorOf<[I8, I16, I32, I64, F8E4M3FN, F8E5M2,
                                  F64, F32, F16, BF16]>;
def RowQ_RowParams : RankedTensorOf<[F32, F16]>;
def RowQ_Indices : RankedTensorOf<[I32, I64]>;
def RowQ_NarrowFloatAttr : TypeAttrOf<AnyTypeOf<[F16, BF16]>>;

// Any table, as `rowq.scaled_embedding_bag` documents it.
defvar RowQ_TableArguments = (ins
  RowQ_CodesOrFloats:$table, Variadic<RowQ_Params>:$scales,
  Optional<RowQ_Params>:$zero_point, Optional<RowQ_Params>:$bias,
  OptionalAttr<RowQ_RowFormatAttr>:$format,
  OptionalAttr<RowQ_CodeTypeAttr>:$code,
  OptionalAttr<DenseI64ArrayAttr>:$block,
  OptionalAttr<RowQ_NarrowFloatAttr>:$round_table);
defvar RowQ_TableFormat = [{
  $table (`format` $format^)? (`code` $code^)?
  (`scale` `(` $scales^ `)`)? (`zero_point` `(` $zero_point^ `)`)?
  (`bias` `(` $bias^ `)`)? (`block` custom<Block>($block)^)?
  (`round_table` $round_table^)?
}];
defvar RowQ_TableMethods = [{
  /// The first of `scale(...)`, or null.
  ::mlir::Value getScale() {
    return getScales().empty() ? nullptr : getScales().front();
  }
  int64_t getColumns() {
    return getFormatAttr() ? getFormatAttr().getColumns()
                           : getTable().getType().getDimSize(1);
  }
}];

// How an f32 value becomes an element of the result.
defvar RowQ_OutputArguments = (ins
  Optional<RowQ_Scales>:$out_scale, Optional<RowQ_ZeroPoints>:$out_zero_point,
  OptionalAttr<RowQ_NarrowFloatAttr>:$round_result,
  OptionalAttr<RowQ_CodeTypeAttr>:$out_code,
  OptionalAttr<DenseI64ArrayAttr>:$out_range,
  DefaultValuedAttr<RowQ_FormulaAttr, "Formula::Reciprocal">:$out_formula);
defvar RowQ_OutputFormat = [{
  (`round_result` $round_result^)? (`quantize` $out_code^)?
  (` ` `(` $out_scale^ (`,` $out_zero_point^)? `)`)?
  (`range` $out_range^)? (`formula` $out_formula^)?
}];

#endif // ROWQ_DIALECT_IR_ROWQOPBASE_TD
