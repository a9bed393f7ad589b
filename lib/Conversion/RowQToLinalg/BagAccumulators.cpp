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
    for (Piece piece : pieces) {
      int64_t planes = table.rows.getNumPlanes(piece);
      state.append(planes, b.splat(f32(0), piece.width / planes));
    }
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
    Value offset = state[0];
    state = state.drop_front();
    return llvm::map_to_vector(pieces, [&](Piece piece) {
      int64_t planes = table.rows.getNumPlanes(piece);
      Value codes = b.interleave(Values(state.take_front(planes)));
      state = state.drop_front(planes);
      return b.map(codes, [&](Value x) { return b.add(x, offset); });
    });
  }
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
                                                 const Table &table,
                                                 ArrayRef<Piece> pieces) {
  if ((mode == Pooling::Sum || mode == Pooling::Mean) && table.isLinearInRow())
    return std::make_unique<FactoredSum>(b, table, pieces);
  return std::make_unique<DecodedPool>(b, table, pieces, mode);
}
