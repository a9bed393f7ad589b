//===- FragmentQueries.cpp - Queries for tensor cores ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FragmentQueries.h"

using namespace mlir;
using namespace mlir::rowq;
using llvm::divideCeilSigned;

/// The columns that one lane gives to an mma, and the digits of a bf16.
static constexpr int64_t kFragment = 4, kTermBits = 8;

std::optional<FragmentCut> FragmentCut::get(const Product &product,
                                            int64_t mostColumns) {
  const Layout &layout = product.table.getLayout();
  int64_t block = mostColumns, run = mostColumns;
  auto limit = [](int64_t &size, int64_t other) {
    size = std::min(size, other & -other);
  };
  for (const Field *param : layout.getParams())
    if (layout.getNumEntries(*param) > 1)
      limit(block, layout.getGroup(*param));
  for (int64_t other : {layout.block, product.queries.getByteBlock()})
    if (other > 0)
      limit(block, other);
  // A column past the row's end would count towards its norm.
  if (product.metric == Metric::Cosine)
    limit(block, layout.columns);
  if (layout.getRun() != kWholeDim)
    limit(run, layout.getRun());
  if (block < kQuad * kFragment || run < kFragment)
    return std::nullopt;

  // A piece is a word, if the block has one for each lane.
  FieldReader codes = product.table.getCodes();
  int64_t piece = std::min(
      {block / kQuad, run,
       kFragment * codes.getNumStrands(product.b.getPiece(0, kFragment))});
  int64_t strands = codes.getNumStrands(std::max(block, layout.block), piece);
  if (strands == 0)
    return std::nullopt;
  return FragmentCut{block, piece, strands};
}

/// The lane's part of a column has no bit in common with the constant part, so
/// their positions add up, and all of a lane's loads share one address.
SmallVector<Piece> FragmentCut::getPieces(TileBuilder &b, Value lane,
                                          Value start, int64_t offset) const {
  start = b.add(start, b.mul(b.rem(lane, kQuad), piece));
  SmallVector<Piece> pieces;
  for (int64_t at = offset; at < offset + block; at += kQuad * piece)
    pieces.push_back({b.add(start, at), piece, start, piece, at});
  return pieces;
}

Values FragmentCut::toFragments(TileBuilder &b, ArrayRef<Value> strands) {
  Values halves = llvm::map_to_vector(strands, [&](Value tile) {
    return b.map(tile, [&](Value x) { return b.convert(x, b.getBF16Type()); });
  });
  // Bytes 0 and 2 of a word are as far apart as the halves of a register.
  return llvm::map_to_vector(b.regroup(halves, kFragment), [&](Value tile) {
    return b.shuffle(tile, Value(), {0, 2, 1, 3});
  });
}

static int64_t getNumTerms(const Product &product) {
  return divideCeilSigned(product.queries.getNumberBits(), kTermBits);
}

/// After the terms, each query has two f32: its sum and its scale.
int64_t FragmentQueries::getBytes(const Product &product, FragmentCut cut) {
  return kMmaQueries * (2 * getNumTerms(product) * cut.block + 8);
}

FragmentQueries::FragmentQueries(const Product &product, FragmentCut cut,
                                 int64_t numTiles)
    : product(product), b(product.b), cut(cut), numTiles(numTiles),
      numTerms(getNumTerms(product)),
      numBlocks(divideCeilSigned(product.table.getColumns(), cut.block)),
      loadWidth(std::min(2 * kFragment, cut.block / kQuad)),
      numLoads(cut.block / kQuad / loadWidth) {
  Value numRows =
      b.mul(b.ceilDiv(product.queries.getCount(), numTiles * kMmaQueries),
            numTiles * numBlocks);
  int64_t bytes = getBytes(product, cut);
  matrix = b.forEachRow(b.createMatrix(numRows, bytes, b.getI8Type()), bytes,
                        kMmaLanes, [&](Value task, Value at, ValueRange slice) {
                          return Values{arrange(task, at, slice[0])};
                        })[0];
}

Value FragmentQueries::getRow(Value query, Value block) const {
  Value group = b.div(query, numTiles * kMmaQueries);
  return b.mul(b.add(b.mul(group, numBlocks), block), numTiles);
}

/// The lanes' loads lie side by side.
Value FragmentQueries::locate(Value lane, int64_t term, int64_t load) const {
  return b.mul(b.add(lane, (term * numLoads + load) * kMmaLanes),
               2 * loadWidth);
}

/// The sums of a lane's two queries, and then their scales.
Value FragmentQueries::locateFacts(Value lane) const {
  return b.add(locate(b.index(0), numTerms, 0),
               b.mul(b.rem(lane, kQuad), 4 * kFragment));
}

