//===- Rowwise.cpp - The rowwise ops --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Table/Recipes.h"
#include "Blocks.h"
#include "ElementReader.h"
#include "Lowerings.h"
#include "Packing.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

static size_t getParamIndex(const Layout &layout, const Field &field) {
  return &field == layout.scale.begin() ? 0 : 1;
}

namespace {
/// Finds the extremes of each row or block, and from them its parameters and
/// its codes, one to an element.
class RowQuantizer {
public:
  RowQuantizer(GenericBuilder &b, QuantizeRowwiseOp op);

  /// Fills the codes, and then a tensor for each parameter.
  Values fill(ValueRange outputs);
  /// Such tensors, for when they are not the op's results.
  Values createTemporaries();

private:
  /// What the extremes of a row or a block come to.
  struct Choice {
    Values params;
    Value isRepresentable;
    std::function<Value(Value)> encode;
  };

  Choice choose(ValueRange indices);
  /// Null if every row has data.
  Value hasData(ValueRange row);
  /// `x`, or zero if the row of `point` has no data.
  Value mask(ValueRange point, Value x);
  void findPeaks();

  GenericBuilder &b;
  QuantizeRowwiseOp op;
  RowFormatAttr format;
  Blocks blocks;
  Extremes extremes;
  /// For `BlockRecipe::Peak`, something with the sign of each peak.
  Value signs;
};
} // namespace

RowQuantizer::RowQuantizer(GenericBuilder &b, QuantizeRowwiseOp op)
    : b(b), op(op), format(op.getFormat()),
      blocks(Blocks::alongRows(b, op.getInput(),
                               format.getPlain() ? kWholeDim
                                                 : format.getLayout().block)) {
  if (format.getBlockRecipe() == BlockRecipe::Peak)
    findPeaks();
  else
    extremes = blocks.findExtremes(
        /*magnitude=*/!format.hasBias(),
        [&](ValueRange point, Value x) { return mask(point, x); });
}

void RowQuantizer::findPeaks() {
  Value start = b.constant(b.getF32Type(), -1);
  Values found =
      blocks.reduce({start, start},
                    [&](ValueRange point, Value x, ValueRange state) -> Values {
                      x = mask(point, x);
                      Value size = math::AbsFOp::create(b, x);
                      return {arith::MaximumFOp::create(b, size, state[0]),
                              b.select(b.gt(size, state[0]), x, state[1])};
                    });
  extremes.greatest = found[0];
  signs = found[1];
}

Value RowQuantizer::hasData(ValueRange row) {
  if (!op.getValidRows())
    return {};
  return b.lt(row.back(),
              b.toIndex(b.load(op.getValidRows(), row.drop_back())));
}

Value RowQuantizer::mask(ValueRange point, Value x) {
  Value isKept = hasData(point.drop_back());
  return isKept ? b.select(isKept, x, 0) : x;
}

RowQuantizer::Choice RowQuantizer::choose(ValueRange indices) {
  Extremes found = loadExtremes(b, extremes, indices);
  if (!format.getPlain()) {
    Value peak;
    if (signs)
      peak =
          math::CopySignOp::create(b, found.greatest, b.load(signs, indices));
    BlockEncoder encoder(b, format, found, peak);
    // The encoder gives stored bits, which for a centered code are too large.
    const Field &codes = format.getLayout().codes;
    int excess =
        codes.number == Number::Centered ? 1 << (codes.getBits() - 1) : 0;
    return {encoder.params, encoder.isRepresentable,
            [this, encoder, excess](Value x) {
              return b.sub(b.convert(encoder.encode(x), b.getI8Type()), excess);
            }};
  }

  Value minMax = op.getMinMax();
  auto readLimit = [&](int which) {
    return b.load(minMax, join(indices, b.index(which)));
  };
  RowRecipe recipe =
      minMax ? RowRecipe::getForRange(b, format, found,
                                      {readLimit(0), readLimit(1)},
                                      hasData(indices), op.getScaleUb())
             : RowRecipe::get(b, format, found, op.getScaleUb());
  return {markUnrepresentable(b, recipe.params, recipe.isRepresentable),
          recipe.isRepresentable, [this, recipe, minMax](Value x) {
            return recipe.encode(b, format, x, /*saturates=*/minMax != nullptr);
          }};
}

Values RowQuantizer::createTemporaries() {
  const Layout &layout = format.getLayout();
  Values tensors = {b.createEmpty(b.sizes(op.getInput()),
                                  layout.codes.getStorageType(b.getContext()))};
  for (const Field *field : layout.getParams())
    tensors.push_back(b.createEmpty(b.sizes(extremes.greatest),
                                    field->getStorageType(b.getContext())));
  return tensors;
}

