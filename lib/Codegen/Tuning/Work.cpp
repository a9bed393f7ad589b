//===- Work.cpp - Reduces an op to what its tiling depends on -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rowq;

static Work describeTable(TableOpInterface op, Work::Kind kind) {
  auto getCodeBytes = [](const TableRef &table) {
    const Layout &layout = table.format.getLayout();
    return llvm::divideCeil(layout.columns * layout.codes.getBits(), 8);
  };
  SmallVector<TableRef, 1> tables = op.describeTables();
  const Layout &layout =
      llvm::max_element(tables, [&](const TableRef &x, const TableRef &y) {
        return getCodeBytes(x) < getCodeBytes(y);
      })->format.getLayout();
  const Field &codes = layout.codes;
  Work work{kind, layout.columns, codes.getBits()};
  llvm::SmallDenseSet<RowFormatAttr> kinds;
  for (const TableRef &table : tables)
    kinds.insert(table.format);
  work.kinds = kinds.size();
  bool hasOneScale = !layout.scale.empty() &&
                     layout.scale[0].height == kWholeDim &&
                     layout.scale[0].group == kWholeDim;
  work.worksInHalves = hasOneScale || getBitWidth(codes.number) == 8;
  work.run = std::max<int64_t>(layout.getRun(), 0);
  ArrayRef<Digit> digits = codes.planes[0].digits;
  if (8 % work.bits == 0 && (digits.empty() || digits[0].stride < 8))
    work.strands = 8 / work.bits;
  work.sumsInWords = hasOneScale && codes.number == Number::E4M3;
  work.worksInBytes = codes.planes.size() > 1 || !codes.values.empty() ||
                      codes.number == Number::E2M1;
  work.isCrowded = codes.planes.size() > 1 && !layout.bias.empty();
  if (layout.block != kWholeDim && layout.scale.size() > 1 &&
      layout.scale[1].place == Place::Row)
    work.superBlock = layout.block;
  return work;
}

Work rowq::describeWork(Operation *op) {
  int64_t widest = 8;
  auto widen = [&](Type type) {
    if (cast<ShapedType>(type).getRank() > 0)
      widest = std::max<int64_t>(
          widest, getElementTypeOrSelf(type).getIntOrFloatBitWidth());
  };
  widen(op->getOperand(0).getType());
  widen(op->getResult(0).getType());

  return TypeSwitch<Operation *, Work>(op)
      .Case<EmbeddingBagOp, ScaledEmbeddingBagOp, BatchedEmbeddingBagOp>(
          [](auto bag) {
            Work work = describeTable(bag, Work::Kind::Pool);
            work.isGather = bag.getMode() == Pooling::None;
            return work;
          })
      .Case<ScaledMatmulOp, ScaledTopKOp>([&](auto product) {
        Work work = describeTable(product, Work::Kind::Score);
        auto topk = dyn_cast<ScaledTopKOp>(op);
        work.listLength = topk ? topk.getKAttr().getInt() : 0;
        if (!topk || topk.getMetric() == Metric::Dot)
          work.queryBits = product.getQueryBits();
        return work;
      })
      .Case([&](QuantizeRowwiseOp quantize) {
        const Layout &layout = quantize.getFormat().getLayout();
        Work work{Work::Kind::Reduce, layout.columns, widest};
        work.packsBytes =
            layout.codes.isInteger() || layout.codes.getBits() < 8;
        return work;
      })
      .Case([&](DequantizeRowwiseOp dequantize) {
        Work work{Work::Kind::Widen, 0, widest};
        work.run =
            std::max<int64_t>(dequantize.getFormat().getLayout().getRun(), 0);
        return work;
      })
      .Case<ChooseQParamsOp, DynamicQuantizeOp>([&](auto choose) {
        RankedTensorType type = choose.getInput().getType();
        ArrayRef<int64_t> block =
            choose.getBlockAttr() ? choose.getBlockAttr() : ArrayRef<int64_t>();
        int64_t columns = block.empty()               ? 0
                          : block.back() == kWholeDim ? type.getShape().back()
                                                      : block.back();
        return Work{Work::Kind::Reduce, std::max<int64_t>(columns, 0),
                    type.getElementTypeBitWidth()};
      })
      .Case<QuantizeOp, MulOp>([&](auto codes) {
        Work work{Work::Kind::Stream, 0, widest};
        work.packsBytes =
            isInteger(codes.getCode()) && getBitWidth(codes.getCode()) <= 8;
        work.testsPieces = isa<MulOp>(op) && codes.getCode() == CodeType::I32;
        return work;
      })
      .Case([&](DequantizeOp) { return Work{Work::Kind::Widen, 0, widest}; })
      .Default(Work{Work::Kind::Stream, 0, widest});
}
