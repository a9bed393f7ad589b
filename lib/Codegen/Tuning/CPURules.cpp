//===- CPURules.cpp - Tilings for a CPU -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A CPU's sizes follow from its registers. A step holds as many sums as fit in
// them, and rows are prefetched far enough ahead to hide a miss.

#include "Rules.h"
#include "rowq/Support/Math.h"

#include <algorithm>

using namespace mlir;
using namespace mlir::rowq;

/// Cuts the rows of a bag. Each step is another pass over the bag.
static void cutForCPUBag(Tiling &tiling, const Work &work,
                         const Machine &machine) {
  if (work.superBlock > 0 && !work.isGather) {
    // Unpacking a block's scales in every pass costs more than accumulators
    // that live in memory.
    tiling.vector = std::min<int64_t>(work.run, 32);
    tiling.unroll = std::min<int64_t>(work.superBlock / tiling.vector, 16);
    return;
  }
  // A piece gives each strand one register, or two if a load would be too
  // short. Work on bytes fills at least one of 128 bits.
  int64_t floats = machine.vectorBits / 32;
  int64_t least = work.worksInBytes ? 16 : 8;
  int64_t perLane = work.sumsInWords ? 4 : work.worksInHalves ? 2 : 1;
  tiling.vector = std::max<int64_t>(floats * perLane, least) * work.strands;
  int64_t accumulators = work.worksInHalves || work.run > 0
                             ? floorToPowerOf2(machine.accumulators)
                             : machine.accumulators;
  if (work.run > 0) {
    // Groups leave registers for their parameters, and steps start where they
    // do.
    tiling.vector = std::min(tiling.vector, work.run);
    int64_t registers = std::max(tiling.vector / floats, work.strands);
    tiling.unroll = std::max<int64_t>(1, accumulators / registers);
    return;
  }
  // There are as few steps as fit in the registers, all about as wide.
  int64_t most = std::max<int64_t>(1, floats * accumulators / tiling.vector);
  int64_t pieces =
      llvm::divideCeilSigned(std::max<int64_t>(work.columns, 1), tiling.vector);
  int64_t steps = llvm::divideCeilSigned(pieces, most);
  tiling.unroll = llvm::divideCeilSigned(pieces, steps);
}

static void selectForCPUBag(Tiling &tiling, const Work &work,
                            const Machine &machine) {
  cutForCPUBag(tiling, work, machine);
  // Rows that miss the cache make a task last several times as long as its
  // bytes suggest, so each task is worth a thread.
  tiling.perThread = 1;
  tiling.pairs = tiling.narrowSums = true;
  // Code for each of many kinds would take too long to compile.
  tiling.oneHot = work.kinds <= 8;
  // Next to decoding groups, a loop over rows costs little. On NEON, LLVM
  // would decode the rows side by side, and spill them.
  if (work.kinds <= 2 && work.run == 0 && machine.vectorBits >= 256)
    tiling.straightRows = 3;
  // AVX2 shifts each lane on its own, and one word has codes for all eight.
  tiling.singleInOrder =
      work.run == 0 && work.strands > 1 && machine.vectorBits == 256;
  tiling.widthClasses = work.kinds > 12;
  tiling.prefetch = machine.nearRows;
  tiling.farPrefetch = machine.farRows;
  tiling.cached = machine.cachedBytes;
  // The steps of a row this short share most of their lines.
  tiling.shortRow = 2 * machine.lineBytes;
  tiling.resultPrefetch = 4;
  tiling.resultBytes = 16 * machine.lineBytes;
}

static void selectForCPUProduct(Tiling &tiling, const Work &work,
                                const Machine &machine) {
  int64_t floats = machine.vectorBits / 32;
  tiling.vector =
      std::max<int64_t>(floats, work.worksInBytes ? 16 : 8) * work.strands;
  if (work.run > 0)
    tiling.vector = std::min(tiling.vector, work.run);
  // A step is a line of codes, or a block whose scales unpack together.
  int64_t step = std::max(floorToPowerOf2(8 * machine.lineBytes / work.bits),
                          work.superBlock);
  step = std::min(step, floorToPowerOf2(work.columns));
  tiling.unroll = std::clamp<int64_t>(step / tiling.vector, 1, 32);
  tiling.prefetch = 256;
  // Several shorter rows are few enough lines to be read side by side.
  if (work.columns * work.bits >= 2 * 8 * machine.lineBytes)
    tiling.farPrefetch = 32;
  tiling.parts = 64;

  ProductTiling &product = tiling.product;
  product.sums = floats;
  product.integers =
      work.queryBits > 0 && work.queryBits <= machine.dotQueryBits;
  product.byteBits = machine.byteDotBits;
  // Half of the registers accumulate in dots, and three quarters in panels. The
  // scales of a block take several for each row.
  product.singleRows = work.superBlock == 0 ? machine.registers / 4
                       : product.integers   ? 4
                                            : 2;
  product.queries = 4;
  product.rows = machine.registers / 2 / product.queries;
  product.panelRows = machine.registers * 3 / 8;
  product.panelVectors = 2;
  product.panelFrom = floats * 3 / 2;
  if (product.integers) {
    // These keep up with memory, while floats need more rows to hide latency.
    product.singleRows = std::min(product.singleRows, machine.streams);
    // Each exact sum has a float one beside it, which with few registers waits
    // in memory. Dots apply scales far more often than panels, which so pay as
    // soon as they are half full.
    product.panelRows = 12;
    product.panelVectors = 1;
    product.panelFrom = floats / 2 + 1;
    product.foldFrom =
        floats / 4 > product.queries / 2 ? product.queries + 1 : 0;
  }
}

void rowq::selectForCPU(Tiling &tiling, const Work &work,
                        const Machine &machine) {
  tiling.overlap = tiling.packs = true;
  // About 10 microseconds of work, which is what waking a thread is worth.
  tiling.grain = 256 * 1024;
  if (work.kind == Work::Kind::Pool)
    return selectForCPUBag(tiling, work, machine);
  if (work.kind == Work::Kind::Score)
    return selectForCPUProduct(tiling, work, machine);

  // Packing works on bytes, of which a register holds four times as many.
  int64_t floats = machine.vectorBits / 32;
  tiling.vector = work.packsBytes    ? 4 * floats
                  : work.testsPieces ? 2 * floats
                                     : std::min<int64_t>(2 * floats, 16);
  // A step of a reduction is long, so that most rows need no loop.
  int64_t step = work.kind != Work::Kind::Reduce
                     ? std::min<int64_t>(8 * floats, 64)
                 : work.packsBytes && floats == 8 ? 128
                                                  : 8 * floats;
  tiling.unroll = step / tiling.vector;
  tiling.prefetch = 32;
  tiling.pipelineRows = 64;
  tiling.smallFirst = true;
  // Half of a first-level cache.
  tiling.reread = 16 * 1024;
}
