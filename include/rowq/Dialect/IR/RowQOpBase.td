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
        DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                  ["reifyResultShapes"]>]> {
  // What stands between the op's name and its types.
  string syntax = ?;
  let assemblyFormat =
      syntax # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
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

#endif // ROWQ_DIALECT_IR_ROWQOPBASE_TD
