//===- RowQDialect.cpp - The RowQ dialect ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Dialect/IR/RowQDialect.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/InliningUtils.h"
#include "rowq/Dialect/IR/RowQOps.h"

using namespace mlir;
using namespace mlir::rowq;

#include "rowq/Dialect/IR/RowQDialect.cpp.inc"

namespace {

struct RowQInlinerInterface final : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

/// Raise this when an op's properties or meaning change, and convert older IR
/// in `upgradeFromVersion`.
constexpr uint64_t kBytecodeVersion = 1;

struct RowQBytecodeInterface final : BytecodeDialectInterface {
  explicit RowQBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(kBytecodeVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > kBytecodeVersion) {
      reader.emitError() << "this bytecode holds version " << version
                         << " of the rowq dialect, but this RowQ reads up to "
                            "version "
                         << kBytecodeVersion << "; upgrade RowQ";
      return nullptr;
    }
    return std::make_unique<DialectVersion>();
  }
};

} // namespace

void RowQDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "rowq/Dialect/IR/RowQOps.cpp.inc"
      >();
  addInterfaces<RowQBytecodeInterface, RowQInlinerInterface>();
}
