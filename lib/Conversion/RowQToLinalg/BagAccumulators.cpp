//===- BagAccumulators.cpp - How the rows of a bag combine ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BagParts.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

/// An fma that a target may round twice: the error bound of a bag allows it.
static Value addProduct(ScalarBuilder &b, Value x, Value y, Value sum) {
  return math::FmaOp::create(b, x, y, sum, arith::FastMathFlags::contract);
}

namespace {
class AccumulatorBase : public Accumulator {
public:
  AccumulatorBase(TileBuilder &b, const Table &table, ArrayRef<Piece> pieces)
      : b(b), table(table), pieces(pieces) {}

protected:
  Value f32(double value) { return b.constant(b.getF32Type(), value); }
  Value keepIf(Value isValid, Value updated, Value old) {
    return isValid ? b.select(isValid, updated, old) : updated;
  }

  /// Appends a tile of zeros for each plane of each piece.
  void appendZeros(Values &state, Type element) {
    for (Piece piece : pieces) {
      int64_t planes = table.rows.getNumPlanes(piece);
      state.append(planes,
                   b.splat(b.constant(element, 0), piece.width / planes));
    }
  }

  /// Puts the planes of each piece in column order, and applies `adjust`.
  Values mergePlanes(ValueRange tiles, function_ref<Value(Value)> adjust) {
    return llvm::map_to_vector(pieces, [&](Piece piece) {
      int64_t planes = table.rows.getNumPlanes(piece);
      Value merged = b.interleave(Values(tiles.take_front(planes)));
      tiles = tiles.drop_front(planes);
      return b.map(merged, adjust);
    });
  }

  TileBuilder &b;
  const Table &table;
  ArrayRef<Piece> pieces;
};

/// A sum of rows that are each a scale times codes plus an offset. The codes go
/// into one tile per plane and the offsets into one scalar; both meet, in
/// column order, once per bag.
class FactoredSum : public AccumulatorBase {
public:
  using AccumulatorBase::AccumulatorBase;

  Values start() override {
    Values state = {f32(0)};
    appendZeros(state, b.getF32Type());
    return state;
  }

  Values add(ValueRange state, Value row, Value weight,
             Value isValid) override {
    CodeType code = table.rows.code;
    Table::Params params = table.readParams(b, row, pieces.front());
    auto weigh = [&](Value x) {
      return weight ? b.mul(b.toF32(x), weight) : b.toF32(x);
    };
    Value factor = params.scale ? weigh(params.scale) : weight;
    Value offset = state[0];
    if (params.bias)
      offset = b.add(offset, weigh(params.bias));
    if (Value zero = params.zeroPoint)
      offset =
          b.sub(offset,
                b.mul(b.toF32(zero, isUnsignedZeroPoint(zero, code)), factor));
    Values next = {keepIf(isValid, offset, state[0])};

    // Any integer times zero is zero, so one select serves the whole row.
    if (isValid && factor && isInteger(code)) {
      factor = b.select(isValid, factor, 0);
      isValid = Value();
    }
    for (Piece piece : pieces) {
      for (Value plane : table.rows.readPlanes(b, row, piece, 32)) {
        next.push_back(
            b.map({plane, state[next.size()]}, [&](ArrayRef<Value> v) {
              Value x = b.toF32(v[0], isUnsigned(code));
              return keepIf(isValid,
                            factor ? addProduct(b, x, factor, v[1])
                                   : b.add(v[1], x),
                            v[1]);
            }));
      }
    }
    return next;
  }

  Values finish(ValueRange state) override {
    return mergePlanes(state.drop_front(),
                       [&](Value x) { return b.add(x, state[0]); });
  }
};

/// A sum of codes that all have the same parameters, which apply once per bag.
/// The state is the number of rows, an f32 tile for each plane, and where codes
/// are bytes an i16 tile for each, which takes a third of the instructions.
class UniformSum : public AccumulatorBase {
public:
  using AccumulatorBase::AccumulatorBase;

  Values start() override {
    Values state = {b.index(0)};
    appendZeros(state, b.getF32Type());
    numPlanes = state.size() - 1;
    if (sumsIntegers())
      appendZeros(state, b.getI16Type());
    return state;
  }

