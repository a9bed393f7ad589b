//===- KernelOps.h - Ops that live only during lowering ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_KERNEL_KERNELOPS_H
#define ROWQ_KERNEL_KERNELOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/SCF/IR/DeviceMappingInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "rowq/Kernel/KernelDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "rowq/Kernel/KernelAttrs.h.inc"

#define GET_OP_CLASSES
#include "rowq/Kernel/KernelOps.h.inc"

namespace mlir::rowq::kernel {

/// The mapping of `op` if it is a kernel, or else null.
TasksAttr getTasks(Operation *op);

/// The kernels in `root`, in order.
SmallVector<Operation *> getKernels(Operation *root);

} // namespace mlir::rowq::kernel

#endif // ROWQ_KERNEL_KERNELOPS_H
