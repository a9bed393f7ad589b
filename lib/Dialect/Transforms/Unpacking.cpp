//===- Unpacking.cpp - Codes that are cut out of bytes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// There are many ways to spell the low and the high half of a byte:
//
//   stack(bytes & 15, bytes >> 4)
//   concat(bytes % 16, bytes / 16) - 8
//   stack((bytes << 4) >> 4, bytes >> 4)
//
// So none is matched. The arithmetic is carried out for all 256 bytes, and the
// results are compared with those of each kind of code.

#include "Unpacking.h"

#include "Element.h"
#include "Reshapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Dialect/IR/RowQAttrs.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static constexpr int kNumBytes = 256;

/// Nothing if `op` is unknown, or is undefined for `x`.
static std::optional<APInt> apply(Operation *op, ArrayRef<APInt> x,
                                  unsigned width) {
  using Result = std::optional<APInt>;
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op) && x[1].uge(width))
    return std::nullopt;
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::DivSIOp, arith::RemSIOp>(op) &&
      !x[1].isStrictlyPositive())
    return std::nullopt;
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](arith::AndIOp) { return x[0] & x[1]; })
      .Case([&](arith::OrIOp) { return x[0] | x[1]; })
      .Case([&](arith::XOrIOp) { return x[0] ^ x[1]; })
      .Case([&](arith::AddIOp) { return x[0] + x[1]; })
      .Case([&](arith::SubIOp) { return x[0] - x[1]; })
      .Case([&](arith::MulIOp) { return x[0] * x[1]; })
      .Case([&](arith::DivUIOp) { return x[0].udiv(x[1]); })
      .Case([&](arith::RemUIOp) { return x[0].urem(x[1]); })
      .Case([&](arith::DivSIOp) { return x[0].sdiv(x[1]); })
      .Case([&](arith::RemSIOp) { return x[0].srem(x[1]); })
      .Case([&](arith::ShLIOp) { return x[0].shl(x[1]); })
      .Case([&](arith::ShRSIOp) { return x[0].ashr(x[1]); })
      .Case([&](arith::ShRUIOp) { return x[0].lshr(x[1]); })
      .Case([&](arith::ExtSIOp) { return x[0].sext(width); })
      .Case([&](arith::ExtUIOp) { return x[0].zext(width); })
      .Case([&](arith::TruncIOp) { return x[0].trunc(width); })
      .Case([&](arith::SelectOp) { return x[0].isOne() ? x[1] : x[2]; })
      .Case([&](arith::CmpIOp test) {
        return APInt(1, applyCmpPredicate(test.getPredicate(), x[0], x[1]));
      })
      .Default(std::nullopt);
}

namespace {
/// What a tensor holds for each value of a byte, in each of the parts that it
/// is concatenated from. A constant has one part and no run.
struct Outcomes {
  SmallVector<SmallVector<APInt, 0>, 4> parts;
  /// The elements that a part has in a row, or 0 if there is just one part.
  int64_t run = 0;
  bool isConstant = false;
};

class Evaluator {
public:
  std::optional<Outcomes> evaluate(const Element &element);

  Value bytes;

private:
  std::optional<Outcomes> evaluateArithmetic(const Element &element);
  std::optional<Outcomes> evaluateConcat(ValueRange inputs, unsigned dim);

  /// Bounds the search, so that fusion takes linear time.
  int budget = 160;
};
} // namespace

/// The inputs of a concatenation and its dimension. IREE spells one as slices
/// that are inserted one after the other.
static std::pair<SmallVector<Value>, unsigned> matchConcat(Value joined) {
  if (auto concat = joined.getDefiningOp<tensor::ConcatOp>())
    return {concat.getInputs(), concat.getDim()};
  auto last = joined.getDefiningOp<tensor::InsertSliceOp>();
  ArrayRef<int64_t> shape = getShape(joined);
  if (!last || ShapedType::isDynamicShape(shape))
    return {};
  ArrayRef<int64_t> sizes = last.getStaticSizes();
  unsigned dim = llvm::mismatch(shape, sizes).first - shape.begin();
  if (dim == shape.size() ||
      shape.drop_front(dim + 1) != sizes.drop_front(dim + 1) ||
      sizes[dim] < 1 || shape[dim] % sizes[dim] != 0 ||
      shape[dim] / sizes[dim] > 4)
    return {};
  SmallVector<Value> inputs(shape[dim] / sizes[dim]);
  SmallVector<int64_t> offsets(shape.size(), 0);
  for (size_t part : llvm::reverse(llvm::seq(inputs.size()))) {
    auto insert = joined.getDefiningOp<tensor::InsertSliceOp>();
    offsets[dim] = static_cast<int64_t>(part) * sizes[dim];
    if (!insert || !insert.hasUnitStride() ||
        insert.getStaticOffsets() != ArrayRef(offsets) ||
        insert.getStaticSizes() != sizes ||
        getShape(insert.getSource()) != sizes)
      return {};
    inputs[part] = insert.getSource();
    joined = insert.getDest();
  }
  return {inputs, dim};
}

