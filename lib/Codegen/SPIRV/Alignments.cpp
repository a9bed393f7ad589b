//===- Alignments.cpp - What offsets in a kernel are multiples of ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An access can use wide words only if its offset is a multiple of their size.
// So this counts the low bits of an index that are surely zero, from its
// operands':
//
//   %row * 68 + %i, where %i steps by 8 from 0   ->   min(0 + 2, 3) = 2 bits
//
// A dynamic size has no such bits. To find which sizes are worth a test on the
// host, all are first assumed to be multiples of 16. Then each assumption in
// turn is weakened as far as it can be without making any access narrower.
//
//===----------------------------------------------------------------------===//

#include "Alignments.h"

#include "Storage.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rowq;

/// More than any access needs.
static constexpr unsigned kPlenty = 8;

Alignments::Alignments(const Views &views, ValueRange arguments,
                       const Assumptions &assumptions)
    : views(views) {
  for (auto [argument, bits] : llvm::zip(arguments, assumptions))
    if (bits > 0) {
      unsigned known = countZeroBits(argument);
      zeroBits[argument] = std::max(known, bits);
    }
}

unsigned Alignments::countZeroBits(Value value) {
  if (auto known = zeroBits.find(value); known != zeroBits.end())
    return known->second;
  unsigned count = std::min(kPlenty, deriveZeroBits(value));
  return zeroBits[value] = count;
}

unsigned Alignments::deriveZeroBits(Value value) {
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return constant.countr_zero();
  if (Value operand = views.getOnHost(value))
    return countZeroBits(operand);
  auto least = [&](Value x, Value y) {
    return std::min(countZeroBits(x), countZeroBits(y));
  };
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    return least(loop.getLowerBound(), loop.getStep());
  if (!value.getDefiningOp())
    return 0;

  return TypeSwitch<Operation *, unsigned>(value.getDefiningOp())
      .Case([&](arith::SubIOp op) {
        // Taking away a remainder rounds down to a multiple.
        auto rest = op.getRhs().getDefiningOp<arith::RemUIOp>();
        if (rest && rest.getLhs() == op.getLhs())
          return countZeroBits(rest.getRhs());
        return least(op.getLhs(), op.getRhs());
      })
      .Case<arith::AddIOp, arith::OrIOp, arith::RemUIOp, arith::MinSIOp,
            arith::MaxSIOp>(
          [&](auto op) { return least(op.getLhs(), op.getRhs()); })
      .Case([&](arith::SelectOp op) {
        return least(op.getTrueValue(), op.getFalseValue());
      })
      .Case([&](arith::MulIOp op) {
        return countZeroBits(op.getLhs()) + countZeroBits(op.getRhs());
      })
      .Case([&](arith::AndIOp op) {
        return std::max(countZeroBits(op.getLhs()), countZeroBits(op.getRhs()));
      })
      .Case([&](arith::DivUIOp op) -> unsigned {
        APInt divisor;
        if (!matchPattern(op.getRhs(), m_ConstantInt(&divisor)) ||
            !divisor.isPowerOf2())
          return 0;
        unsigned count = countZeroBits(op.getLhs());
        return count - std::min(count, divisor.logBase2());
      })
      .Default(0U);
}

Assumptions rowq::findUsefulAssumptions(const Views &views,
                                        ValueRange arguments,
                                        ArrayRef<Access> accesses) {
  auto countWords = [&](const Assumptions &assumptions) {
    Alignments alignments(views, arguments, assumptions);
    int64_t count = 0;
    for (const Access &access : accesses)
      count += access.totalBytes /
               getWordBytes(access.totalBytes, alignments.get(access));
    return count;
  };
  Assumptions assumptions = llvm::map_to_vector(arguments, [](Value x) {
    return x.getType().isIndex() ? llvm::Log2_64(kWidestWord) : 0;
  });
  int64_t fewest = countWords(assumptions);
  if (countWords({}) == fewest)
    return {};
  for (unsigned &bits : assumptions) {
    unsigned most = std::exchange(bits, 0);
    while (bits < most && countWords(assumptions) > fewest)
      ++bits;
  }
  return assumptions;
}
