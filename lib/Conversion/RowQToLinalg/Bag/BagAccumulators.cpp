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
  AccumulatorBase(TileBuilder &b, const TableReader &table,
                  ArrayRef<Piece> pieces)
      : b(b), table(table), codes(table.getCodes()), pieces(pieces) {}

protected:
  Value f32(double value) { return b.constant(b.getF32Type(), value); }
  Value keepIf(Value isValid, Value updated, Value old) {
    return isValid ? b.select(isValid, updated, old) : updated;
  }

  /// Appends a tile of zeros for each strand of each piece.
  void appendZeros(Values &state, Type element) {
    for (Piece piece : pieces) {
      int64_t strands = codes.getNumStrands(piece);
      state.append(strands,
                   b.splat(b.constant(element, 0), piece.width / strands));
    }
  }

  /// Puts the strands of each piece in column order.
  Values mergeStrands(ValueRange tiles) {
    return llvm::map_to_vector(pieces, [&](Piece piece) {
      int64_t strands = codes.getNumStrands(piece);
      Value merged = b.interleave(Values(tiles.take_front(strands)));
      tiles = tiles.drop_front(strands);
      return merged;
    });
  }

  TileBuilder &b;
  const TableReader &table;
  FieldReader codes;
  ArrayRef<Piece> pieces;
};

/// A sum of pieces that are each a scale times codes plus an offset.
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

  /// Adding a row to zeros only turns -0 into +0. A whole code times a scale,
  /// plus an offset, is -0 only if the offset is, so the offset alone takes it.
  Values startWith(Visit row) override {
    const Layout &layout = table.getLayout();
    if (layout.bias.empty() || !layout.zero.empty() ||
        !layout.codes.isInteger())
      return add(start(), row);
    return addAtOnce(/*state=*/{}, row, /*mustFuse=*/false);
  }

  bool gainsFromPairs() const override {
    // A zero point that serves only a few vectors is as cheap to take from
    // each.
    const Layout &layout = table.getLayout();
    return !layout.bias.empty() || (!layout.zero.empty() && table.isRowwise());
  }

  Values add(ValueRange state, ArrayRef<Visit> rows) override {
    // Some Vulkan drivers round an fma twice, which would show in a bag of one.
    bool mustFuse = rows.size() == 1 && b.getTiling().getBagTeam();
    size_t atOnce = b.getTiling().getPairs() && gainsFromPairs() ? 2 : 1;
    Values next = state;
    for (size_t i = 0; i < rows.size(); i += atOnce)
      next = addAtOnce(next, rows.drop_front(i).take_front(atOnce), mustFuse);
    return next;
  }

  Values finish(ValueRange state) override { return mergeStrands(state); }

