//===- Views.h - Memrefs as offsets into whole buffers ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_VIEWS_H
#define ROWQ_VIEWS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {

/// Where the elements of a memref are. All values are indices, in elements.
struct View {
  /// The buffers that it may lie in, and which of them it does.
  SmallVector<unsigned, 1> candidates;
  Value buffer;
  Value offset;
  Values sizes, strides;

  Value getPosition(ScalarBuilder &b, ValueRange indices) const;
};

/// Works out the views in a kernel. Sizes that only the host knows become
/// further arguments of the kernel, and operands of its launch.
class Views {
public:
  Views(gpu::GPUFuncOp kernel, gpu::LaunchFuncOp launch)
      : kernel(kernel), launch(launch) {}

  /// Finds every view, and answers each question that an op asks about one.
  LogicalResult resolve();

  const View &lookUp(Value memref) const { return views.at(memref); }

  /// The arguments, workgroup attributions and globals that views lie in.
  ArrayRef<Value> getBuffers() const { return buffers; }

  /// The launch's operand for an argument of the kernel, or else null.
  Value getOnHost(Value value) const { return onHost.lookup(value); }

private:
  void addBuffer(ScalarBuilder &b, Value memref);
  LogicalResult visit(Operation *op);

  gpu::GPUFuncOp kernel;
  gpu::LaunchFuncOp launch;
  Values buffers;
  DenseMap<Value, View> views;
  DenseMap<Value, Value> onHost;
};

} // namespace mlir::rowq

#endif // ROWQ_VIEWS_H
