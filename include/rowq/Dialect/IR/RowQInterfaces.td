//===- RowQInterfaces.td - Op interfaces -------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQINTERFACES_TD
#define ROWQ_DIALECT_IR_ROWQINTERFACES_TD

include "mlir/IR/OpBase.td"

def RowQ_ShapeRelationOpInterface : OpInterface<"ShapeRelationOpInterface"> {
  let cppNamespace = "::mlir::rowq";
  let description = [{
    States which operand sizes must agree, and how the results' sizes follow
    from them. The verifier holds static sizes to these relations and generated
    code holds dynamic ones to them.
  }];
  let methods = [
    InterfaceMethod<"Appends the op's relations; ranks are already verified.",
      "void", "getDimRelations",
      (ins "::llvm::SmallVectorImpl<::mlir::rowq::DimRelation> &":$relations)>,
    InterfaceMethod<"Where each size of each result comes from.",
      "::mlir::rowq::ResultShapes", "getResultShapes">
  ];
}

def RowQ_TableOpInterface : OpInterface<"TableOpInterface"> {
  let cppNamespace = "::mlir::rowq";
  let description = [{
    An op that reads tables. However its operands and attributes spell one, this
    gives it as storage, parameters and a description.
  }];
  let methods = [
    InterfaceMethod<"The tables of an op that has been verified.",
      "::llvm::SmallVector<::mlir::rowq::TableRef, 1>", "describeTables">
  ];
}

#endif // ROWQ_DIALECT_IR_ROWQINTERFACES_TD