/// A lane's numbers in the block at `start`, in the order of the table's codes.
Values FragmentQueries::readStrands(Value lane, Value query,
                                    Value start) const {
  int64_t columns = product.table.getColumns();
  auto readOne = [&](Value column) {
    if (columns % cut.block == 0)
      return product.queries.readNumbers(query, column, 1);
    return b.select(
        b.lt(column, columns),
        product.queries.readNumbers(query, b.min(column, columns - 1), 1), 0);
  };
  Values strands;
  for (Piece piece : cut.getPieces(b, lane, start, 0))
    for (int64_t strand : llvm::seq(cut.strands))
      strands.push_back(b.interleave(llvm::map_to_vector(
          llvm::seq(cut.piece / cut.strands), [&](int64_t i) {
            return readOne(b.add(piece.column, i * cut.strands + strand));
          })));
  return strands;
}

Value FragmentQueries::arrange(Value task, Value at, Value slice) const {
  Value lane = kernel::LaneOp::create(b);
  Value start = b.mul(b.rem(b.div(task, numTiles), numBlocks), cut.block);
  Value tile = b.add(b.mul(b.div(task, numTiles * numBlocks), numTiles),
                     b.rem(task, numTiles));
  auto getQuery = [&](Value inTile) {
    return b.min(b.add(b.mul(tile, kMmaQueries), inTile),
                 b.sub(product.queries.getCount(), 1));
  };
  auto write = [&](Value values, Value byte) {
    slice = b.write(b.reinterpret(values, b.getI8Type()), slice, {at, byte});
  };
  Values rest = readStrands(lane, getQuery(b.div(lane, kQuad)), start);

  Value zero = b.constant(b.getF32Type(), 0);
  Value ones = b.splat(b.constant(b.getBF16Type(), 1), kFragment);
  Value totals = b.splat(zero, kFragment);
  for (int64_t term : llvm::reverse(llvm::seq(numTerms))) {
    // Cutting digits off, unlike rounding, cannot overflow.
    Values leading = llvm::map_to_vector(rest, [&](Value strand) {
      return b.map(strand, [&](Value x) {
        return b.bitcast(b.bitAnd(b.bits(x), 0xffff0000), b.getF32Type());
      });
    });
    for (auto [strand, taken] : llvm::zip_equal(rest, leading))
      strand = b.map({strand, taken},
                     [&](ArrayRef<Value> v) { return b.sub(v[0], v[1]); });
    Values operands = FragmentCut::toFragments(b, leading);
    for (auto [load, values] : llvm::enumerate(b.regroup(operands, loadWidth)))
      write(values, locate(lane, term, static_cast<int64_t>(load)));
    // Rows of ones add up the queries, for just the lanes that will need them.
    Value sums = b.splat(zero, kFragment);
    for (Value operand : operands)
      sums = kernel::MmaOp::create(b, ones, ones, operand, sums);
    totals = b.addTiles(totals, sums);
  }

  Value pair = b.mul(b.rem(lane, kQuad), 2);
  Values known(kFragment, b.constant(b.getF32Type(), 1));
  for (int64_t i : llvm::seq(2)) {
    if (product.queries.getByteBlock() > 0)
      known[2 + i] = product.queries.readScale(getQuery(b.add(pair, i)), start);
    known[i] = b.mul(b.element(totals, i), known[2 + i]);
  }
  write(b.interleave(known), locateFacts(lane));
  return slice;
}

FragmentQueries::Block
FragmentQueries::read(Value lane,
                      function_ref<Value(Value, int64_t)> load) const {
  // Lanes whose query does not exist repeat another's loads, which is free.
  Value last = b.sub(b.min(product.queries.getCount(), kMmaQueries), 1);
  Value reader =
      b.add(b.mul(b.min(b.div(lane, kQuad), last), kQuad), b.rem(lane, kQuad));
  Block result;
  for (int64_t term : llvm::seq(numTerms)) {
    Values loaded = llvm::map_to_vector(llvm::seq(numLoads), [&](int64_t i) {
      return b.reinterpret(load(locate(reader, term, i), 2 * loadWidth),
                           b.getBF16Type());
    });
    result.terms.push_back(b.regroup(loaded, kFragment));
  }
  Value known =
      b.reinterpret(load(locateFacts(lane), 4 * kFragment), b.getF32Type());
  result.totals = b.shuffle(known, Value(), {0, 1, 0, 1});
  if (product.queries.getByteBlock() > 0)
    result.scales = b.shuffle(known, Value(), {2, 3, 2, 3});
  return result;
}

Value FragmentQueries::readTotals(
    Value lane, function_ref<Value(Value, int64_t)> load) const {
  return b.reinterpret(load(locateFacts(lane), 8), b.getF32Type());
}
