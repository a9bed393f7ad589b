//===- Packs.cpp - Rounds floats to bytes by saturating packs -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A pack of x86 narrows two registers into one and saturates, but takes their
// runs of 128 bits in turn. LLVM restores the order after each pack. Here four
// registers stay out of order until they are one:
//
//   %bytes = rowq_kernel.to_byte %floats, %zero
// ->
//   %low = saturating_add (pack (round %floats0), (round %floats1)), %zero
//   %high = saturating_add (pack (round %floats2), (round %floats3)), %zero
//   %bytes = vector.shuffle (pack %low, %high)
//
// The rounding turns NaN and whatever is too large into the least integer. For
// an op that takes any value, one test of the packed words so finds the rare
// registers that must be rounded again with care.

#include "Packs.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// Elements that have been packed, and where each of them belongs.
struct Packed {
  Value value;
  SmallVector<int64_t> positions;
};

struct PackToBytes : OpRewritePattern<kernel::ToByteOp> {
  PackToBytes(MLIRContext *context, bool hasAVX512)
      : OpRewritePattern(context), hasAVX512(hasAVX512) {}

  LogicalResult matchAndRewrite(kernel::ToByteOp op,
                                PatternRewriter &rewriter) const override;

  bool hasAVX512;
};
} // namespace

LogicalResult PackToBytes::matchAndRewrite(kernel::ToByteOp op,
                                           PatternRewriter &rewriter) const {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type || type.getRank() != 1 || type.getNumElements() < 8)
    return rewriter.notifyMatchFailure(op, "less than a register");
  int64_t count = type.getNumElements();
  bool isWide = hasAVX512 && count >= 16;
  int64_t floats = isWide ? 16 : 8;
  ScalarBuilder b(op, rewriter.getListener());
  auto take = [&](Value source, ArrayRef<int64_t> positions) -> Value {
    return vector::ShuffleOp::create(b, source, source, positions);
  };

  // Past the end the elements repeat, and CSE removes the work on them.
  auto round = [&](Value source, int64_t first) -> Packed {
    auto positions = llvm::map_to_vector(llvm::seq(first, first + floats),
                                         [&](int64_t i) { return i % count; });
    Type words = VectorType::get({floats}, b.getI32Type());
    return {LLVM::LrintOp::create(b, words, take(source, positions)),
            positions};
  };
  auto pack = [&](StringRef name, unsigned bits, const Packed &x,
                  const Packed &y) {
    Packed both;
    size_t run = 64 / bits;
    for (size_t i = 0; i < x.positions.size(); i += run)
      for (const Packed *side : {&x, &y})
        llvm::append_range(both.positions,
                           ArrayRef(side->positions).slice(i, run));
    Type result = VectorType::get({floats * 32 / bits}, b.getIntegerType(bits));
    both.value = LLVM::CallIntrinsicOp::create(
                     b, result,
                     b.getStringAttr(isWide ? "llvm.x86.avx512." + name + ".512"
                                            : "llvm.x86.avx2." + name),
                     ValueRange{x.value, y.value})
                     .getResult(0);
    return both;
  };
  auto toHalves = [&](Value source, int64_t first) {
    Packed low = round(source, first);
    return pack("packssdw", 16, low, round(source, first + floats));
  };
  // Replaces `low` and `high` if either may come from NaN or a huge value.
  auto repair = [&](Packed &low, Packed &high, int64_t first) {
    Value isSuspect = vector::ReductionOp::create(
        b, vector::CombiningKind::OR,
        b.eq(b.min(low.value, high.value), INT16_MIN));
    auto withCare = [&]() -> Values {
      Value x = op.getSource();
      x = b.min(b.select(b.bitNot(b.isNaN(x)), x, 0), 512);
      Value redone = toHalves(x, first).value;
      return {redone, toHalves(x, first + 2 * floats).value};
    };
    Values repaired =
        b.branch(LLVM::ExpectOp::create(b, isSuspect, b.truth(false)), withCare,
                 [&] { return Values{low.value, high.value}; });
    low.value = repaired[0];
    high.value = repaired[1];
  };

  Value result = b.constant(type, 0);
  for (int64_t first = 0; first < count; first += 4 * floats) {
    Packed low = toHalves(op.getSource(), first);
    Packed high = toHalves(op.getSource(), first + 2 * floats);
    if (op.getTakesAny())
      repair(low, high, first);
    for (Packed *halves : {&low, &high})
      halves->value = LLVM::SAddSat::create(
          b, halves->value, take(op.getZero(), halves->positions));
    Packed bytes =
        pack(op.getIsUnsigned() ? "packuswb" : "packsswb", 8, low, high);
    auto merged = llvm::to_vector(llvm::seq(count));
    for (int64_t i : llvm::reverse(llvm::seq(4 * floats)))
      merged[bytes.positions[i]] = count + i;
    result = vector::ShuffleOp::create(b, result, bytes.value, merged);
  }
  rewriter.replaceOp(op, result);
  return success();
}

void rowq::populatePackPatterns(RewritePatternSet &patterns, bool hasAVX512) {
  patterns.add<PackToBytes>(patterns.getContext(), hasAVX512);
}
