//===- Activation.cpp - Activations in arithmetic -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Frontends order the factors of an activation as they please, so a product is
// first taken apart into a number, its factors and its divisors:
//
//   sigmoid    1 / (1 + exp(-x))
//   silu       x / (1 + exp(-x))
//   gelu       x / 2 * (1 + erf(x / sqrt 2)), or x / 2 * erfc(-x / sqrt 2)
//   gelu_tanh  x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))
//
// What stands inside a function is read as a polynomial in x.

#include "Activation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

std::optional<Relu> rowq::detail::matchRelu(const Element &element) {
  auto isZero = [](const Element &step) { return getNumber(step) == 0.0; };
  if (element.getOp<arith::MaximumFOp, arith::MaxNumFOp>()) {
    for (unsigned index : {0, 1})
      if (isZero(element.getOperand(1 - index)))
        return Relu{element.getOperand(index),
                    element.getOp<arith::MaximumFOp>() != nullptr};
  }
  if (!element.getOp<arith::SelectOp>())
    return std::nullopt;
  Element condition = element.getOperand(0);
  auto compare =
      cast_if_present<arith::CmpFOp>(condition.getOp<arith::CmpFOp>());
  if (!compare || !isZero(condition.getOperand(1)))
    return std::nullopt;

  // x < 0 ? 0 : x is the same select with the opposite condition.
  using Predicate = arith::CmpFPredicate;
  static constexpr std::array kAbove = {Predicate::UGT, Predicate::UGE,
                                        Predicate::OGT, Predicate::OGE};
  static constexpr std::array kBelow = {Predicate::OLE, Predicate::OLT,
                                        Predicate::ULE, Predicate::ULT};
  bool isSwapped = isZero(element.getOperand(1));
  Element input = element.getOperand(isSwapped ? 2 : 1);
  ArrayRef<Predicate> predicates = isSwapped ? kBelow : kAbove;
  if (!llvm::is_contained(predicates, compare.getPredicate()) ||
      !isZero(element.getOperand(isSwapped ? 1 : 2)) ||
      !(condition.getOperand(0) == input))
    return std::nullopt;
  return Relu{input, llvm::is_contained(predicates.take_front(2),
                                        compare.getPredicate())};
}

/// Whether `found` is `wanted` but for a few roundings to f32.
static bool isClose(double found, double wanted) {
  return std::abs(found - wanted) <= std::abs(wanted) * 0x1p-21;
}

namespace {
/// The coefficients of 1, x, x^2 and x^3.
using Polynomial = std::array<double, 4>;

/// number * x^degree * factors / divisors.
struct Term {
  double number = 1;
  unsigned degree = 0;
  SmallVector<Element, 1> factors, divisors;
};

class Matcher {
public:
  explicit Matcher(function_ref<bool(const Element &)> isInput)
      : isInput(isInput) {}

  FailureOr<Activated> match(const Element &element, Refuse refuse);

private:
  bool isX(const Element &element);
  bool multiply(Term &term, const Element &element, bool isDivisor = false);
  std::optional<Polynomial> getPolynomial(const Element &element);

  /// The argument of `element`, if that is `Op`, or `1 + Op` with `isPlusOne`.
  template <typename Op>
  std::optional<Polynomial> getArgument(const Element &element,
                                        bool isPlusOne) {
    if (!isPlusOne)
      return element.getOp<Op>() ? getPolynomial(element.getOperand(0))
                                 : std::nullopt;
    if (!element.getOp<arith::AddFOp>())
      return std::nullopt;
    for (unsigned index : {0, 1})
      if (getNumber(element.getOperand(1 - index)) == 1.0)
        return getArgument<Op>(element.getOperand(index), /*isPlusOne=*/false);
    return std::nullopt;
  }

  function_ref<bool(const Element &)> isInput;
  std::optional<Element> x;
  /// Bounds the search, so that fusion takes linear time.
  int stepsLeft = 48;
};
} // namespace

bool Matcher::isX(const Element &element) {
  if (!x && isInput(element))
    x = element;
  return x == element;
}

