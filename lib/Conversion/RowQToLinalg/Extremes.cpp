//===- Extremes.cpp - The least and greatest of some floats ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A target's own maximum of floats may drop a NaN, or give either of two zeros.
// So floats are compared as integer keys, which give one answer in any order
// and on any target:
//
//   %key = %bits ^ ((%bits >> 31) & 0x7fffffff)
//   %greatest = arith.maxsi %greatest, %key
//   %least = arith.minsi %least, %key
//
// The loop carries a whole piece of keys, and reduces it once at the end.
//
//===----------------------------------------------------------------------===//

#include "Extremes.h"

using namespace mlir;
using namespace mlir::rowq;

Value rowq::toSortable(ScalarBuilder &b, Value bits) {
  return b.bitXor(bits, b.bitAnd(b.shrSigned(bits, 31), INT32_MAX));
}

namespace {
/// One way to combine i32, and the value that changes nothing.
struct Combiner {
  Value (*combine)(ScalarBuilder &, Value, Value);
  int64_t identity;
};
} // namespace

template <typename Op>
static Value combineBy(ScalarBuilder &b, Value x, Value y) {
  return b.createOrFold<Op>(x, y);
}

static constexpr Combiner kGreatest{combineBy<arith::MaxSIOp>, INT32_MIN};
static constexpr Combiner kLeast{combineBy<arith::MinSIOp>, INT32_MAX};

/// Reduces the key of the bits of each f32 that `read` gives, by each of
/// `combiners`.
static Values reduceKeys(TileBuilder &b, Value runs, Value columns,
                         const Cut &cut, ArrayRef<Combiner> combiners,
                         function_ref<Value(Value)> toKey,
                         function_ref<Value(Value, Piece)> read) {
  // The state is a scalar per combiner, and then a whole piece per combiner.
  size_t count = combiners.size();
  Values state = llvm::map_to_vector(combiners, [&](Combiner combiner) {
    return b.constant(b.getI32Type(), combiner.identity);
  });
  for (size_t i = 0; i < count; ++i)
    state.push_back(b.splat(state[i], cut.piece));
  auto reduce = [&](size_t i, Value tile, Value init) {
    return b.reduce(tile, init, [&](Value x, Value y) {
      return combiners[i].combine(b, x, y);
    });
  };
  bool sawWholePiece = false;
  state = b.loop(0, runs, 1, state, [&](Value run, ValueRange outer) {
    return b.forEachPiece(columns, cut, outer, [&](Piece piece, ValueRange in) {
      Value keys = b.map(read(run, piece),
                         [&](Value x) { return toKey(b.bits(b.toF32(x))); });
      Values out = in;
      sawWholePiece |= piece.width == cut.piece;
      for (size_t i = 0; i < count; ++i) {
        if (piece.width != cut.piece)
          out[i] = reduce(i, keys, in[i]);
        else
          out[count + i] = b.map({keys, in[count + i]}, [&](ArrayRef<Value> v) {
            return combiners[i].combine(b, v[0], v[1]);
          });
      }
      return out;
    });
  });
  return llvm::map_to_vector(llvm::seq(count), [&](size_t i) {
    return sawWholePiece ? reduce(i, state[count + i], state[i]) : state[i];
  });
}

Extremes rowq::findExtremes(TileBuilder &b, Value runs, Value columns,
                            const Cut &cut, bool magnitude,
                            function_ref<Value(Value, Piece)> read) {
  Type f32 = b.getF32Type();
  if (magnitude) {
    Values keys = reduceKeys(
        b, runs, columns, cut, {{kGreatest.combine, 0}},
        [&](Value bits) { return b.bitAnd(bits, INT32_MAX); }, read);
    return {Value(), b.bitcast(keys[0], f32)};
  }
  auto toKey = [&](Value bits) { return toSortable(b, bits); };
  Values keys =
      reduceKeys(b, runs, columns, cut, {kGreatest, kLeast}, toKey, read);
  Value greatest = b.bitcast(toKey(keys[0]), f32);
  return {b.bitcast(toKey(keys[1]), f32), greatest};
}

Extremes rowq::findExtremesBySign(TileBuilder &b, Value columns, const Cut &cut,
                                  function_ref<Value(Value, Piece)> read) {
  auto reduce = [&](ArrayRef<Combiner> combiners) {
    return reduceKeys(
        b, b.index(1), columns, cut, combiners, [](Value bits) { return bits; },
        read);
  };
  // As signed integers, the greatest bits are the positive value farthest from
  // zero. As unsigned ones, they are the negative such value.
  Values far = reduce({kGreatest, {combineBy<arith::MaxUIOp>, 0}});
  Value hasPositive = b.gt(far[0], -1), hasNegative = b.lt(far[1], 0);
  Values found = b.branch(
      b.bitAnd(hasPositive, hasNegative), [&] { return far; },
      [&]() -> Values {
        // Among values of one sign, the least bits are the nearest to zero.
        Value near = reduce(kLeast)[0];
        return {b.select(hasPositive, far[0], near),
                b.select(hasNegative, far[1], near)};
      });
  Value greatest = b.bitcast(found[0], b.getF32Type());
  return {b.bitcast(found[1], b.getF32Type()), greatest};
}