  Values add(ValueRange state, Value row, Value, Value isValid) override {
    bool isUnsignedCode = isUnsigned(table.rows.code);
    Values next = state.drop_back(numPlanes);
    next[0] = keepIf(isValid, b.add(state[0], 1), state[0]);
    for (Piece piece : pieces) {
      for (Value plane :
           table.rows.readPlanes(b, row, piece, sumsIntegers() ? 16 : 32)) {
        next.push_back(
            b.map({plane, state[next.size()]}, [&](ArrayRef<Value> v) {
              Value x = b.convert(v[0], v[1].getType(), isUnsignedCode);
              return keepIf(isValid, addContractible(x, v[1]), v[1]);
            }));
      }
    }
    if (!sumsIntegers())
      return next;

    // So many bytes cannot overflow an i16.
    constexpr int64_t kMostRows = 128;
    return b.branch(
        b.gt(b.rem(next[0], kMostRows), 0), [&] { return next; },
        [&] {
          Values flushed = {next[0]};
          flushed.append(getSums(next));
          appendZeros(flushed, b.getI16Type());
          return flushed;
        });
  }

  Values finish(ValueRange state) override {
    Table::Params params = table.readParams(b, Value(), pieces.front());
    Value count = state[0], offset = f32(0);
    if (Value zero = params.zeroPoint)
      offset = b.mul(b.toF32(zero, isUnsignedZeroPoint(zero, table.rows.code)),
                     b.toF32(b.convert(count, b.getI64Type())));
    // An empty bag is +0 whatever the parameters are.
    offset = b.select(b.gt(count, 0), offset, 0);
    Value scale = b.select(b.gt(count, 0), b.toF32(params.scale), 0);
    return mergePlanes(getSums(state),
                       [&](Value x) { return b.mul(b.sub(x, offset), scale); });
  }

private:
  /// Only a CPU, which takes one row at a time, gains from narrow integers.
  bool sumsIntegers() const {
    CodeType code = table.rows.code;
    return isInteger(code) && getBitWidth(code) <= 8 &&
           b.getTiling().getRows() == 1;
  }

  /// Lets an exact product that ends the decoding of `x` join the addition.
  Value addContractible(Value x, Value sum) {
    if (!x.getType().isF32())
      return b.add(x, sum);
    return arith::AddFOp::create(b, x, sum, arith::FastMathFlags::contract);
  }

  Values getSums(ValueRange state) {
    Values sums = state.slice(1, numPlanes);
    for (auto [sum, recent] : llvm::zip(sums, state.drop_front(1 + numPlanes)))
      sum = b.map({sum, recent}, [&](ArrayRef<Value> v) {
        return b.add(v[0], b.toF32(v[1]));
      });
    return sums;
  }

  size_t numPlanes = 0;
};

/// Pools decoded values: any mode, from any table.
class DecodedPool : public AccumulatorBase {
public:
  DecodedPool(TileBuilder &b, const Table &table, ArrayRef<Piece> pieces,
              Pooling mode)
      : AccumulatorBase(b, table, pieces), mode(mode) {}

  Values start() override {
    double identity =
        mode == Pooling::Max ? -std::numeric_limits<double>::infinity() : 0;
    Values state = llvm::map_to_vector(pieces, [&](Piece piece) {
      return b.splat(f32(identity), piece.width);
    });
    if (mode == Pooling::Max)
      state.push_back(b.constant(b.getI1Type(), 0));
    return state;
  }

  Values add(ValueRange state, Value row, Value weight,
             Value isValid) override {
    Values next;
    for (auto [piece, old] : llvm::zip(pieces, state))
      next.push_back(
          b.map({table.decode(b, row, piece), old}, [&](ArrayRef<Value> v) {
            return keepIf(isValid, combine(v[1], v[0], weight), v[1]);
          }));
    if (mode == Pooling::Max)
      next.push_back(
          keepIf(isValid, b.constant(b.getI1Type(), 1), state.back()));
    return next;
  }

  Values finish(ValueRange state) override {
    if (mode != Pooling::Max)
      return state;
    Value hasRows = state.back();
    return llvm::map_to_vector(state.drop_back(), [&](Value tile) {
      return b.map(tile, [&](Value x) { return b.select(hasRows, x, 0); });
    });
  }

private:
  Value combine(Value old, Value x, Value weight) {
    if (mode == Pooling::None)
      return x;
    if (mode == Pooling::Max)
      return arith::MaximumFOp::create(b, old, x);
    return weight ? addProduct(b, x, weight, old) : b.add(old, x);
  }

  Pooling mode;
};
} // namespace

std::unique_ptr<Accumulator> Accumulator::create(TileBuilder &b, Pooling mode,
                                                 bool isWeighted,
                                                 const Table &table,
                                                 ArrayRef<Piece> pieces) {
  if ((mode != Pooling::Sum && mode != Pooling::Mean) || !table.isLinearInRow())
    return std::make_unique<DecodedPool>(b, table, pieces, mode);
  if (table.isUniform() && !isWeighted)
    return std::make_unique<UniformSum>(b, table, pieces);
  return std::make_unique<FactoredSum>(b, table, pieces);
}