private:
  /// What some rows add: for each, (codes - `zeros`) * `factors`, and `offset`
  /// once. Any value may be null.
  struct Terms {
    Values zeros, factors;
    Value offset;
  };

  Value multiply(Value x, Value y) {
    if (!x || !y)
      return x ? x : y;
    return b.map({x, y}, [&](ArrayRef<Value> v) { return b.mul(v[0], v[1]); });
  }

  /// A finite code times zero is zero, so one select serves many codes.
  bool skipsByFactor(Visit visit) const {
    const Layout &layout = table.getLayout();
    return (visit.weight || !layout.scale.empty()) &&
           (layout.codes.isInteger() || layout.codes.number == Number::E2M1);
  }

  Terms getTerms(ArrayRef<Visit> rows, Piece span) {
    Terms terms;
    for (Visit visit : rows) {
      auto zeroIfSkipped = [&](Value param) {
        if (!param || !visit.isValid)
          return param;
        return b.map(param,
                     [&](Value x) { return b.select(visit.isValid, x, 0); });
      };
      TableReader::Params params =
          visit.params ? *visit.params : table.readParams(visit.row, span);
      Value factor = multiply(params.scale, visit.weight);
      Value offset =
          params.bias ? multiply(params.bias, visit.weight) : Value();
      if (params.zero && rows.size() > 1)
        offset =
            multiply(b.sub(f32(0), std::exchange(params.zero, {})), factor);
      offset = zeroIfSkipped(offset);
      if (terms.offset)
        offset = b.map({terms.offset, offset},
                       [&](ArrayRef<Value> v) { return b.add(v[0], v[1]); });
      terms.offset = offset;
      terms.zeros.push_back(zeroIfSkipped(params.zero));
      terms.factors.push_back(skipsByFactor(visit) ? zeroIfSkipped(factor)
                                                   : factor);
    }
    return terms;
  }

  Terms pick(Terms terms, Piece span, Piece piece) {
    for (Value &param : llvm::concat<Value>(terms.zeros, terms.factors))
      param = table.pick(param, span, piece);
    terms.offset = table.pick(terms.offset, span, piece);
    return terms;
  }

  /// `stored` has a code of each row. With an offset, `old` may be null.
  Value addCodes(Value old, ArrayRef<Value> stored, ArrayRef<Visit> rows,
                 const Terms &terms, bool mustFuse) {
    Value sum = terms.offset ? terms.offset : old;
    for (auto [visit, code, zero, factor] :
         llvm::zip_equal(rows, stored, terms.zeros, terms.factors)) {
      Value x = codes.toNumber(code);
      if (zero)
        x = b.sub(x, zero);
      Value added = !factor                    ? b.add(sum, x)
                    : terms.offset && mustFuse ? b.fma(x, factor, sum)
                                               : addProduct(b, x, factor, sum);
      sum = skipsByFactor(visit) ? added : keepIf(visit.isValid, added, sum);
    }
    return terms.offset && old ? b.add(old, sum) : sum;
  }

  /// Without a `state`, one row with an offset starts the sum.
  Values addAtOnce(ValueRange state, ArrayRef<Visit> rows, bool mustFuse) {
    Values next;
    Piece span = pieces.front();
    Terms ofSpan;
    size_t numServed = 0;
    for (size_t i : llvm::seq(pieces.size())) {
      Piece piece = pieces[i];
      if (numServed == 0) {
        std::tie(span, numServed) = table.getParamSpan(pieces.drop_front(i));
        ofSpan = getTerms(rows, span);
        if (state.empty())
          ofSpan.offset =
              b.map(ofSpan.offset, [&](Value x) { return b.add(x, f32(0)); });
      }
      --numServed;
      Terms terms = pick(ofSpan, span, piece);
      auto strands = llvm::map_to_vector(rows, [&](Visit visit) {
        return codes.readStrands(visit.row, piece, 32);
      });
      for (size_t strand : llvm::seq(strands.front().size())) {
        Values tiles = llvm::map_to_vector(
            strands, [&](const Values &ofRow) { return ofRow[strand]; });
        if (!state.empty())
          tiles.push_back(state[next.size()]);
        next.push_back(b.map(tiles, [&](ArrayRef<Value> v) {
          return addCodes(state.empty() ? Value() : v.back(),
                          v.take_front(rows.size()), rows, terms, mustFuse);
        }));
      }
    }
    return next;
  }
};

/// A sum of codes that all have the same scale, which applies once per bag. The
/// state is the number of rows, an f32 tile for each strand, and where codes
/// are bytes an i16 tile for each, which takes a third of the instructions. The
/// zero point is taken off whatever enters an f32 tile, or it would cancel.
class UniformSum : public AccumulatorBase {
public:
  using AccumulatorBase::AccumulatorBase;

  Values start() override {
    Values state = {b.index(0)};
    appendZeros(state, b.getF32Type());
    numStrands = state.size() - 1;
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
    scale = b.select(hasRows, scale, 0);
    return llvm::map_to_vector(mergeStrands(sums), [&](Value tile) {
      return b.map(tile, [&](Value x) { return b.mul(x, scale); });
    });
  }

private:
  /// So many bytes cannot overflow an i16.
  static constexpr int64_t kMostRows = 128;

