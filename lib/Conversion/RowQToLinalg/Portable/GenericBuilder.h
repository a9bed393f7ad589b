//===- GenericBuilder.h - Whole tensors from scalar bodies ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_GENERICBUILDER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_GENERICBUILDER_H

#include "../TileBuilder.h"
#include "rowq/Dialect/IR/RowQAttrs.h"

namespace mlir::rowq::portable {

/// Builds `linalg.generic` ops over whole tensors. Their bodies see scalars, so
/// all the arithmetic that is written for tiles serves them too. A *point* is
/// the indices of one iteration.
class GenericBuilder : public TileBuilder {
public:
  explicit GenericBuilder(Operation *op) : TileBuilder(op, nullptr) {}

  /// A tensor to fill.
  Value createEmpty(ValueRange sizes, Type element);

  /// Fills `outputs`, which have one shape, with what `body` gives at each
  /// point.
  Values fillAll(ValueRange outputs, function_ref<Values(ValueRange)> body);
  Value fill(Value output, function_ref<Value(ValueRange)> body) {
    return fillAll(output, [&](ValueRange at) { return Values{body(at)}; })[0];
  }

  /// Gives a tensor for each of `starts`, which `body` updates at each point of
  /// `sizes`. The tensors lack the dimensions `reduced`, and for each of those
  /// `body` must `load` a tensor that has it.
  Values accumulate(ValueRange sizes, ArrayRef<int64_t> reduced,
                    ValueRange starts,
                    function_ref<Values(ValueRange, ValueRange)> body);

  /// Reads an element inside a body. Where the indices are the point's own,
  /// `tensor` becomes an input of the op, and must be just as large along them.
  Value load(Value tensor, ValueRange indices);

  /// Like `branch`, but builds only one side for a constant condition.
  Values choose(Value condition, function_ref<Values()> then,
                ValueRange otherwise);

  /// The last number from 0 to `limit` for which `holds`, by a binary search.
  /// It must hold up to there, and is taken to for 0. `limit` is at most
  /// `most`.
  Value findLast(Value limit, int64_t most, function_ref<Value(Value)> holds);

  /// Reports each of `faults` for which `find` says so at any element of
  /// `tensor`. It gets the point and the element. The report stands outside the
  /// op, since a host may drop or refuse one in a body.
  void check(Value tensor, ArrayRef<Fault> faults,
             function_ref<Values(ValueRange, Value)> find);

private:
  /// The op whose body is being built.
  struct Open;

  Values build(ArrayRef<int64_t> extents, ArrayRef<int64_t> reduced,
               ValueRange outputs,
               function_ref<Values(ValueRange, ValueRange)> body);

  Open *open = nullptr;
};

inline ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// `indices`, and then `last`.
Values join(ValueRange indices, Value last);

/// Reports any element of `zeroPoints`, which may be null, outside the range of
/// `code`.
void checkZeroPoints(GenericBuilder &b, Value zeroPoints, CodeType code);

} // namespace mlir::rowq::portable

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_GENERICBUILDER_H
