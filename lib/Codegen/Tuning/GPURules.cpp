//===- GPURules.cpp - Tilings for a GPU -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A GPU hides a miss by having many loads in flight. Its sizes so balance the
// loads of each lane against the registers they take, which limit how many
// lanes run at once.

#include "Rules.h"
#include "rowq/Support/Math.h"

#include <algorithm>

using namespace mlir;
using namespace mlir::rowq;

/// Whether the device has few registers to a lane, or is a CPU, whose driver
/// takes minutes to compile a long kernel.
static bool isModest(const Machine &machine) {
  return machine.leastSubgroupSize < machine.subgroupSize;
}

static void selectForGPUBag(Tiling &tiling, const Work &work,
                            const Machine &machine) {
  // A lane's share of a row is at most two loads, and fills its accumulators.
  int64_t share = std::min(machine.accumulators,
                           floorToPowerOf2(2 * machine.vectorBits / work.bits));
  // Every lane repeats the work on indices and parameters, so few should share
  // a row; but fewer than eight would not coalesce.
  tiling.lanes = 8;
  // Codes come a word at a time, which also keeps neighbours' stores adjacent.
  int64_t widest = work.bits > 8
                       ? machine.vectorBits / work.bits
                       : std::min<int64_t>(8, floorToPowerOf2(32 / work.bits));
  tiling.vector = std::max<int64_t>(
      4, std::min(floorToPowerOf2(work.columns / tiling.lanes), widest));
  tiling.unroll = std::max<int64_t>(share / tiling.vector, 1);
  // The last index of the next part.
  tiling.prefetch = machine.prefetches ? 2 * machine.rowsInFlight - 1 : 0;

  TeamTiling team;
  tiling.rows = work.isGather ? 1 : machine.rowsInFlight;
  team.lanes = machine.workgroupSize;
  team.shortBags = 2;
  team.busy = machine.busyWorkgroups;
  // A narrow row leaves a lane little to have in flight, so more lanes must
  // run.
  int64_t own =
      std::min(share, llvm::divideCeilSigned(work.columns, tiling.lanes));
  team.registers = own <= 4 ? 80 : own <= 8 ? 96 : 128;
  // Each kind has a long kernel, and would have another for wide teams.
  tiling.widthClasses = work.kinds > 2;
  if (machine.largestWorkgroup > team.lanes && !tiling.widthClasses)
    team.wideLanes = machine.largestWorkgroup / 2;

  if (work.superBlock > 0 && !work.isGather) {
    // Each row in flight also holds its packed scales.
    tiling.vector = share;
    tiling.unroll = 1;
    tiling.rows /= 2;
    team.shortBags = 1;
  } else if (work.run > 0 && work.isGather) {
    // A lane's step is contiguous, so only a short one has coalesced stores.
    tiling.vector = 4;
    tiling.unroll = 1;
  } else if (work.isCrowded && !work.isGather) {
    // Any more would not stay in registers.
    tiling.rows /= 2;
  }
  if (work.run > 0)
    team.registers = 128;
  if (isModest(machine)) {
    tiling.rows = std::min<int64_t>(tiling.rows, 4);
    team.shortBags = 1;
  }
  tiling.team = team;
}

static SmallVector<FragmentTiling> selectFragments() {
  // Up to eight queries are bound by memory, so each warp streams rows of its
  // own.
  FragmentTiling few;
  // A small table has too few rows for that to fill the device.
  FragmentTiling small = few;
  small.mostRows = 16384;
  small.splits = 8;
  small.window = 1024;
  // With more, each load of a query and each code is used several times.
  FragmentTiling many;
  many.queries = 64;
  many.rows = 32;
  many.warps = 4;
  many.window = 64;
  many.registers = 168;
  return {small, few, many};
}

static void selectForGPUProduct(Tiling &tiling, const Work &work,
                                const Machine &machine) {
  // A subgroup takes a few rows, and each lane a load of each at a time; or
  // less, if that is what it takes to give every lane a step.
  tiling.lanes = machine.leastSubgroupSize;
  tiling.vector = std::clamp<int64_t>(
      floorToPowerOf2(std::min(machine.vectorBits / work.bits,
                               work.columns / tiling.lanes)),
      8, 32);
  if (machine.hasTensorCores)
    tiling.fragments = selectFragments();
  ProductTiling &product = tiling.product;
  // Any more rows, with their parameters, would not fit in the registers.
  product.singleRows = work.superBlock > 0 ? 2 : 4;
  product.rows = work.run > 0 ? 2 : 4;
  product.queries = product.taskQueries = 8;
  if (isModest(machine)) {
    tiling.vector = 8;
    product.singleRows = 2;
    product.rows = 1;
    product.queries = 2;
  }

  // A top-k has a short list for each subgroup that runs, even in a small
  // table.
  tiling.parts = machine.hasTensorCores ? 2048 : 1024;
  product.sortedUpTo = 16;
  if (work.listLength <= product.sortedUpTo)
    product.rowsPerEntry = 3;
  product.scanLanes = std::min<int64_t>(machine.largestWorkgroup, 256);
  // Picking takes time in proportion to the square of a list's length.
  product.scanUpTo = 1024;
  product.fanIn = 16;
}

void rowq::selectForGPU(Tiling &tiling, const Work &work,
                        const Machine &machine) {
  if (work.kind == Work::Kind::Pool)
    return selectForGPUBag(tiling, work, machine);
  if (work.kind == Work::Kind::Score)
    return selectForGPUProduct(tiling, work, machine);

  tiling.lanes = machine.subgroupSize;
  // The widest element moves a whole load a lane, several times over.
  tiling.vector = machine.vectorBits / work.bits;
  tiling.unroll = 4;
  if (work.kind == Work::Kind::Widen) {
    // Writes are fastest when the workgroups in flight cover one dense range.
    tiling.lanes = machine.workgroupSize;
    tiling.unroll = work.run > 0 ? 1 : 2;
  } else if (work.kind == Work::Kind::Reduce && work.columns > 0) {
    // Two loads a lane, or as many as hold the row in registers so that it is
    // read once. More lanes would only repeat the row's scalar work.
    tiling.lanes = std::min<int64_t>(
        256, floorToPowerOf2(work.columns / (2 * tiling.vector)));
    tiling.unroll = 8;
  }
}
