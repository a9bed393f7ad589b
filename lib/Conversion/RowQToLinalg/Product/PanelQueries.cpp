//===- PanelQueries.cpp - Queries laid out across vectors -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PanelQueries.h"

using namespace mlir;
using namespace mlir::rowq;

/// Puts `slot` at `place` in row `at` of each part.
Values PanelQueries::arrangeCodes(Value slot, Value at, Value place,
                                  ValueRange before) const {
  int64_t block = codes->getBlock(), perWord = codes->getPerWord();
  Value query = b.div(slot, fold), skipped = b.mul(b.rem(slot, fold), perWord);
  Type i32 = b.getI32Type();
  auto arrangeBlock = [&](Value column, ValueRange state) {
    Values parts = state, words;
    Value first = b.add(b.mul(column, tileWidth / fold), b.mul(place, perWord));
    for (int64_t offset = 0; offset < block / fold; offset += perWord) {
      words.push_back(product.queries.readCodes(
          query, b.add(b.add(column, skipped), offset * fold), perWord,
          codes->getType()));
      parts[Words] = b.write(words.back(), parts[Words],
                             {at, b.add(first, offset * tileWidth)});
    }
    Value count = b.reduce(b.map(b.regroup(words, block / fold).front(),
                                 [&](Value x) { return b.convert(x, i32); }),
                           b.constant(i32, 0),
                           [&](Value x, Value y) { return b.add(x, y); });
    Value scale = product.queries.readScale(query, column);
    Value sum = b.mul(b.toF32(count), scale);
    Value ofBlock = b.add(b.mul(b.div(column, block), tileWidth), place);
    for (auto [part, value] :
         {std::pair(Starts, b.mul(count, -codes->getCentre())),
          {Scales, scale},
          {Sums, sum}})
      parts[part] = b.write(value, parts[part], {at, ofBlock});
    parts[Totals] = b.add(parts[Totals], sum);
    return parts;
  };
  Values parts = before;
  parts[Totals] = b.constant(b.getF32Type(), 0);
  parts = b.loop(0, product.table.getColumns(), block, parts, arrangeBlock);
  parts[Totals] = b.write(parts[Totals], before[Totals], {at, place});
  return parts;
}

PanelQueries::PanelQueries(const Product &product, const IntegerCodes *codes,
                           int64_t fold)
    : vector(product.tiling.getSums()),
      tileWidth(vector * product.tiling.getPanelVectors()), product(product),
      b(product.b), codes(codes), fold(fold) {
  int64_t columns = product.table.getColumns();
  Type f32 = b.getF32Type();
  Value numSlots = b.mul(product.queries.getCount(), fold);
  auto create = [&](int64_t perSlot, Type type) {
    return b.createMatrix(b.ceilDiv(numSlots, tileWidth), perSlot * tileWidth,
                          type);
  };
  Values outputs = {create(columns / fold, codes ? codes->getType() : f32)};
  if (codes) {
    int64_t blocks = columns / codes->getBlock();
    outputs.append({create(blocks, b.getI32Type()), create(blocks, f32),
                    create(blocks, f32), create(1, f32)});
  }
  auto arrangeTile = [&](Value tile, Value at, ValueRange slices) {
    // The last tile is filled up with the last slot.
    auto getSlot = [&](Value place) {
      return b.min(b.add(b.mul(tile, tileWidth), place), b.sub(numSlots, 1));
    };
    if (codes)
      return b.loop(0, tileWidth, 1, slices,
                    [&](Value place, ValueRange parts) {
                      return arrangeCodes(getSlot(place), at, place, parts);
                    });
    return b.loop(0, columns, 1, slices, [&](Value column, ValueRange outer) {
      return b.loop(0, tileWidth, 1, outer, [&](Value place, ValueRange parts) {
        return Values{b.write(
            product.queries.readValues(getSlot(place), column, 1), parts[Words],
            {at, b.add(b.mul(column, tileWidth), place)})};
      });
    });
  };
  arranged =
      b.forEachRow(outputs, 4 * columns * tileWidth, /*lanes=*/1, arrangeTile);
}

Values PanelQueries::read(Part part, Value tile, Value at) const {
  int64_t perSlot = part == Words && codes ? codes->getPerWord() : 1;
  Value first = b.mul(at, tileWidth * perSlot);
  return llvm::map_to_vector(llvm::seq(tileWidth / vector), [&](int64_t i) {
    return b.read(arranged[part], {tile, b.add(first, i * vector * perSlot)},
                  vector * perSlot);
  });
}

Value PanelQueries::readTotal(Value query) const {
  Value slot = b.mul(query, fold);
  return b.sumEach(b.read(arranged[Totals],
                          {b.div(slot, tileWidth), b.rem(slot, tileWidth)},
                          fold));
}
