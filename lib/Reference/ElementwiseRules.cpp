//===- ElementwiseRules.cpp - Interprets arith and math ops ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frame.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/ADT/APSInt.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::reference;

namespace {
/// The elements that one application of an op sees.
struct Point {
  APInt getInt(size_t operand) const {
    const Array &array = operands[operand];
    return {getWidthInBits(array.getElementType()),
            array.getBits(array.getRank() == 0 ? 0 : position)};
  }
  APFloat getFloat(size_t operand) const {
    auto type = cast<FloatType>(operands[operand].getElementType());
    return {type.getFloatSemantics(), getInt(operand)};
  }

  Operation *op;
  Frame &frame;
  ArrayRef<Array> operands;
  Type resultType;
  int64_t position;
};

using PointFunction = std::function<APInt(const Point &)>;
} // namespace

static constexpr auto kRounding = APFloat::rmNearestTiesToEven;

static void inferElementwise(Operation *op, Frame &frame) {
  Shape shape = frame.getShape(op->getOperands().back());
  for (Value operand : op->getOperands())
    frame.expectShape(operand, shape);
  frame.define(op->getResult(0), shape);
}

static void addRule(RuleSet &rules, StringRef name, PointFunction function) {
  auto compute = [function = std::move(function)](Operation *op, Frame &frame) {
    SmallVector<Array> operands = llvm::map_to_vector(
        op->getOperands(), [&](Value value) { return frame.get(value); });
    Array result = frame.get(op->getResult(0));
    Point point{op, frame, operands, result.getElementType(), 0};
    for (; point.position < result.getNumElements(); ++point.position)
      result.setBits(point.position, function(point).getZExtValue());
  };
  rules.add(name, {inferElementwise, compute});
}

static APInt convertFloat(APFloat value, Type type,
                          APFloat::roundingMode rounding = kRounding) {
  bool losesInfo = false;
  value.convert(cast<FloatType>(type).getFloatSemantics(), rounding,
                &losesInfo);
  return value.bitcastToAPInt();
}

static APFloat::roundingMode getRounding(arith::TruncFOp op) {
  switch (op.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even)) {
  case arith::RoundingMode::downward:
    return APFloat::rmTowardNegative;
  case arith::RoundingMode::upward:
    return APFloat::rmTowardPositive;
  case arith::RoundingMode::toward_zero:
    return APFloat::rmTowardZero;
  case arith::RoundingMode::to_nearest_away:
    return APFloat::rmNearestTiesToAway;
  default:
    return kRounding;
  }
}

static void addIntegerRules(RuleSet &rules) {
  using Int = const APInt &;
  auto add = [&](StringRef name, APInt (*function)(Int, Int)) {
    addRule(rules, name,
            [=](const Point &p) { return function(p.getInt(0), p.getInt(1)); });
  };
  add("arith.addi", [](Int a, Int b) { return a + b; });
  add("arith.subi", [](Int a, Int b) { return a - b; });
  add("arith.muli", [](Int a, Int b) { return a * b; });
  add("arith.andi", [](Int a, Int b) { return a & b; });
  add("arith.ori", [](Int a, Int b) { return a | b; });
  add("arith.xori", [](Int a, Int b) { return a ^ b; });
  add("arith.shli", [](Int a, Int b) { return a.shl(b); });
  add("arith.shrsi", [](Int a, Int b) { return a.ashr(b); });
  add("arith.shrui", [](Int a, Int b) { return a.lshr(b); });
  add("arith.minsi", [](Int a, Int b) { return llvm::APIntOps::smin(a, b); });
  add("arith.maxsi", [](Int a, Int b) { return llvm::APIntOps::smax(a, b); });
  add("arith.minui", [](Int a, Int b) { return llvm::APIntOps::umin(a, b); });
  add("arith.maxui", [](Int a, Int b) { return llvm::APIntOps::umax(a, b); });

  auto addDivision = [&](StringRef name, bool canOverflow,
                         APInt (*divide)(Int, Int)) {
    addRule(rules, name, [=](const Point &p) {
      APInt a = p.getInt(0), b = p.getInt(1);
      if (b.isZero())
        p.frame.report("'" + name + "' divides by zero");
      else if (canOverflow && a.isMinSignedValue() && b.isAllOnes())
        p.frame.report(Fault::DivisionOverflow, {a.getBitWidth()});
      else
        return divide(a, b);
      return b;
    });
  };
  using llvm::APIntOps::RoundingSDiv;
  using llvm::APIntOps::RoundingUDiv;
  using Rounding = APInt::Rounding;
  addDivision("arith.divsi", true, [](Int a, Int b) { return a.sdiv(b); });
  addDivision("arith.divui", false, [](Int a, Int b) { return a.udiv(b); });
  addDivision("arith.remsi", false, [](Int a, Int b) { return a.srem(b); });
  addDivision("arith.remui", false, [](Int a, Int b) { return a.urem(b); });
  addDivision("arith.ceildivsi", true,
              [](Int a, Int b) { return RoundingSDiv(a, b, Rounding::UP); });
  addDivision("arith.ceildivui", false,
              [](Int a, Int b) { return RoundingUDiv(a, b, Rounding::UP); });
  addDivision("arith.floordivsi", true,
              [](Int a, Int b) { return RoundingSDiv(a, b, Rounding::DOWN); });

  addRule(rules, "arith.cmpi", [](const Point &p) {
    return APInt(1, applyCmpPredicate(cast<arith::CmpIOp>(p.op).getPredicate(),
                                      p.getInt(0), p.getInt(1)));
  });
  addRule(rules, "arith.select",
          [](const Point &p) { return p.getInt(p.getInt(0).isOne() ? 1 : 2); });
}