Values RowQuantizer::fill(ValueRange outputs) {
  if (op.getCheck())
    b.check(extremes.greatest, Fault::UnrepresentableRow,
            [&](ValueRange indices, Value) {
              return Values{b.bitNot(choose(indices).isRepresentable)};
            });
  Values results = {b.fill(outputs.front(), [&](ValueRange point) {
    Value x = mask(point, b.toF32(b.load(op.getInput(), point)));
    return choose(blocks.locate(point)).encode(x);
  })};
  results.append(b.fillAll(outputs.drop_front(), [&](ValueRange indices) {
    return choose(indices).params;
  }));
  return results;
}

Values portable::lower(GenericBuilder &b, QuantizeRowwiseOp op,
                       ValueRange outputs) {
  RowQuantizer quantizer(b, op);
  if (!op.isPacked())
    return quantizer.fill(outputs);
  Values parts = quantizer.fill(quantizer.createTemporaries());
  const Layout &layout = op.getFormat().getLayout();
  return {packRows(
      b, layout, outputs[0],
      [&](const Field &field, ValueRange row, Value entry) {
        Value part =
            parts[&field == &layout.codes ? 0
                                          : 1 + getParamIndex(layout, field)];
        Values indices = join(row, entry);
        indices.truncate(getShape(part).size());
        return b.load(part, indices);
      })};
}

Values portable::lower(GenericBuilder &b, DequantizeRowwiseOp op,
                       ValueRange outputs) {
  ElementReader table(b, op.describeTables().front());
  return {b.fill(outputs[0], [&](ValueRange point) {
    return b.convert(table.decode(point.drop_back(), point.back()),
                     op.getType().getElementType());
  })};
}

/// The scale and the bias of a plain row, as they are stored.
static Values readParams(GenericBuilder &b, const ElementReader &table,
                         ValueRange row) {
  return llvm::map_to_vector(table.getLayout().getParams(),
                             [&](const Field *field) {
                               return table.readEntry(*field, row, b.index(0));
                             });
}

static Value readCode(const ElementReader &table, ValueRange row,
                      Value column) {
  return table.readEntry(table.getLayout().codes, row, column);
}

Values portable::lower(GenericBuilder &b, PackRowsOp op, ValueRange outputs) {
  ElementReader table(b, op.describeTables().front());
  const Layout &layout = op.getFormat().getLayout();
  return {packRows(b, layout, outputs[0],
                   [&](const Field &field, ValueRange row, Value entry) {
                     if (&field != &layout.codes)
                       return b.load(
                           op.getParams()[getParamIndex(layout, field)], row);
                     return saturateCodes(b, readCode(table, row, entry),
                                          op.getFormat().getCode());
                   })};
}

Values portable::lower(GenericBuilder &b, UnpackRowsOp op, ValueRange outputs) {
  ElementReader table(b, op.describeTables().front());
  Values results = {b.fill(outputs.front(), [&](ValueRange point) {
    return readCode(table, point.drop_back(), point.back());
  })};
  if (outputs.size() > 1)
    results.append(b.fillAll(outputs.drop_front(), [&](ValueRange row) {
      return readParams(b, table, row);
    }));
  return results;
}

Values portable::lower(GenericBuilder &b, RepackRowsOp op, ValueRange outputs) {
  ElementReader table(b, op.describeTables().front());
  Type type = op.getOutFormat().getParamType();
  bool converts = type != op.getFormat().getParamType();
  Values params, rows = b.sizes(op.getRows());
  rows.pop_back();
  if (type)
    params = b.fillAll(
        Values(op.getFormat().getNumParams(), b.createEmpty(rows, type)),
        [&](ValueRange row) {
          Values stored = readParams(b, table, row);
          if (converts)
            convertParams(b, stored, type);
          return stored;
        });
  if (converts && op.getCheck())
    b.check(params[0], Fault::UnrepresentableRow,
            [&](ValueRange, Value scale) { return Values{b.isNaN(scale)}; });

  const Layout &layout = op.getOutFormat().getLayout();
  return {packRows(b, layout, outputs[0],
                   [&](const Field &field, ValueRange row, Value entry) {
                     return &field == &layout.codes
                                ? readCode(table, row, entry)
                                : b.load(params[getParamIndex(layout, field)],
                                         row);
                   })};
}
