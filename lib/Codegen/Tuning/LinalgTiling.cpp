//===- LinalgTiling.cpp - How other dialects' ops are cut up --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LinalgTiling.h"

#include "rowq/Codegen/Machine.h"
#include "rowq/Support/Target.h"

using namespace mlir::rowq;

LinalgTiling LinalgTiling::get(const Target &target) {
  Machine machine = Machine::get(target);
  LinalgTiling tiling = {};
  tiling.leastPoints = 16;
  tiling.mostOps = 160;
  // A layer norm reads its input for the mean, the variance and the result.
  tiling.mostRepeats = 3;

  tiling.vector = machine.vectorBits / 32;
  tiling.step = 4 * tiling.vector;
  tiling.waitingRows = 16;
  tiling.waitingBytes = 8192;

  // About 10 microseconds of work, as for RowQ's own ops.
  tiling.grain = 256 * 1024;
  tiling.perThread = 2;
  tiling.elementCost = 4;
  tiling.callCost = 128;
  tiling.productsPerByte = tiling.vector / 8 + 1;

  tiling.hasFMA = target.hasFeature("fma") || target.hasFeature("neon");
  tiling.panelFrom = 4;
  tiling.leastColumns = 4;
  // Twelve or sixteen sums hide the latency of an fma. On Zen 4, twenty-four
  // are slower, and batches tend to be multiples of four.
  tiling.panelRows = machine.registers > 16 ? 4 : 6;
  tiling.panelVectors = machine.registers / 8;
  tiling.panelElements = tiling.sumElements = 8192;
  return tiling;
}
