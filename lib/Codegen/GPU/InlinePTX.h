//===- InlinePTX.h - Instructions that LLVM must leave alone ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_GPU_INLINEPTX_H
#define ROWQ_LIB_CODEGEN_GPU_INLINEPTX_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::rowq {

/// One instruction without side effects, which gives its first operand's type.
/// `nvvm.inline_ptx` always has side effects, so LLVM could not merge, move or
/// remove it.
inline Value createInlinePTX(ImplicitLocOpBuilder &b, StringRef instruction,
                             StringRef registers, ValueRange operands) {
  return LLVM::InlineAsmOp::create(
             b, operands.front().getType(), operands, instruction, registers,
             /*has_side_effects=*/false, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr())
      .getResult(0);
}

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_GPU_INLINEPTX_H
