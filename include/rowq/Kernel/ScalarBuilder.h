//===- ScalarBuilder.h - Arithmetic that reads like formulas ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_KERNEL_SCALARBUILDER_H
#define ROWQ_KERNEL_SCALARBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

#include <variant>

namespace mlir::rowq {

enum class Fault : int32_t;

/// A value, or a number that takes the type of the value it is combined with.
class Term {
public:
  Term(Value value) : term(value) {}
  Term(OpFoldResult size);
  Term(int number) : term(int64_t{number}) {}
  Term(unsigned number) : term(int64_t{number}) {}
  Term(int64_t number) : term(number) {}
  Term(double number) : term(number) {}

private:
  friend class ScalarBuilder;
  std::variant<Value, int64_t, double> term;
};

using Values = SmallVector<Value>;

/// Builds arithmetic on scalars or vectors, and the control flow around it. The
/// operands' type picks the integer or float op, and constants are folded.
class ScalarBuilder : public ImplicitLocOpBuilder {
public:
  /// Inserts before `op`, with its location.
  explicit ScalarBuilder(Operation *op, Listener *listener = nullptr)
      : ImplicitLocOpBuilder(op->getLoc(), op, listener) {}

  Value constant(Type type, Term term);
  Value index(Term term) { return constant(getIndexType(), term); }
  Value truth(bool value) { return constant(getI1Type(), value); }

  Value add(Value x, Term y);
  Value sub(Value x, Term y);
  Value mul(Value x, Term y);
  Value fma(Value x, Value y, Value z);
  /// Integers divide as unsigned.
  Value div(Value x, Term y);
  Value rem(Value x, Term y);
  Value ceilDiv(Value x, Term y);

  /// Integers compare as signed, and floats as ordered.
  Value eq(Value x, Term y);
  Value lt(Value x, Term y);
  Value gt(Value x, Term y);
  /// Whether 0 <= x < y, for y >= 0.
  Value below(Value x, Term y);
  Value isNaN(Value x);
  Value isFinite(Value x);
  Value select(Value condition, Value x, Term y);
  /// For floats, these give `x` if either is NaN.
  Value min(Value x, Term y);
  Value max(Value x, Term y);
  Value clamp(Value x, Term least, Term most);
  /// A cheaper clamp for floats. For NaN its result must go unused, and the
  /// sign of a zero is not kept.
  Value clampNumber(Value x, Term least, Term most);

  Value bitAnd(Value x, Term y);
  Value bitOr(Value x, Term y);
  Value bitXor(Value x, Term y);
  Value bitNot(Value x) { return bitXor(x, -1); }
  Value shl(Value x, Term y);
  Value shr(Value x, Term y);
  Value shrSigned(Value x, Term y);
  /// How many bits it takes to write the index `x`; 0 for 0.
  Value bitWidth(Value x);

  /// Converts the value of `x` to the element type `to`.
  Value convert(Value x, Type to, bool isUnsigned = false);
  Value toF32(Value x, bool isUnsigned = false) {
    return convert(x, getF32Type(), isUnsigned);
  }
  Value toIndex(Value x, bool isUnsigned = false) {
    return convert(x, getIndexType(), isUnsigned);
  }
  Value bitcast(Value x, Type to);
  /// The bits of `x`, as an integer.
  Value bits(Value x);

  /// Runs `body` on `state` for each step from `begin` up to `end`.
  Values loop(Term begin, Term end, Term step, ValueRange state,
              function_ref<Values(Value, ValueRange)> body);
  Values branch(Value condition, function_ref<Values()> then,
                function_ref<Values()> otherwise);
  void when(Value condition, function_ref<void()> then);
  /// Reports `fault` if `condition` holds. Details are signed integers.
  void reportIf(Value condition, Fault fault, ValueRange details);
  /// The same, with details that are worked out only then.
  void reportLazily(Value condition, Fault fault,
                    function_ref<Values()> getDetails);

private:
  template <typename IntOp, typename FloatOp = IntOp>
  Value binary(Value x, Term y);
  Value compare(arith::CmpIPredicate ifInt, arith::CmpFPredicate ifFloat,
                Value x, Term y);
};

/// `type` with the element type `element`, whether it is shaped or a scalar.
Type withElementType(Type type, Type element);

} // namespace mlir::rowq

#endif // ROWQ_KERNEL_SCALARBUILDER_H
