//===- Symbols.cpp - The names of entry points ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Support/Symbols.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

/// A name that C cannot spell is written in hexadecimal, under a prefix that no
/// other name gets.
static std::string getSymbol(StringRef role, StringRef name) {
  if (llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    return ("rowq_" + role + "_" + name).str();
  return ("rowq_hex_" + role + "_" + llvm::toHex(name)).str();
}

std::string mlir::rowq::getShapesSymbol(StringRef name) {
  return getSymbol("shapes", name);
}

std::string mlir::rowq::getRunSymbol(StringRef name) {
  return getSymbol("run", name);
}
