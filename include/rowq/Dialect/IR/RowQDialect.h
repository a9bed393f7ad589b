//===- RowQDialect.h - The RowQ dialect -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQDIALECT_H
#define ROWQ_DIALECT_IR_ROWQDIALECT_H

#include "mlir/IR/Dialect.h"

#include "rowq/Dialect/IR/RowQDialect.h.inc"

#endif // ROWQ_DIALECT_IR_ROWQDIALECT_H
