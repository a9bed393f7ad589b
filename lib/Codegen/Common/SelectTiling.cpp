//===- SelectTiling.cpp - How each op is cut up ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/IR/TypeUtilities.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Kernel/KernelOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_SELECTTILINGPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

FailureOr<Target> rowq::parseTarget(Operation *op, StringRef text) {
  llvm::Expected<Target> target = Target::parse(text);
  if (!target)
    return emitError(op->getLoc(), llvm::toString(target.takeError()));
  return *target;
}

namespace {
/// What the rules need to know of an op.
struct Work {
  enum class Kind : uint8_t { Stream, Widen, Reduce, Pool };
  Kind kind = Kind::Stream;
  /// The width of a row, or of the widest; 0 if that is not known.
  int64_t columns = 0;
  /// The bits in a code that is pooled, or else in the widest element moved.
  int64_t bits = 32;
  /// Whether every bag is one row.
  bool isGather = false;
  /// Whether codes are decoded or summed as 16-bit integers.
  bool worksInHalves = false;
  /// Whether several codes are packed into each byte that is written.
  bool packsBytes = false;
};

/// The parameters of `TilingAttr`.
struct Tiling {
  int64_t vector = 8, lanes = 1, unroll = 1, rows = 1;
  int64_t prefetch = 0, farPrefetch = 0, grain = 0;
  bool overlap = false, pairs = false;
};
} // namespace

static Work describe(Operation *op) {
  int64_t widest = 8;
  auto widen = [&](Type type) {
    if (cast<ShapedType>(type).getRank() > 0)
      widest = std::max<int64_t>(
          widest, getElementTypeOrSelf(type).getIntOrFloatBitWidth());
  };
  widen(op->getOperand(0).getType());
  widen(op->getResult(0).getType());

  auto pool = [](int64_t columns, CodeType code, Pooling mode) {
    return Work{Work::Kind::Pool, columns, getBitWidth(code),
                mode == Pooling::None, isFp8(code)};
  };
  return TypeSwitch<Operation *, Work>(op)
      .Case([&](EmbeddingBagOp bag) {
        RankedTensorType type = bag.getTable().getType();
        return pool(type.getDimSize(1), *getCodeType(type.getElementType()),
                    bag.getMode());
      })
      .Case([&](ScaledEmbeddingBagOp bag) {
        Work work = pool(bag.getColumns(), bag.getTableCode(), bag.getMode());
        work.worksInHalves |=
            bag.getScale() && bag.getScale().getType().getRank() == 0;
        return work;
      })
      .Case([&](BatchedEmbeddingBagOp bag) {
        RowFormatAttr format =
            *llvm::max_element(bag.getFormats().getAsRange<RowFormatAttr>(),
                               [](RowFormatAttr x, RowFormatAttr y) {
                                 return x.getCodeBytes() < y.getCodeBytes();
                               });
        return pool(format.getColumns(), format.getCode(), bag.getMode());
      })
      .Case([&](QuantizeRowwiseOp quantize) {
        RowFormatAttr format = quantize.getFormat();
        Work work{Work::Kind::Reduce, format.getColumns(), widest};
        work.packsBytes = quantize.isPacked() && format.getCodesPerByte() > 1;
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
      .Case<DequantizeOp, DequantizeRowwiseOp>(
          [&](auto) { return Work{Work::Kind::Widen, 0, widest}; })
      .Default(Work{Work::Kind::Stream, 0, widest});
}

static Tiling selectForCPU(const Work &work, const Target &target) {
  bool hasAVX512 = target.hasFeature("avx512bw");
  int64_t floats = hasAVX512 ? 16 : target.hasFeature("avx2") ? 8 : 4;
  // NEON has 32 too, but LLVM decodes all pieces side by side there.
  int64_t registers = hasAVX512 ? 32 : 16;

  Tiling tiling;
  tiling.overlap = true;
  // About 10 microseconds of work, which is what waking a thread is worth.
  tiling.grain = 256 * 1024;
  if (work.kind != Work::Kind::Pool) {
    // Packing works on bytes, of which a register holds four times as many.
    tiling.vector =
        work.packsBytes ? 4 * floats : std::min<int64_t>(2 * floats, 16);
    // A step of a reduction is eight registers, so that most rows need no loop.
    int64_t step =
        work.kind == Work::Kind::Reduce ? 8 * floats : 4 * tiling.vector;
    tiling.unroll = step / tiling.vector;
    tiling.prefetch = 32;
    return tiling;
  }

  // A piece gives each plane one register, or two if a load would be too short.
  int64_t planes = std::max<int64_t>(1, 8 / work.bits);
  tiling.vector =
      std::max<int64_t>(floats * (work.worksInHalves ? 2 : 1), 8) * planes;
  // Each step is another pass over the bag, so there are as few as fit in the
  // registers, all about as wide.
  int64_t accumulators = hasAVX512 && !work.worksInHalves ? 24 : registers / 2;
  int64_t most = std::max<int64_t>(1, floats * accumulators / tiling.vector);
  int64_t pieces =
      llvm::divideCeilSigned(std::max<int64_t>(work.columns, 1), tiling.vector);
  int64_t steps = llvm::divideCeilSigned(pieces, most);
  tiling.unroll = llvm::divideCeilSigned(pieces, steps);
  tiling.pairs = true;
  tiling.prefetch = 32;
  if (target.hasFeature("avx2") && !target.hasFeature("sse4a")) {
    // Intel's cores follow far more misses in the second level than the first.
    tiling.prefetch = 8;
    tiling.farPrefetch = 48;
  }
  return tiling;
}

static int64_t floorToPowerOf2(int64_t x) {
  return llvm::bit_floor<uint64_t>(std::max<int64_t>(x, 1));
}

static Tiling selectForGPUBag(const Work &work) {
  // A lane's share of a row is at most 16 bytes and 16 accumulators. That
  // leaves registers for eight rows in flight.
  int64_t share = std::min<int64_t>(16, 128 / work.bits);
  Tiling tiling;
  // Every lane repeats the work on indices and parameters, so few should share
  // a row; but fewer than eight would not coalesce.
  tiling.lanes = std::clamp<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeil(work.columns, share)), 8, 32);
  // Codes come a word at a time, which also keeps neighbours' stores adjacent.
  tiling.vector = work.bits > 8 ? share : std::min<int64_t>(8, 32 / work.bits);
  tiling.vector = std::clamp<int64_t>(
      floorToPowerOf2(work.columns / tiling.lanes), 4, tiling.vector);
  tiling.unroll = share / tiling.vector;
  tiling.rows = work.isGather ? 1 : 8;
  return tiling;
}

