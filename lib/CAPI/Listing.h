//===- Listing.h - A module's functions and ops -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CAPI_LISTING_H
#define ROWQ_LIB_CAPI_LISTING_H

#include "mlir/IR/BuiltinOps.h"
#include "rowq-c/RowQ.h"
#include "llvm/Support/StringSaver.h"

namespace mlir::rowq::capi {

/// Describes the functions of a module, and owns the text that it points to.
class Listing {
public:
  explicit Listing(ModuleOp module);

  /// Null past the last.
  const RowqFunctionInfo *get(size_t index) const {
    return index < functions.size() ? &functions[index] : nullptr;
  }

private:
  const char *saveText(StringRef text);
  const char *const *save(ArrayRef<const char *> list);
  const char *const *save(ArrayRef<Type> types);

  llvm::BumpPtrAllocator memory;
  llvm::UniqueStringSaver texts{memory};
  std::vector<RowqFunctionInfo> functions;
};

} // namespace mlir::rowq::capi

#endif // ROWQ_LIB_CAPI_LISTING_H