  TableReader::Params getParams() {
    return table.readParams(Value(), pieces.front());
  }

  Values addOne(ValueRange state, Visit visit) {
    Value zero = sumsIntegers() ? Value() : getParams().zero;
    auto getAddend = [&](Value stored) {
      if (sumsIntegers())
        return b.sub(b.convert(stored, b.getI16Type(), codes.isUnsigned()),
                     codes.getExcess());
      Value x = codes.toNumber(stored);
      return zero ? b.sub(x, zero) : x;
    };
    Values next = state.drop_back(numStrands);
    next[0] = keepIf(visit.isValid, b.add(state[0], 1), state[0]);
    for (Piece piece : pieces) {
      for (Value strand :
           codes.readStrands(visit.row, piece, sumsIntegers() ? 16 : 32)) {
        next.push_back(
            b.map({strand, state[next.size()]}, [&](ArrayRef<Value> v) {
              return keepIf(visit.isValid,
                            addContractible(getAddend(v[0]), v[1]), v[1]);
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

  bool sumsIntegers() const {
    const Field &field = table.getLayout().codes;
    return b.getTiling().getNarrowSums() && field.isInteger() &&
           field.getBits() <= 8;
  }

  /// Lets an exact product that ends the decoding of `x` join the addition.
  Value addContractible(Value x, Value sum) {
    if (!x.getType().isF32())
      return b.add(x, sum);
    return arith::AddFOp::create(b, x, sum, arith::FastMathFlags::contract);
  }

  /// The f32 tiles with the i16 tiles, which hold `count` rows, added to them.
  Values settle(ValueRange state, Value count) {
    Value offset = getParams().zero;
    if (offset)
      offset =
          b.select(b.gt(count, 0),
                   b.mul(offset, b.toF32(b.convert(count, b.getI32Type()))), 0);
    Values sums = state.slice(1, numStrands);
    for (auto [sum, recent] : llvm::zip(sums, state.drop_front(1 + numStrands)))
      sum = b.map({sum, recent}, [&](ArrayRef<Value> v) {
        return b.add(v[0],
                     offset ? b.sub(b.toF32(v[1]), offset) : b.toF32(v[1]));
      });
    return sums;
  }

  size_t numStrands = 0;
};

/// A sum of e4m3 codes that all have the same scale, without a conversion.
///
/// With four zeros between its sign and its exponent, a code is the f32 that is
/// 2^120 times smaller, even if it is subnormal. Sums of those have the digits
/// of the true ones. Only NaN comes out as a number, so the greatest magnitude
/// in each column is kept as well. The state is whether there is a row, and for
/// each piece those magnitudes and then the sums of four strands.
class E4M3Sum : public AccumulatorBase {
public:
  using AccumulatorBase::AccumulatorBase;

  static bool suits(const TableReader &table, ArrayRef<Piece> pieces) {
    return table.getLayout().codes.number == Number::E4M3 &&
           table.getLayout().zero.empty() &&
           llvm::all_of(pieces, [](Piece piece) { return piece.width >= 8; });
  }

  Values start() override {
    Values state = {b.truth(false)};
    for (Piece piece : pieces) {
      state.push_back(b.splat(b.constant(b.getI8Type(), 0), piece.width));
      state.append(kStrands, b.splat(f32(0), piece.width / kStrands));
    }
    return state;
  }

  Values add(ValueRange state, ArrayRef<Visit> rows) override {
    Values next = state;
    for (Visit visit : rows) {
      next[0] = keepIf(visit.isValid, b.truth(true), next[0]);
      Value *tile = &next[1];
      auto update = [&](Value source,
                        function_ref<Value(Value, Value)> combine) {
        *tile = b.map({*tile, source}, [&](ArrayRef<Value> v) {
          return keepIf(visit.isValid, combine(v[0], v[1]), v[0]);
        });
        ++tile;
      };
      for (Piece piece : pieces) {
        Value bytes =
            b.reinterpret(codes.read(visit.row, piece), b.getI8Type());
        update(bytes, [&](Value most, Value byte) -> Value {
          return arith::MaxUIOp::create(b, most, b.bitOr(byte, 0x80));
        });
        for (Value strand : spread(bytes))
          update(strand, [&](Value sum, Value x) { return b.add(sum, x); });
      }
    }
    return next;
  }

  Values finish(ValueRange state) override {
    // An empty bag is +0 whatever the scale is.
    Value scale =
        b.select(state[0], table.readParams(Value(), pieces.front()).scale, 0);
    return llvm::map_to_vector(llvm::seq(pieces.size()), [&](size_t i) {
      Values own = state.slice(1 + i * (1 + kStrands), 1 + kStrands);
      return b.map({own[0], b.interleave(ArrayRef(own).drop_front())},
                   [&](ArrayRef<Value> v) {
                     Value sum = b.mul(b.mul(v[1], 0x1p120), scale);
                     return b.select(
                         b.eq(v[0], 0xff),
                         f32(std::numeric_limits<double>::quiet_NaN()), sum);
                   });
    });
  }

private:
  static constexpr int64_t kStrands = 4;

  /// The f32 of each strand. One shift of 16-bit halves serves two of them.
  Values spread(Value bytes) {
    Value halves = b.reinterpret(bytes, b.getI16Type());
    auto words = llvm::map_to_vector(std::array{8, 0}, [&](int up) {
      return b.reinterpret(
          b.map(halves, [&](Value x) { return b.shrSigned(b.shl(x, up), 4); }),
          b.getI32Type());
    });
    return llvm::map_to_vector(llvm::seq(kStrands), [&](int64_t strand) {
      return b.map(words[strand % 2], [&](Value x) {
        return b.bitcast(b.bitAnd(b.shl(x, strand < 2 ? 16 : 0), 0x87f00000),
                         b.getF32Type());
      });
    });
  }
};

/// Pools decoded values: any mode, from any table.
class DecodedPool : public AccumulatorBase {
public:
  DecodedPool(TileBuilder &b, const TableReader &table, ArrayRef<Piece> pieces,
              Pooling mode)
      : AccumulatorBase(b, table, pieces), mode(mode) {}

  Values start() override {
    double identity =
        mode == Pooling::Max ? -std::numeric_limits<double>::infinity() : 0;
    Values state = llvm::map_to_vector(pieces, [&](Piece piece) {
      return b.splat(f32(identity), piece.width);
    });
    if (mode == Pooling::Max)
      state.push_back(b.truth(false));
    return state;
  }

  Values add(ValueRange state, ArrayRef<Visit> rows) override {
    Values next = state;
    for (Visit visit : rows) {
      Values decoded = table.decode(visit.row, pieces, visit.params);
      for (auto [values, tile] : llvm::zip(decoded, next))
        tile = b.map({values, tile}, [&](ArrayRef<Value> v) {
          return keepIf(visit.isValid, combine(v[1], v[0], visit.weight), v[1]);
        });
      if (mode == Pooling::Max)
        next.back() = keepIf(visit.isValid, b.truth(true), next.back());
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
                                                 const TableReader &table,
                                                 ArrayRef<Piece> pieces) {
  if (!sums(mode) || !table.isLinear())
    return std::make_unique<DecodedPool>(b, table, pieces, mode);
  if (!table.isUniform() || isWeighted)
    return std::make_unique<ScaledSum>(b, table, pieces);
  if (b.getTiling().getNarrowSums() && E4M3Sum::suits(table, pieces))
    return std::make_unique<E4M3Sum>(b, table, pieces);
  return std::make_unique<UniformSum>(b, table, pieces);
}
