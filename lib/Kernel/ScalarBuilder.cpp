//===- ScalarBuilder.cpp - Arithmetic that reads like formulas ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Kernel/ScalarBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Kernel/KernelOps.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

static bool isFloat(Value x) { return isa<FloatType>(getElementTypeOrSelf(x)); }

Type rowq::withElementType(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

Term::Term(OpFoldResult size) {
  if (auto value = dyn_cast<Value>(size))
    term = value;
  else
    term = cast<IntegerAttr>(cast<Attribute>(size)).getInt();
}

Value ScalarBuilder::constant(Type type, Term term) {
  if (const auto *value = std::get_if<Value>(&term.term))
    return *value;
  Type element = getElementTypeOrSelf(type);
  const auto *integer = std::get_if<int64_t>(&term.term);
  TypedAttr attr;
  if (isa<FloatType>(element)) {
    attr = getFloatAttr(element, integer ? static_cast<double>(*integer)
                                         : std::get<double>(term.term));
  } else {
    unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
    attr = IntegerAttr::get(element, APInt(64, *integer).sextOrTrunc(width));
  }
  if (auto shaped = dyn_cast<ShapedType>(type))
    attr = DenseElementsAttr::get(shaped, ArrayRef<Attribute>(attr));
  return arith::ConstantOp::create(*this, attr);
}

template <typename IntOp, typename FloatOp>
Value ScalarBuilder::binary(Value x, Term y) {
  Value other = constant(x.getType(), y);
  return isFloat(x) ? createOrFold<FloatOp>(x, other)
                    : createOrFold<IntOp>(x, other);
}

Value ScalarBuilder::add(Value x, Term y) {
  return binary<arith::AddIOp, arith::AddFOp>(x, y);
}
Value ScalarBuilder::sub(Value x, Term y) {
  return binary<arith::SubIOp, arith::SubFOp>(x, y);
}
Value ScalarBuilder::mul(Value x, Term y) {
  return binary<arith::MulIOp, arith::MulFOp>(x, y);
}
Value ScalarBuilder::fma(Value x, Value y, Value z) {
  return math::FmaOp::create(*this, x, y, z);
}
Value ScalarBuilder::div(Value x, Term y) {
  return binary<arith::DivUIOp, arith::DivFOp>(x, y);
}
Value ScalarBuilder::rem(Value x, Term y) {
  return binary<arith::RemUIOp>(x, y);
}
Value ScalarBuilder::ceilDiv(Value x, Term y) {
  Value divisor = constant(x.getType(), y);
  return div(add(x, sub(divisor, 1)), divisor);
}

Value ScalarBuilder::compare(CmpIPredicate ifInt, CmpFPredicate ifFloat,
                             Value x, Term y) {
  Value other = constant(x.getType(), y);
  return isFloat(x) ? createOrFold<arith::CmpFOp>(ifFloat, x, other)
                    : createOrFold<arith::CmpIOp>(ifInt, x, other);
}

Value ScalarBuilder::eq(Value x, Term y) {
  return compare(CmpIPredicate::eq, CmpFPredicate::OEQ, x, y);
}
Value ScalarBuilder::lt(Value x, Term y) {
  return compare(CmpIPredicate::slt, CmpFPredicate::OLT, x, y);
}
Value ScalarBuilder::gt(Value x, Term y) {
  return compare(CmpIPredicate::sgt, CmpFPredicate::OGT, x, y);
}
Value ScalarBuilder::below(Value x, Term y) {
  return createOrFold<arith::CmpIOp>(CmpIPredicate::ult, x,
                                     constant(x.getType(), y));
}
Value ScalarBuilder::isNaN(Value x) {
  return createOrFold<arith::CmpFOp>(CmpFPredicate::UNO, x, x);
}
Value ScalarBuilder::isFinite(Value x) {
  return lt(math::AbsFOp::create(*this, x),
            std::numeric_limits<double>::infinity());
}
Value ScalarBuilder::select(Value condition, Value x, Term y) {
  return createOrFold<arith::SelectOp>(condition, x, constant(x.getType(), y));
}

// As selects, the float forms are one instruction on x86.
Value ScalarBuilder::min(Value x, Term y) {
  if (!isFloat(x))
    return binary<arith::MinSIOp>(x, y);
  Value other = constant(x.getType(), y);
  return select(lt(other, x), other, x);
}
Value ScalarBuilder::max(Value x, Term y) {
  if (!isFloat(x))
    return binary<arith::MaxSIOp>(x, y);
  Value other = constant(x.getType(), y);
  return select(gt(other, x), other, x);
}
Value ScalarBuilder::clamp(Value x, Term least, Term most) {
  return min(max(x, least), most);
}
Value ScalarBuilder::clampNumber(Value x, Term least, Term most) {
  auto flags = arith::FastMathFlags::nnan | arith::FastMathFlags::nsz;
  x = arith::MaxNumFOp::create(*this, x, constant(x.getType(), least), flags);
  return arith::MinNumFOp::create(*this, x, constant(x.getType(), most), flags);
}

Value ScalarBuilder::bitAnd(Value x, Term y) {
  return binary<arith::AndIOp>(x, y);
}
Value ScalarBuilder::bitOr(Value x, Term y) {
  return binary<arith::OrIOp>(x, y);
}
Value ScalarBuilder::bitXor(Value x, Term y) {
  return binary<arith::XOrIOp>(x, y);
}
Value ScalarBuilder::shl(Value x, Term y) {
  return binary<arith::ShLIOp>(x, y);
}
Value ScalarBuilder::shr(Value x, Term y) {
  return binary<arith::ShRUIOp>(x, y);
}
Value ScalarBuilder::shrSigned(Value x, Term y) {
  return binary<arith::ShRSIOp>(x, y);
}

Value ScalarBuilder::bitWidth(Value x) {
  Value zeros =
      createOrFold<math::CountLeadingZerosOp>(convert(x, getI64Type()));
  return sub(index(64), toIndex(zeros));
}

Value ScalarBuilder::convert(Value x, Type to, bool isUnsigned) {
  Type from = getElementTypeOrSelf(x);
  Type type = withElementType(x.getType(), to);
  if (from == to)
    return x;
  if (from.isIndex() || to.isIndex())
    return isUnsigned ? createOrFold<arith::IndexCastUIOp>(type, x)
                      : createOrFold<arith::IndexCastOp>(type, x);
  unsigned fromWidth = from.getIntOrFloatBitWidth();
  unsigned toWidth = to.getIntOrFloatBitWidth();
  if (isa<FloatType>(from) && isa<FloatType>(to)) {
    if (fromWidth == toWidth)
      return convert(toF32(x), to);
    return fromWidth < toWidth ? createOrFold<arith::ExtFOp>(type, x)
                               : createOrFold<arith::TruncFOp>(type, x);
  }
  if (isa<FloatType>(from))
    return createOrFold<arith::FPToSIOp>(type, x);
  if (isa<FloatType>(to))
    return isUnsigned ? createOrFold<arith::UIToFPOp>(type, x)
                      : createOrFold<arith::SIToFPOp>(type, x);
  if (fromWidth > toWidth)
    return createOrFold<arith::TruncIOp>(type, x);
  return isUnsigned ? createOrFold<arith::ExtUIOp>(type, x)
                    : createOrFold<arith::ExtSIOp>(type, x);
}

Value ScalarBuilder::bitcast(Value x, Type to) {
  Type type = withElementType(x.getType(), to);
  return type == x.getType() ? x : createOrFold<arith::BitcastOp>(type, x);
}

Value ScalarBuilder::bits(Value x) {
  return bitcast(
      x, getIntegerType(getElementTypeOrSelf(x).getIntOrFloatBitWidth()));
}

Values ScalarBuilder::loop(Term begin, Term end, Term step, ValueRange state,
                           function_ref<Values(Value, ValueRange)> body) {
  auto op = scf::ForOp::create(*this, index(begin), index(end), index(step),
                               state, [](auto &&...) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(*this,
                       body(op.getInductionVar(), op.getRegionIterArgs()));
  return op.getResults();
}

Values ScalarBuilder::branch(Value condition, function_ref<Values()> then,
                             function_ref<Values()> otherwise) {
  // The result types are known only once a side is built.
  Region sides[2];
  function_ref<Values()> builders[] = {then, otherwise};
  Values results;
  for (auto [side, build] : llvm::zip(sides, builders)) {
    InsertionGuard guard(*this);
    createBlock(&side);
    results = build();
    scf::YieldOp::create(*this, results);
  }
  auto op = scf::IfOp::create(*this, ValueRange(results).getTypes(), condition,
                              /*addThenBlock=*/false, /*addElseBlock=*/false);
  op.getThenRegion().takeBody(sides[0]);
  op.getElseRegion().takeBody(sides[1]);
  return op.getResults();
}

void ScalarBuilder::when(Value condition, function_ref<void()> then) {
  auto op = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
}

void ScalarBuilder::reportIf(Value condition, Fault fault, ValueRange details) {
  reportLazily(condition, fault, [&] { return Values(details); });
}

void ScalarBuilder::reportLazily(Value condition, Fault fault,
                                 function_ref<Values()> getDetails) {
  when(condition, [&] {
    Values wide = llvm::map_to_vector(getDetails(), [&](Value detail) {
      return convert(detail, getI64Type());
    });
    kernel::ReportOp::create(*this, static_cast<uint32_t>(fault), wide);
  });
}