static Tiling selectForGPU(const Work &work) {
  if (work.kind == Work::Kind::Pool)
    return selectForGPUBag(work);

  Tiling tiling;
  tiling.lanes = 32;
  // The widest element moves 16 bytes a lane, several times over.
  tiling.vector = 128 / work.bits;
  tiling.unroll = 4;
  if (work.kind == Work::Kind::Widen) {
    // Writes are fastest when the workgroups in flight cover one dense range.
    tiling.lanes = 128;
    tiling.unroll = 2;
  } else if (work.kind == Work::Kind::Reduce && work.columns > 0) {
    // Two loads a lane, or as many as hold the row in registers so that it is
    // read once. More lanes would only repeat the row's scalar work.
    tiling.lanes = std::min<int64_t>(
        256, floorToPowerOf2(work.columns / (2 * tiling.vector)));
    tiling.unroll = 8;
  }
  return tiling;
}

namespace {
struct SelectTiling : rowq::impl::SelectTilingPassBase<SelectTiling> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> parsed = parseTarget(getOperation(), target);
    if (failed(parsed))
      return signalPassFailure();
    StringRef name = kernel::KernelDialect::TilingAttrHelper::getNameStr();
    getOperation()->walk([&](ShapeRelationOpInterface op) {
      if (op->hasAttrOfType<kernel::TilingAttr>(name))
        return;
      Work work = describe(op);
      Tiling t = parsed->kind == Target::Kind::CPU ? selectForCPU(work, *parsed)
                                                   : selectForGPU(work);
      op->setAttr(name, kernel::TilingAttr::get(&getContext(), t.vector,
                                                t.lanes, t.unroll, t.rows,
                                                t.prefetch, t.farPrefetch,
                                                t.grain, t.overlap, t.pairs));
    });
  }
};
} // namespace
