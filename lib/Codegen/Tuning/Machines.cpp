//===- Machines.cpp - What tuning knows of each target --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Codegen/Machine.h"
#include "rowq/Support/Target.h"

#include <algorithm>

using namespace mlir::rowq;

static Machine describeCPU(const Target &target) {
  // Half of 16 registers accumulate. NEON has 32, but LLVM decodes all pieces
  // side by side there.
  Machine machine = target.hasFeature("avx512bw") ? Machine{512, 24}
                    : target.hasFeature("avx2")   ? Machine{256, 8}
                                                  : Machine{128, 8};
  machine.cachedBytes = 2 << 20;
  machine.nearRows = 32;
  if (target.hasFeature("avx512bw") || target.hasFeature("neon"))
    machine.registers = 32;
  if (target.hasFeature("avx2")) {
    // Without VNNI, two products must fit in 16 bits.
    bool hasVNNI =
        target.hasFeature(machine.vectorBits == 512 ? "avx512vnni" : "avxvnni");
    machine.dotQueryBits = 16;
    machine.byteDotBits = hasVNNI ? 8 : 7;
  } else if (target.hasFeature("dotprod")) {
    machine.dotQueryBits = machine.byteDotBits = 8;
  }
  // Only AMD's cores have SSE4a. Zen 5 reads eight runs more slowly than four.
  bool isAMD = target.hasFeature("sse4a");
  if (isAMD)
    machine.streams = 4;
  // Intel's cores, and AMD's from Zen 4 on, follow far more misses in the
  // second level than in the first.
  bool isEarlyZen = isAMD && !target.hasFeature("avx512f");
  if (target.hasFeature("avx2") && !isEarlyZen) {
    machine.nearRows = 16;
    machine.farRows = 64;
  }
  return machine;
}

static Machine describeGPU(int64_t subgroupSize, int64_t workgroupSize) {
  // Sixteen accumulators leave registers for eight rows in flight.
  Machine machine{/*vectorBits=*/128, /*accumulators=*/16};
  // No vendor's subgroups are commonly under 32, whatever least size it gives.
  machine.subgroupSize = std::clamp<int64_t>(subgroupSize, 32, 64);
  machine.leastSubgroupSize = std::min(subgroupSize, machine.subgroupSize);
  machine.workgroupSize = machine.largestWorkgroup = workgroupSize;
  machine.rowsInFlight = 8;
  machine.busyWorkgroups = subgroupSize < 32 ? 8 : 512;
  return machine;
}

Machine Machine::get(const Target &target) {
  switch (target.kind) {
  case Target::Kind::CPU:
    return describeCPU(target);
  case Target::Kind::CUDA: {
    // Measured on an H100 and an H200.
    Machine machine = describeGPU(32, 128);
    machine.largestWorkgroup = 1024;
    // LLVM has the instruction only from here on.
    machine.prefetches = target.generation >= 90;
    machine.hasTensorCores = target.generation >= 80;
    return machine;
  }
  case Target::Kind::ROCm:
    // From AMD's documents and not measured: a wave for each of four SIMDs.
    return describeGPU(64, 256);
  case Target::Kind::Vulkan:
    // Every device has workgroups of 128. Measured on an H100.
    return describeGPU(target.subgroupSize, 128);
  }
  llvm_unreachable("unknown kind of target");
}
