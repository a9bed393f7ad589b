//===- Read.cpp - From a user's bytes to a module -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Excess.h"
#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::rowq;
using llvm::Error;
using llvm::Expected;
using llvm::MemoryBuffer;

Expected<std::unique_ptr<MemoryBuffer>>
rowq::dropByteOrderMark(std::unique_ptr<MemoryBuffer> source) {
  StringRef text = source->getBuffer();
  if (text.consume_front("\xEF\xBB\xBF"))
    return MemoryBuffer::getMemBufferCopy(text, source->getBufferIdentifier());
  // Without a mark, the first character of either has a zero byte.
  if (llvm::hasUTF16ByteOrderMark({text.data(), text.size()}) ||
      text.take_front(2).contains('\0'))
    return llvm::createStringError(
        "the input starts with a zero byte or with the byte order mark of "
        "UTF-16 or UTF-32; save it as UTF-8");
  return source;
}

/// The reader starts an entry anew for each deep part that it meets, so deep
/// entries take quadratic time, and ones that hold each other take forever.
/// This has it fail, with `readsLeft` below zero, after that many tries.
static void limitReads(BytecodeReaderConfig &config, int64_t &readsLeft) {
  config.attachAttributeCallback(
      [&](DialectBytecodeReader &, StringRef, Attribute &) {
        return success(--readsLeft >= 0);
      });
  config.attachTypeCallback([&](DialectBytecodeReader &, StringRef, Type &) {
    return success(--readsLeft >= 0);
  });
}

Expected<OwningOpRef<ModuleOp>>
rowq::parseWithinLimits(llvm::SourceMgr &sources, MLIRContext *context) {
  const MemoryBuffer &source =
      *sources.getMemoryBuffer(sources.getMainFileID());
  ParserConfig config(context, /*verifyAfterParse=*/false);
  int64_t readsLeft = kMaxAttributeDepth * kMaxAttributeDepth / 2;
  if (isBytecode(source)) {
    Expected<uint64_t> entries = checkBytecode(source.getBuffer());
    if (!entries)
      return entries.takeError();
    readsLeft += 32 * static_cast<int64_t>(*entries);
    limitReads(config.getBytecodeReaderConfig(), readsLeft);
  } else if (Error error = checkText(source.getBuffer())) {
    return error;
  }

  // The overload that gives a module would verify it.
  Block block;
  LocationAttr location;
  LogicalResult parsed = parseSourceFile(sources, &block, config, &location);
  if (readsLeft < 0)
    return makeAttributeExcess();
  if (failed(parsed))
    return nullptr;
  OwningOpRef<ModuleOp> module;
  if (llvm::hasSingleElement(block) && isa<ModuleOp>(block.front())) {
    module = cast<ModuleOp>(block.front());
    module.get()->remove();
  } else {
    module = ModuleOp::create(location);
    module->getBody()->getOperations().splice(module->end(),
                                              block.getOperations());
  }
  if (Error error = checkNesting(*module))
    return error;
  return module;
}

OwningOpRef<ModuleOp> rowq::readModule(std::unique_ptr<MemoryBuffer> source,
                                       llvm::SourceMgr &sources,
                                       MLIRContext *context) {
  Location whole =
      FileLineColLoc::get(context, source->getBufferIdentifier(), 0, 0);
  auto refuse = [&](Error error) {
    emitError(whole) << llvm::toString(std::move(error));
    return nullptr;
  };
  if (Error error = dropByteOrderMark(std::move(source)).moveInto(source))
    return refuse(std::move(error));
  sources.AddNewSourceBuffer(std::move(source), SMLoc());
  OwningOpRef<ModuleOp> module;
  if (Error error = parseWithinLimits(sources, context).moveInto(module))
    return refuse(std::move(error));
  if (!module || failed(verify(*module)))
    return nullptr;
  return module;
}
