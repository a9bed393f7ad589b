//===- Bytecode.cpp - Measures bytecode before it is read -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// MLIR's reader walks and destroys regions by recursion, and hands the types
// and attributes that are stored as text to the parser. This skims a file for
// those two. Where a file is damaged it stops, and the reader says what is
// wrong.
//
//===----------------------------------------------------------------------===//

#include "Excess.h"
#include "mlir/Bytecode/Encoding.h"
#include "llvm/ADT/bit.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::bytecode;
using llvm::Error;

namespace {
/// Past the end, every number reads as 0.
class Cursor {
public:
  explicit Cursor(StringRef bytes) : rest(bytes) {}

  bool isAtEnd() const { return rest.empty(); }
  StringRef take(uint64_t count) {
    StringRef taken = rest.take_front(count);
    rest = rest.substr(count);
    return taken;
  }
  void skipPast(char end) { rest = rest.split(end).second; }
  uint8_t takeByte() { return isAtEnd() ? 0 : take(1).front(); }

  /// The zeros at the low end of the first byte count the bytes that follow.
  uint64_t takeNumber() {
    uint8_t first = takeByte();
    unsigned more = llvm::countr_zero(first);
    uint64_t high = 0;
    for (unsigned i = 0; i < more; ++i)
      high |= uint64_t{takeByte()} << 8 * i;
    return first == 0 ? high : high << (7 - more) | first >> (more + 1);
  }

  /// Calls `visit` up to `count` times, until the bytes end.
  void repeat(uint64_t count, function_ref<void()> visit) {
    for (; count > 0 && !isAtEnd(); --count)
      visit();
  }
  uint64_t skipNumbers(uint64_t count) {
    repeat(count, [&] { takeNumber(); });
    return count;
  }

  /// Moves to the data of a section in `file`, and gives its ID and length.
  std::pair<uint8_t, uint64_t> enterSection(StringRef file) {
    uint8_t id = takeByte();
    uint64_t length = takeNumber();
    if (uint64_t alignment = id & 0x80 ? takeNumber() : 0)
      take(llvm::alignTo(rest.data() - file.data(), alignment) -
           (rest.data() - file.data()));
    return {id & 0x7F, length};
  }

private:
  StringRef rest;
};

/// Finds how deep the regions of the IR section nest.
struct OpSkimmer {
  void skipUseOrders(uint64_t numValues) {
    in.repeat(numValues > 1 ? in.takeNumber() : 1, [&] {
      in.skipNumbers(numValues > 1 ? 1 : 0);
      in.skipNumbers(in.takeNumber() >> 1);
    });
  }

  void skipBlock(int64_t depth) {
    uint64_t header = in.takeNumber();
    if (header & 1) {
      uint64_t numArguments = in.takeNumber();
      in.repeat(numArguments, [&] {
        if ((in.takeNumber() & 1) || version < kElideUnknownBlockArgLocation)
          in.takeNumber();
      });
      if (version >= kUseListOrdering && in.takeByte() != 0)
        skipUseOrders(numArguments);
    }
    in.repeat(header >> 1, [&] { skipOp(depth); });
  }

  void skipOp(int64_t depth) {
    in.takeNumber();
    uint8_t mask = in.takeByte();
    in.takeNumber();
    for (uint8_t part :
         {OpEncodingMask::kHasAttrs, OpEncodingMask::kHasProperties})
      in.skipNumbers(mask & part ? 1 : 0);
    auto skipList = [&](uint8_t part) {
      return in.skipNumbers(mask & part ? in.takeNumber() : 0);
    };
    uint64_t numResults = skipList(OpEncodingMask::kHasResults);
    skipList(OpEncodingMask::kHasOperands);
    skipList(OpEncodingMask::kHasSuccessors);
    if (version >= kUseListOrdering &&
        (mask & OpEncodingMask::kHasUseListOrders))
      skipUseOrders(numResults);
    if (mask & OpEncodingMask::kHasInlineRegions)
      skipRegions(depth + 1);
  }

  void skipRegions(int64_t depth) {
    if (depth > kMaxRegionDepth) {
      isTooDeep = true;
      in = Cursor("");
      return;
    }
    uint64_t header = in.takeNumber();
    if ((header & 1) && header > 1 && version >= kLazyLoading)
      in.enterSection(file);
    in.repeat(header >> 1, [&] {
      uint64_t numBlocks = in.takeNumber();
      in.skipNumbers(numBlocks > 0 ? 1 : 0);
      in.repeat(numBlocks, [&] { skipBlock(depth); });
    });
  }

  Cursor in;
  StringRef file;
  uint64_t version;
  bool isTooDeep = false;
};
} // namespace

/// Checks the types and attributes that are text, and counts them all.
static llvm::Expected<uint64_t> checkEntries(Cursor sizes, Cursor entries) {
  uint64_t count = 0;
  sizes.skipNumbers(2);
  while (!sizes.isAtEnd()) {
    // Each group starts with its dialect.
    sizes.takeNumber();
    for (uint64_t left = sizes.takeNumber(); left > 0 && !sizes.isAtEnd();
         --left, ++count) {
      uint64_t size = sizes.takeNumber();
      StringRef entry = entries.take(size >> 1);
      if (Error error = size & 1 ? Error::success() : checkText(entry))
        return error;
    }
  }
  return count;
}

llvm::Expected<uint64_t> rowq::checkBytecode(StringRef bytes) {
  Cursor in(bytes);
  // The magic number, the version and the name of the producer come first.
  in.take(4);
  uint64_t version = in.takeNumber();
  in.skipPast('\0');
  std::array<StringRef, Section::kNumSections> sections;
  while (version <= kVersion && !in.isAtEnd()) {
    auto [id, length] = in.enterSection(bytes);
    if (id >= sections.size())
      break;
    sections[id] = in.take(length);
  }

  OpSkimmer ops{Cursor(sections[Section::kIR]), bytes, version};
  ops.skipBlock(/*depth=*/0);
  if (ops.isTooDeep)
    return makeRegionExcess();
  return checkEntries(Cursor(sections[Section::kAttrTypeOffset]),
                      Cursor(sections[Section::kAttrType]));
}
