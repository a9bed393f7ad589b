//===- Inference.h - Result types from operands -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_IR_INFERENCE_H
#define ROWQ_LIB_DIALECT_IR_INFERENCE_H

#include "mlir/Interfaces/InferTypeOpInterface.h"

namespace mlir::rowq::detail {

/// An op that may not exist yet. It must be valid but for its sizes.
struct OpParts {
  OperationName name;
  /// Where to report sizes that do not fit, if anywhere.
  std::optional<Location> loc;
  ValueRange operands;
  DictionaryAttr attributes;
  OpaqueProperties properties;
};

/// Gives `types` their shapes. Where the op leaves an element type open, one
/// that is already there stays, and the default is f32. `quantize_rowwise`
/// packs its rows unless there are several `types`.
LogicalResult inferTypes(const OpParts &parts, SmallVectorImpl<Type> &types);

/// The same, with no element type where the op leaves it open.
LogicalResult
inferComponents(const OpParts &parts,
                SmallVectorImpl<ShapedTypeComponents> &components);

/// Whether two lists of results differ only in what the op `name` leaves open.
bool areCompatible(StringRef name, TypeRange lhs, TypeRange rhs);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_IR_INFERENCE_H
