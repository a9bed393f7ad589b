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

/// A sum of rows that are each a scale times codes plus an offset.
///
/// Codes and offsets are both far larger than the values that they stand for.
/// Summed apart they would grow with the bag, and cancel at its end along with
/// its digits. So they meet before they reach the sum, for two rows at once:
///
///   sum += fma(codes1, scale1, fma(codes0, scale0, offset0 + offset1))
///
/// That has the accuracy of decoding each row, for half of its extra additions.
class ScaledSum : public AccumulatorBase {
public:
  using AccumulatorBase::AccumulatorBase;

  Values start() override {
    Values state;
    appendZeros(state, b.getF32Type());
    return state;
  }

  bool gainsFromPairs() const override { return table.hasOffset(); }

  Values add(ValueRange state, ArrayRef<Visit> rows) override {
    // Some Vulkan drivers round an fma twice, which would show in a bag of one.
    bool mustFuse = rows.size() == 1 && b.getTiling().getRows() > 1;
    size_t atOnce = b.getTiling().getPairs() ? 2 : 1;
    Values next = state;
    for (size_t i = 0; i < rows.size(); i += atOnce)
      next = addAtOnce(next, rows.drop_front(i).take_front(atOnce), mustFuse);
    return next;
  }

  Values finish(ValueRange state) override {
    return mergePlanes(state, [](Value x) { return x; });
  }

private:
  /// One row's share: codes * `factor` + `offset`. Any member may be null.
  struct Term {
    Value factor, offset, isValid;
  };

  Values addAtOnce(ValueRange state, ArrayRef<Visit> rows, bool mustFuse) {
    CodeType code = table.rows.code;
    SmallVector<Term> terms =
        llvm::map_to_vector(rows, [&](Visit row) { return getTerm(row); });
    Value offset = terms.front().offset;
    for (const Term &term : ArrayRef(terms).drop_front())
      offset = offset ? b.add(offset, term.offset) : offset;

    Values next;
    for (Piece piece : pieces) {
      auto planes = llvm::map_to_vector(rows, [&](Visit visit) {
        return table.rows.readPlanes(b, visit.row, piece, 32);
      });
      for (size_t plane : llvm::seq(planes.front().size())) {
        Values tiles = llvm::map_to_vector(
            planes, [&](const Values &own) { return own[plane]; });
        tiles.push_back(state[next.size()]);
        next.push_back(b.map(tiles, [&](ArrayRef<Value> v) {
          Value sum = offset ? offset : v.back();
          for (auto [term, stored] : llvm::zip(terms, v)) {
            Value x = b.toF32(stored, isUnsigned(code));
            Value added = !term.factor ? b.add(sum, x)
                          : offset && mustFuse
                              ? b.fma(x, term.factor, sum)
                              : addProduct(b, x, term.factor, sum);
            sum = keepIf(term.isValid, added, sum);
          }
          return offset ? b.add(v.back(), sum) : sum;
        }));
      }
    }
    return next;
  }

  Term getTerm(Visit visit) {
    CodeType code = table.rows.code;
    Table::Params params = table.readParams(b, visit.row, pieces.front());
    auto weigh = [&](Value x) {
      return visit.weight ? b.mul(b.toF32(x), visit.weight) : b.toF32(x);
    };
    Term term{params.scale ? weigh(params.scale) : visit.weight, Value(),
              visit.isValid};
    if (params.bias)
      term.offset = weigh(params.bias);
    if (Value zero = params.zeroPoint)
      term.offset =
          b.mul(b.sub(f32(0), b.toF32(zero, isUnsignedZeroPoint(zero, code))),
                term.factor);
    if (term.offset)
      term.offset = keepIf(visit.isValid, term.offset, f32(0));
    // Any integer times zero is zero, so one select serves the whole row.
    if (term.isValid && term.factor && isInteger(code)) {
      term.factor = b.select(term.isValid, term.factor, 0);
      term.isValid = Value();
    }
    return term;
  }
};

