//===- SelectTiling.cpp - How each op is cut up ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each op is reduced to a `Work` and each target to a `Machine`. The rules in
// CPURules.cpp and GPURules.cpp make a tiling of the two:
//
//   rowq.scaled_embedding_bag <sum> %rows format <int4, columns = 128> ...
//     -> ... {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16, ...>}

#include "Rules.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Kernel/KernelOps.h"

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

/// What no target changes.
static Tiling selectCommon(const Work &work) {
  Tiling tiling;
  tiling.perThread = 2;
  // However short a row is, reaching it costs about a line.
  tiling.rowCost = 64;
  tiling.bagCost = 2;
  // Every feature of a batch gets all its parts, and most stay empty.
  tiling.parts = work.kind == Work::Kind::Pool ? 256 : 4096;
  tiling.leastSteps = 8;
  return tiling;
}

/// Panels need a stack, which GPUs lack or make slow.
static Attribute withoutPanels(kernel::ProductAttr p) {
  return kernel::ProductAttr::get(
      p.getContext(), p.getSums(), p.getIntegers(), p.getByteBits(),
      p.getSingleRows(), p.getRows(), p.getQueries(), /*panel_from=*/0,
      p.getPanelRows(), p.getPanelVectors(), p.getPanelColumns(),
      p.getTaskQueries(), p.getFanIn(), /*fold_from=*/0, p.getSortedUpTo(),
      p.getScanUpTo(), p.getScanLanes(), p.getRowsPerEntry());
}

static Attribute withoutFragments(ArrayAttr list) {
  return ArrayAttr::get(list.getContext(), {});
}

static kernel::TilingAttr toAttribute(MLIRContext *context, const Tiling &t,
                                      const Work &work,
                                      const Machine &machine) {
  kernel::ProductAttr product;
  if (const ProductTiling &p = t.product; work.kind == Work::Kind::Score)
    product = kernel::ProductAttr::get(
        context, p.sums, p.integers, p.byteBits, p.singleRows, p.rows,
        p.queries, p.panelFrom, p.panelRows, p.panelVectors, p.panelColumns,
        p.taskQueries, p.fanIn, p.foldFrom, p.sortedUpTo, p.scanUpTo,
        p.scanLanes, p.rowsPerEntry);
  SmallVector<Attribute> list;
  for (const FragmentTiling &f : t.fragments)
    list.push_back(kernel::FragmentsAttr::get(context, f.queries, f.mostRows,
                                              f.rows, f.warps, f.splits,
                                              f.window, f.registers));
  ArrayAttr fragments =
      list.empty() ? ArrayAttr() : ArrayAttr::get(context, list);
  kernel::TeamAttr team;
  if (const auto &own = t.team)
    team = kernel::TeamAttr::get(context, own->lanes, own->wideLanes,
                                 own->shortBags, own->busy, own->registers);
  return kernel::TilingAttr::get(
      context, t.vector, t.lanes, t.unroll, t.overlap, t.rows, t.pairs,
      t.narrowSums, machine.lineBytes, t.prefetch, t.farPrefetch, t.cached,
      t.shortRow, t.resultPrefetch, t.resultBytes, t.grain, t.rowCost,
      t.bagCost, t.parts, t.leastSteps, t.perThread, t.pipelineRows, t.oneHot,
      t.straightRows, t.singleInOrder, t.packs, t.smallFirst, t.reread,
      t.widthClasses, product, fragments, team);
}

namespace {
struct SelectTiling : rowq::impl::SelectTilingPassBase<SelectTiling> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> parsed = parseTarget(getOperation(), target);
    if (failed(parsed))
      return signalPassFailure();
    Machine machine = Machine::get(*parsed);
    machine.hasTensorCores &= tensorCores;
    bool isCPU = parsed->kind == Target::Kind::CPU;
    StringRef name = kernel::KernelDialect::TilingAttrHelper::getNameStr();
    getOperation()->walk([&](ShapeRelationOpInterface op) {
      if (auto given = op->getAttrOfType<kernel::TilingAttr>(name)) {
        Attribute allowed = isCPU ? given : given.replace(withoutPanels);
        op->setAttr(name, machine.hasTensorCores
                              ? allowed
                              : allowed.replace(withoutFragments));
        return;
      }
      Work work = describeWork(op);
      Tiling t = selectCommon(work);
      (isCPU ? selectForCPU : selectForGPU)(t, work, machine);
      op->setAttr(name, toAttribute(&getContext(), t, work, machine));
    });
  }
};
} // namespace