static void addFloatRules(RuleSet &rules) {
  using Float = const APFloat &;
  auto add = [&](StringRef name, APFloat (*function)(Float, Float)) {
    addRule(rules, name, [=](const Point &p) {
      return function(p.getFloat(0), p.getFloat(1)).bitcastToAPInt();
    });
  };
  add("arith.addf", [](Float a, Float b) { return a + b; });
  add("arith.subf", [](Float a, Float b) { return a - b; });
  add("arith.mulf", [](Float a, Float b) { return a * b; });
  add("arith.divf", [](Float a, Float b) { return a / b; });
  add("arith.maximumf", llvm::maximum);
  add("arith.minimumf", llvm::minimum);
  add("arith.maxnumf", llvm::maximumnum);
  add("arith.minnumf", llvm::minimumnum);

  // These are computed in f64 and rounded to the result's type.
  auto addUnary = [&](StringRef name, double (*function)(double)) {
    addRule(rules, name, [=](const Point &p) {
      return convertFloat(APFloat(function(p.getFloat(0).convertToDouble())),
                          p.resultType);
    });
  };
  addUnary("arith.negf", [](double x) { return -x; });
  addUnary("math.absf", [](double x) { return std::abs(x); });
  addUnary("math.ceil", [](double x) { return std::ceil(x); });
  addUnary("math.floor", [](double x) { return std::floor(x); });
  addUnary("math.round", [](double x) { return std::round(x); });
  addUnary("math.roundeven", [](double x) { return std::nearbyint(x); });
  addUnary("math.sqrt", [](double x) { return std::sqrt(x); });
  addUnary("math.exp", [](double x) { return std::exp(x); });
  addUnary("math.log", [](double x) { return std::log(x); });
  addUnary("math.tanh", [](double x) { return std::tanh(x); });

  addRule(rules, "math.fma", [](const Point &p) {
    APFloat result = p.getFloat(0);
    result.fusedMultiplyAdd(p.getFloat(1), p.getFloat(2), kRounding);
    return result.bitcastToAPInt();
  });
  addRule(rules, "arith.cmpf", [](const Point &p) {
    return APInt(1, applyCmpPredicate(cast<arith::CmpFOp>(p.op).getPredicate(),
                                      p.getFloat(0), p.getFloat(1)));
  });
}

static void addCastRules(RuleSet &rules) {
  // Storing a result truncates it.
  for (StringRef name :
       {"arith.bitcast", "arith.extui", "arith.index_castui", "arith.trunci"})
    addRule(rules, name, [](const Point &p) { return p.getInt(0); });
  for (StringRef name : {"arith.extsi", "arith.index_cast"})
    addRule(rules, name, [](const Point &p) { return p.getInt(0).sext(64); });

  addRule(rules, "arith.extf", [](const Point &p) {
    return convertFloat(p.getFloat(0), p.resultType);
  });
  addRule(rules, "arith.truncf", [](const Point &p) {
    return convertFloat(p.getFloat(0), p.resultType,
                        getRounding(cast<arith::TruncFOp>(p.op)));
  });

  for (bool isSigned : {false, true}) {
    addRule(rules, isSigned ? "arith.sitofp" : "arith.uitofp",
            [=](const Point &p) {
              APFloat result(cast<FloatType>(p.resultType).getFloatSemantics());
              result.convertFromAPInt(p.getInt(0), isSigned, kRounding);
              return result.bitcastToAPInt();
            });
    addRule(rules, isSigned ? "arith.fptosi" : "arith.fptoui",
            [=](const Point &p) -> APInt {
              APSInt result(getWidthInBits(p.resultType), !isSigned);
              bool isExact = false;
              p.getFloat(0).convertToInteger(result, APFloat::rmTowardZero,
                                             &isExact);
              return std::move(result);
            });
  }
}

static void infer(arith::ConstantOp op, Frame &frame) {
  auto type = dyn_cast<ShapedType>(op.getType());
  frame.define(op, type ? type.getShape() : ArrayRef<int64_t>());
}

static void compute(arith::ConstantOp op, Frame &frame) {
  Array result = frame.get(op);
  auto set = [&](int64_t position, Attribute value) {
    APInt bits = isa<FloatAttr>(value)
                     ? cast<FloatAttr>(value).getValue().bitcastToAPInt()
                     : cast<IntegerAttr>(value).getValue();
    result.setBits(position, bits.getZExtValue());
  };
  if (isa<FloatAttr, IntegerAttr>(op.getValue()))
    return set(0, op.getValue());
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(op.getValue());
  if (!dense)
    return frame.report("only dense constants can be interpreted");
  int64_t position = 0;
  for (Attribute value : dense.getValues<Attribute>())
    set(position++, value);
}

static void infer(cf::AssertOp, Frame &) {}

static void compute(cf::AssertOp op, Frame &frame) {
  if (frame.get(op.getArg()).getBits(0) == 0)
    frame.report(getMessageTemplate(Fault::Assertion) + ": " + op.getMsg());
}

void reference::populateElementwiseRules(RuleSet &rules) {
  rules.add<cf::AssertOp>(infer, compute);
  rules.add<arith::ConstantOp>(infer, compute);
  addIntegerRules(rules);
  addFloatRules(rules);
  addCastRules(rules);
}