bool Matcher::multiply(Term &term, const Element &element, bool isDivisor) {
  if (--stepsLeft < 0)
    return false;
  if (std::optional<double> number = getNumber(element)) {
    term.number *= isDivisor ? 1 / *number : *number;
    // Numbers far from 1 might cancel only after an overflow.
    return std::abs(*number) >= 0x1p-5 && std::abs(*number) <= 0x1p5;
  }
  if (isX(element)) {
    ++term.degree;
    return !isDivisor;
  }
  if (element.getOp<arith::NegFOp>()) {
    term.number = -term.number;
    return multiply(term, element.getOperand(0), isDivisor);
  }
  if (element.getOp<arith::MulFOp, arith::DivFOp>())
    return multiply(term, element.getOperand(0), isDivisor) &&
           multiply(term, element.getOperand(1),
                    isDivisor != (element.getOp<arith::DivFOp>() != nullptr));
  if (element.getOp<math::FPowIOp, math::PowFOp>()) {
    double power = getNumber(element.getOperand(1)).value_or(0);
    if (isDivisor || (power != 2 && power != 3))
      return false;
    term.degree += static_cast<unsigned>(power);
    return isX(element.getOperand(0));
  }
  (isDivisor ? term.divisors : term.factors).push_back(element);
  return true;
}

/// Reads a term, of which one factor may be a sum of terms of distinct degrees.
/// So nothing cancels, and roundings stay small beside the value.
std::optional<Polynomial> Matcher::getPolynomial(const Element &element) {
  Term term;
  if (!multiply(term, element) || !term.divisors.empty() ||
      term.factors.size() > 1)
    return std::nullopt;
  Polynomial inner = {1};
  if (!term.factors.empty()) {
    const Element &sum = term.factors.front();
    if (!sum.getOp<arith::AddFOp>())
      return std::nullopt;
    std::optional<Polynomial> lhs = getPolynomial(sum.getOperand(0));
    std::optional<Polynomial> rhs = getPolynomial(sum.getOperand(1));
    if (!lhs || !rhs)
      return std::nullopt;
    for (auto [both, left, right] : llvm::zip_equal(inner, *lhs, *rhs)) {
      if (left != 0 && right != 0)
        return std::nullopt;
      both = left + right;
    }
  }
  Polynomial result = {};
  for (auto [degree, coefficient] : llvm::enumerate(inner)) {
    if (degree + term.degree < result.size())
      result[degree + term.degree] = coefficient * term.number;
    else if (coefficient != 0)
      return std::nullopt;
  }
  return result;
}

FailureOr<Activated> Matcher::match(const Element &element, Refuse refuse) {
  auto is = [](const std::optional<Polynomial> &found,
               const Polynomial &wanted) {
    return found && llvm::all_of_zip(*found, wanted, isClose);
  };
  auto give = [&](Activation activation) -> FailureOr<Activated> {
    if (!x)
      return failure();
    return Activated{activation, *x};
  };
  if (element.getOp<math::TanhOp>() && isX(element.getOperand(0)))
    return give(Activation::Tanh);
  Term term;
  if (!multiply(term, element) || term.degree > 1 ||
      term.factors.size() + term.divisors.size() != 1)
    return failure();

  if (!term.divisors.empty()) {
    if (term.number != 1 ||
        !is(getArgument<math::ExpOp>(term.divisors[0], true), {0, -1}))
      return failure();
    return give(term.degree == 0 ? Activation::Sigmoid : Activation::Silu);
  }

  if (term.number != 0.5 || term.degree != 1)
    return failure();
  const Element &gate = term.factors.front();
  constexpr double root = llvm::numbers::inv_sqrt2;
  if (is(getArgument<math::ErfOp>(gate, true), {0, root}) ||
      is(getArgument<math::ErfcOp>(gate, false), {0, -root}))
    return give(Activation::Gelu);
  constexpr double slope = llvm::numbers::sqrt2 * llvm::numbers::inv_sqrtpi;
  std::optional<Polynomial> argument = getArgument<math::TanhOp>(gate, true);
  if (is(argument, {0, slope, 0, slope * 0.044715}))
    return give(Activation::GeluTanh);
  if (argument)
    return refuse("the constants differ from those of gelu_tanh");
  return failure();
}

FailureOr<Activated>
rowq::detail::matchActivation(const Element &element,
                              function_ref<bool(const Element &)> isInput,
                              Refuse refuse) {
  if (std::optional<Relu> relu = matchRelu(element);
      relu && isInput(relu->input)) {
    if (!relu->keepsNaN)
      return refuse("the ReLU turns NaN into 0");
    return Activated{Activation::Relu, relu->input};
  }
  return Matcher(isInput).match(element, refuse);
}
