//===- Target.h - What code is compiled for ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_SUPPORT_TARGET_H
#define ROWQ_SUPPORT_TARGET_H

#include "llvm/Support/Error.h"

#include <memory>
#include <string>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace mlir::rowq {

struct Target {
  enum class Kind : uint8_t { CPU, CUDA, ROCm, Vulkan };

  /// Reads "cpu", "cpu:x86-64-v3", "cpu:aarch64", "cuda", "cuda:sm_90",
  /// "rocm:gfx942", "vulkan" and the like. Without a chip, "cpu" means the one
  /// at hand, and "cuda" the oldest, whose code runs on all; it takes a driver,
  /// and so `resolveTarget`, to ask for the one at hand.
  static llvm::Expected<Target> parse(llvm::StringRef text);

  /// The CPU that drives this target: itself, or any of this machine's kind.
  Target getHost() const;
  /// Whether a CPU has the LLVM feature `feature`, such as "avx2", or a
  /// Vulkan target "subnormals", "half-subnormals" or "long-loops".
  bool hasFeature(llvm::StringRef feature) const;
  /// Fails unless this machine's CPU can run code for this CPU.
  llvm::Error checkRunsHere() const;
  /// Not for Vulkan, which LLVM does not compile for.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;

  Kind kind = Kind::CPU;
  /// Tells this target from all others, and parses back to it.
  std::string name;
  std::string triple, chip, features;
  /// For CUDA, the compute capability times ten.
  int generation = 0;
  /// How many GPU threads can exchange registers.
  int subgroupSize = 1;
};

} // namespace mlir::rowq

#endif // ROWQ_SUPPORT_TARGET_H
