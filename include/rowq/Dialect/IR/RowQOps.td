//===- RowQOps.td - All RowQ ops ---------------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQOPS_TD
#define ROWQ_DIALECT_IR_ROWQOPS_TD

include "rowq/Dialect/IR/AffineOps.td"
include "rowq/Dialect/IR/BagOps.td"
include "rowq/Dialect/IR/MulOps.td"
include "rowq/Dialect/IR/ProductOps.td"
include "rowq/Dialect/IR/RowwiseOps.td"

#endif // ROWQ_DIALECT_IR_ROWQOPS_TD
