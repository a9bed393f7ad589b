//===- Listing.cpp - A module's functions and ops -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Listing.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace mlir::rowq::capi;

const char *Listing::saveText(StringRef text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it adds a NUL.
  return texts.save(text).data();
}

const char *const *Listing::save(ArrayRef<const char *> list) {
  return list.copy(memory).data();
}

const char *const *Listing::save(ArrayRef<Type> types) {
  SmallVector<const char *> list;
  for (Type type : types)
    list.push_back(saveText(debugString(type)));
  return save(list);
}

Listing::Listing(ModuleOp module) {
  for (auto function : module.getOps<FunctionOpInterface>()) {
    SmallVector<const char *> ops;
    function.getFunctionBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(saveText(op->getName().getStringRef()));
    });
    functions.push_back(
        {saveText(function.getName()), function.isPublic(),
         function.getNumArguments(), save(function.getArgumentTypes()),
         function.getNumResults(), save(function.getResultTypes()), ops.size(),
         save(ops)});
  }
}
