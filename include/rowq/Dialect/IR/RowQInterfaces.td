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
    States which operand sizes must agree. The verifier holds static sizes to
    these relations and generated code holds dynamic ones to them.
  }];
  let methods = [
    InterfaceMethod<"Appends the op's relations; ranks are already verified.",
      "void", "getDimRelations",
      (ins "::llvm::SmallVectorImpl<::mlir::rowq::DimRelation> &":$relations)>
  ];
}

#endif // ROWQ_DIALECT_IR_ROWQINTERFACES_TD
