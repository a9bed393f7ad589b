//===- Symbols.h - The names of entry points --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_SUPPORT_SYMBOLS_H
#define ROWQ_SUPPORT_SYMBOLS_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace mlir::rowq {

/// The symbols of the function `name`: the one that checks sizes and computes
/// result shapes, and the one that does the work.
std::string getShapesSymbol(llvm::StringRef name);
std::string getRunSymbol(llvm::StringRef name);

} // namespace mlir::rowq

#endif // ROWQ_SUPPORT_SYMBOLS_H