std::optional<Outcomes> Evaluator::evaluateConcat(ValueRange inputs,
                                                  unsigned dim) {
  Outcomes joined;
  joined.run = getRowSize(getShape(inputs.front()).drop_front(dim)).value_or(0);
  if (joined.run == 0 || !llvm::all_equal(inputs.getTypes()))
    return std::nullopt;
  for (Value input : inputs) {
    std::optional<Outcomes> part = evaluate(Element(input));
    if (!part || part->run != 0)
      return std::nullopt;
    joined.parts.push_back(std::move(part->parts.front()));
  }
  return joined;
}

std::optional<Outcomes> Evaluator::evaluateArithmetic(const Element &element) {
  Operation *op = element.getValue().getDefiningOp();
  SmallVector<Outcomes, 3> operands;
  Outcomes result{{}, /*run=*/0, /*isConstant=*/true};
  for (unsigned index : llvm::seq(op->getNumOperands())) {
    std::optional<Outcomes> found = evaluate(element.getOperand(index));
    if (!found)
      return std::nullopt;
    if (!found->isConstant && !result.isConstant &&
        (found->run != result.run ||
         found->parts.size() != result.parts.size()))
      return std::nullopt;
    if (result.isConstant)
      result = *found;
    operands.push_back(std::move(*found));
  }
  for (auto [part, values] : llvm::enumerate(result.parts)) {
    for (auto [byte, value] : llvm::enumerate(values)) {
      SmallVector<APInt, 3> x;
      for (const Outcomes &operand : operands)
        x.push_back(operand.parts[operand.isConstant ? 0 : part][byte]);
      std::optional<APInt> found =
          apply(op, x, element.getType().getIntOrFloatBitWidth());
      if (!found)
        return std::nullopt;
      value = *found;
    }
  }
  return result;
}

std::optional<Outcomes> Evaluator::evaluate(const Element &element) {
  if (--budget < 0 || !element.getType().isSignlessInteger())
    return std::nullopt;
  if (auto constant = dyn_cast_if_present<IntegerAttr>(element.getConstant()))
    return Outcomes{{SmallVector<APInt, 0>(kNumBytes, constant.getValue())},
                    /*run=*/0,
                    /*isConstant=*/true};
  Operation *op = element.getValue().getDefiningOp();
  if (op && isa_and_present<arith::ArithDialect>(op->getDialect()) &&
      op->getNumResults() == 1 && op->getNumOperands() > 0)
    return evaluateArithmetic(element);

  Value source = element.getSourceInPlace();
  if (!source)
    return std::nullopt;
  if (Value earlier = skipReshapes(source); earlier != source)
    return evaluate(Element(earlier));
  if (auto [inputs, dim] = matchConcat(source); !inputs.empty())
    return evaluateConcat(inputs, dim);
  if (!element.getType().isInteger(8) || (bytes && bytes != source))
    return std::nullopt;
  bytes = source;
  return Outcomes{{llvm::map_to_vector<0>(
      llvm::seq(kNumBytes), [](int byte) { return APInt(8, byte); })}};
}

static int64_t readCode(const Unpacking &unpacking, int64_t byte,
                        int64_t part) {
  int64_t place =
      unpacking.isHighFirst ? unpacking.getCodesPerByte() - 1 - part : part;
  int64_t count = int64_t{1} << unpacking.bits;
  int64_t code = (byte >> (place * unpacking.bits)) % count;
  if (unpacking.number == Number::Signed)
    return code < count / 2 ? code : code - count;
  return unpacking.number == Number::Centered ? code - count / 2 : code;
}

std::optional<Unpacking> Unpacking::match(Value codes, bool isUnsigned) {
  Evaluator evaluator;
  std::optional<Outcomes> found = evaluator.evaluate(Element(codes));
  if (!found || !evaluator.bytes ||
      (found->parts.size() != 2 && found->parts.size() != 4))
    return std::nullopt;
  auto explainsAll = [&](const Unpacking &guess) {
    for (auto [part, values] : llvm::enumerate(found->parts))
      for (auto [byte, value] : llvm::enumerate(values))
        if (!APSInt::isSameValue(
                APSInt(value, isUnsigned),
                APSInt::get(readCode(guess, static_cast<int64_t>(byte),
                                     static_cast<int64_t>(part)))))
          return false;
    return true;
  };
  int64_t bits = 8 / static_cast<int64_t>(found->parts.size());
  for (Number number : {Number::Unsigned, Number::Centered, Number::Signed})
    for (bool isHighFirst : {false, true})
      if (Unpacking guess{evaluator.bytes, number, bits, isHighFirst,
                          found->run};
          explainsAll(guess))
        return guess;
  return std::nullopt;
}

std::optional<Field> Unpacking::getField(int64_t columns) const {
  // The limits of a format's digits.
  constexpr int64_t kMaxRun = 1024;
  int64_t perByte = getCodesPerByte();
  if (columns % (run * perByte) != 0 ||
      (run > 1 && (!llvm::isPowerOf2_64(run) || run > kMaxRun ||
                   !llvm::isPowerOf2_64(columns))))
    return std::nullopt;
  Field field = Field::get(number, bits);
  field.group = 1;
  Plane &plane = field.planes.front();
  plane.start = isHighFirst ? 8 - bits : 0;
  if (run > 1)
    plane.digits.push_back({run, 8});
  if (run > 1 || isHighFirst)
    plane.digits.append(
        {{perByte, isHighFirst ? -bits : bits}, {kWholeDim, 8 * run}});
  return field;
}