/// A sum of codes that all have the same scale, which applies once per bag. The
/// state is the number of rows, an f32 tile for each plane, and where codes are
/// bytes an i16 tile for each, which takes a third of the instructions. The
/// zero point is taken off whatever enters an f32 tile, or it would cancel.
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

  Values add(ValueRange state, ArrayRef<Visit> rows) override {
    Values next = state;
    for (Visit row : rows)
      next = addOne(next, row);
    return next;
  }

  Values finish(ValueRange state) override {
    Value hasRows = b.gt(state[0], 0), scale = getParams().scale;
    Values sums = sumsIntegers() ? settle(state, b.rem(state[0], kMostRows))
                                 : Values(state.drop_front());
    // An empty bag is +0 whatever the parameters are.
    scale = b.select(hasRows, b.toF32(scale), 0);
    return mergePlanes(sums, [&](Value x) { return b.mul(x, scale); });
  }

private:
  /// So many bytes cannot overflow an i16.
  static constexpr int64_t kMostRows = 128;

  Table::Params getParams() {
    return table.readParams(b, Value(), pieces.front());
  }

  /// As an f32, or null.
  Value getZeroPoint() {
    Value zero = getParams().zeroPoint;
    return zero ? b.toF32(zero, isUnsignedZeroPoint(zero, table.rows.code))
                : zero;
  }

  Values addOne(ValueRange state, Visit visit) {
    bool isUnsignedCode = isUnsigned(table.rows.code);
    Value zero = sumsIntegers() ? Value() : getZeroPoint();
    Values next = state.drop_back(numPlanes);
    next[0] = keepIf(visit.isValid, b.add(state[0], 1), state[0]);
    for (Piece piece : pieces) {
      for (Value plane : table.rows.readPlanes(b, visit.row, piece,
                                               sumsIntegers() ? 16 : 32)) {
        next.push_back(
            b.map({plane, state[next.size()]}, [&](ArrayRef<Value> v) {
              Value x = b.convert(v[0], v[1].getType(), isUnsignedCode);
              return keepIf(visit.isValid,
                            addContractible(zero ? b.sub(x, zero) : x, v[1]),
                            v[1]);
            }));
      }
    }
    if (!sumsIntegers())
      return next;
    return b.branch(
        b.gt(b.rem(next[0], kMostRows), 0), [&] { return next; },
        [&] {
          Values flushed = {next[0]};
          flushed.append(settle(next, b.index(kMostRows)));
          appendZeros(flushed, b.getI16Type());
          return flushed;
        });
  }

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

  /// The f32 tiles with the i16 tiles, which hold `count` rows, added to them.
  Values settle(ValueRange state, Value count) {
    Value offset = getZeroPoint();
    if (offset)
      offset =
          b.select(b.gt(count, 0),
                   b.mul(offset, b.toF32(b.convert(count, b.getI32Type()))), 0);
    Values sums = state.slice(1, numPlanes);
    for (auto [sum, recent] : llvm::zip(sums, state.drop_front(1 + numPlanes)))
      sum = b.map({sum, recent}, [&](ArrayRef<Value> v) {
        return b.add(v[0],
                     offset ? b.sub(b.toF32(v[1]), offset) : b.toF32(v[1]));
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

  Values add(ValueRange state, ArrayRef<Visit> rows) override {
    Values next = state;
    for (Visit visit : rows) {
      for (auto [piece, tile] : llvm::zip(pieces, next))
        tile = b.map({table.decode(b, visit.row, piece), tile},
                     [&](ArrayRef<Value> v) {
                       return keepIf(visit.isValid,
                                     combine(v[1], v[0], visit.weight), v[1]);
                     });
      if (mode == Pooling::Max)
        next.back() =
            keepIf(visit.isValid, b.constant(b.getI1Type(), 1), next.back());
    }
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
  return std::make_unique<ScaledSum>(b, table, pieces);
}
