//===- Target.cpp - What code is compiled for -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Support/Target.h"

#include "rowq/Support/Fault.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

using namespace llvm;
using mlir::rowq::RuntimeError;
using RowQTarget = mlir::rowq::Target;

static constexpr StringLiteral kX86 = "x86_64-unknown-linux-gnu";
static constexpr StringLiteral kAArch64 = "aarch64-unknown-linux-gnu";

static const Target *findBackend(StringRef triple) {
  static std::once_flag once;
  std::call_once(once, [] {
    InitializeAllTargetInfos();
    InitializeAllTargets();
    InitializeAllTargetMCs();
    InitializeAllAsmPrinters();
    InitializeAllAsmParsers();
  });
  std::string ignored;
  return TargetRegistry::lookupTarget(Triple(triple), ignored);
}

static std::unique_ptr<MCSubtargetInfo>
describe(StringRef triple, StringRef chip = "", StringRef features = "") {
  return std::unique_ptr<MCSubtargetInfo>(
      findBackend(triple)->createMCSubtargetInfo(Triple(triple), chip,
                                                 features));
}

static bool isChip(StringRef triple, StringRef chip) {
  return findBackend(triple) && describe(triple)->isCPUStringValid(chip);
}

/// Virtual machines hide features, so the chip's name alone is not enough.
static const RowQTarget &getThisCPU() {
  static const RowQTarget kCPU = [] {
    SmallVector<std::string> flags;
    for (const auto &feature : sys::getHostCPUFeatures())
      flags.push_back((feature.second ? "+" : "-") + feature.first().str());
    sort(flags);
    RowQTarget cpu;
    cpu.triple = sys::getProcessTriple();
    cpu.chip = sys::getHostCPUName();
    cpu.features = join(flags, ",");
    cpu.name = "cpu:host-" + cpu.chip + "-" +
               utohexstr(xxh3_64bits(cpu.features), /*LowerCase=*/true);
    return cpu;
  }();
  return kCPU;
}

static Error refuse(StringRef text, const Twine &expected) {
  return makeError(RuntimeError::Kind::Value,
                   "unknown target '" + text + "': expected " + expected);
}

static bool parseCUDAChip(StringRef chip, RowQTarget &target) {
  constexpr unsigned kOldest = 75, kLimit = 1000;
  unsigned number = 0;
  if (!chip.consume_front("sm_") || chip.getAsInteger(10, number) ||
      chip.starts_with("0") || number < kOldest || number >= kLimit)
    return false;
  target.kind = RowQTarget::Kind::CUDA;
  target.triple = "nvptx64-nvidia-cuda";
  target.subgroupSize = 32;
  // A driver assembles the PTX of any older chip.
  auto getName = [&] { return "sm_" + utostr(number); };
  while (number > kOldest && !isChip(target.triple, getName()))
    --number;
  target.chip = getName();
  target.generation = static_cast<int>(number);
  // PTX 8.1 has fp8 conversions and long parameter lists. LLVM ends the process
  // if it is asked for a version before the chip's own, and picks that itself.
  bool isInPTX81 = is_contained({75U, 80U, 86U, 87U, 89U, 90U}, number);
  target.features = isInPTX81 ? "+ptx81" : "";
  return true;
}

static bool parseVulkanTraits(StringRef traits, RowQTarget &target) {
  unsigned size = 0;
  if (!traits.consume_front("subgroup") || traits.consumeInteger(10, size) ||
      !isPowerOf2_32(size) || size > 128)
    return false;
  target.subgroupSize = static_cast<int>(size);
  target.features = traits;
  traits.consume_front("+subnormals");
  traits.consume_front("+half-subnormals");
  traits.consume_front("+long-loops");
  return traits.empty();
}

Expected<RowQTarget> RowQTarget::parse(StringRef text) {
  auto [family, chip] = text.split(':');
  if (text == "cpu" || text == getThisCPU().name)
    return getThisCPU();
  if (text == "cuda")
    return parse("cuda:sm_75");

  RowQTarget target;
  target.name = text;
  target.chip = chip;
  if (family == "cpu") {
    if (chip == "aarch64")
      target.chip = "generic";
    bool isX86 = chip != "aarch64" && isChip(kX86, chip) &&
                 describe(kX86, chip)->checkFeatures("+64bit");
    target.triple = isX86 ? kX86 : kAArch64;
    if (!isChip(target.triple, target.chip))
      return refuse(text, "a 64-bit CPU, such as cpu:x86-64-v3 or cpu:aarch64");
  } else if (family == "cuda") {
    if (!parseCUDAChip(chip, target))
      return refuse(text, "cuda:sm_75 or later, without a suffix");
  } else if (family == "rocm") {
    target.kind = Kind::ROCm;
    target.triple = "amdgcn-amd-amdhsa";
    if (!chip.starts_with("gfx9") || !isChip(target.triple, chip) ||
        chip.contains('-'))
      return refuse(text, "a gfx9 chip, such as rocm:gfx90a or rocm:gfx942");
    target.subgroupSize = 64;
  } else if (family == "vulkan") {
    target.kind = Kind::Vulkan;
    target.subgroupSize = 8;
    if (text != family && !parseVulkanTraits(chip, target))
      return refuse(text, "vulkan, or such as vulkan:subgroup32+subnormals+"
                          "long-loops with a power of two up to 128");
  } else {
    return refuse(text, "cpu, cuda, rocm or vulkan");
  }
  return target;
}

RowQTarget RowQTarget::getHost() const {
  if (kind == Kind::CPU)
    return *this;
  return cantFail(parse(Triple(sys::getProcessTriple()).isAArch64()
                            ? "cpu:aarch64"
                            : "cpu:x86-64"));
}

bool RowQTarget::hasFeature(StringRef feature) const {
  if (kind != Kind::CPU)
    return is_contained(split(features, '+'), feature);
  return any_of(
      describe(triple, chip, features)->getEnabledProcessorFeatures(),
      [&](const SubtargetFeatureKV &known) { return known.Key == feature; });
}

Error RowQTarget::checkRunsHere() const {
  auto fail = [&](const Twine &reason) {
    return makeError(RuntimeError::Kind::Device,
                     "code for " + name + " cannot run here: " + reason);
  };
  if (name == getThisCPU().name)
    return Error::success();
  if (Triple(triple).getArch() != Triple(getThisCPU().triple).getArch())
    return fail("this machine is " + getThisCPU().triple);
  for (const auto &feature : sys::getHostCPUFeatures())
    if (!feature.second && hasFeature(feature.first()))
      return fail("this CPU lacks " + feature.first());
  return Error::success();
}

std::unique_ptr<TargetMachine> RowQTarget::createMachine() const {
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  return std::unique_ptr<TargetMachine>(
      findBackend(triple)->createTargetMachine(
          Triple(triple), chip, features, options, Reloc::PIC_, std::nullopt,
          CodeGenOptLevel::Default));
}
