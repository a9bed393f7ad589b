//===- HostTensor.h - Tensors that rowq-run owns ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_TOOLS_ROWQ_RUN_HOSTTENSOR_H
#define ROWQ_TOOLS_ROWQ_RUN_HOSTTENSOR_H

#include "mlir/IR/MLIRContext.h"
#include "rowq/Runtime/Tensor.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::rowq {

struct HostTensor {
  /// The elements start as zeros.
  static llvm::Expected<HostTensor> allocate(ElementType type,
                                             ArrayRef<int64_t> shape);
  /// Reads an MLIR attribute, as in `dense<[1, 2]> : tensor<2xi32>` or
  /// `0.5 : f32`.
  static llvm::Expected<HostTensor> parse(StringRef text, MLIRContext *context);

  /// Prints as in `int32[2] [1, 2]`, with digits enough to tell floats apart.
  void print(raw_ostream &os) const;

  int64_t getNumElements() const;
  /// Exact for every type where `long double` has 64 digits.
  long double getElement(int64_t position) const;

  TensorRef ref;
  std::unique_ptr<llvm::WritableMemoryBuffer> storage;
};

/// Reads a NumPy file in either order and endianness. If `expected` is a float
/// type that NumPy lacks, integers or raw bytes of its width are its bits.
llvm::Expected<HostTensor> readNpy(StringRef path, ElementType expected);

/// Writes bf16 and fp8 as unsigned integers that hold their bits.
llvm::Error writeNpy(StringRef path, const TensorRef &tensor);

} // namespace mlir::rowq

#endif // ROWQ_TOOLS_ROWQ_RUN_HOSTTENSOR_H
