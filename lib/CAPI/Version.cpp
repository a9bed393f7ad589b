//===- Version.cpp - Which RowQ this is -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include "rowq/Compiler/Compiler.h"
#include "llvm-c/Core.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/Host.h"

#include <link.h>

using namespace mlir::rowq;
using llvm::StringRef;

/// The ELF header of this library, as the linker defines it.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

bool rowqSupportsApiVersion(int major, int minor) {
  return major == ROWQ_API_VERSION_MAJOR && minor <= ROWQ_API_VERSION_MINOR;
}

const char *rowqGetVersion() { return ROWQ_VERSION; }

/// The linker's hash of this library, which tells apart builds of one version.
static std::string getBuildId() {
  const auto *base = reinterpret_cast<const char *>(&__ehdr_start);
  llvm::ArrayRef segments(
      reinterpret_cast<const ElfW(Phdr) *>(base + __ehdr_start.e_phoff),
      __ehdr_start.e_phnum);
  for (const ElfW(Phdr) &segment : segments) {
    if (segment.p_type != PT_NOTE)
      continue;
    uint64_t align = std::max<uint64_t>(segment.p_align, 4);
    for (uint64_t offset = 0; offset < segment.p_memsz;) {
      const char *start = base + segment.p_vaddr + offset;
      const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(start);
      uint64_t payload = llvm::alignTo(sizeof(*note) + note->n_namesz, align);
      if (note->n_type == NT_GNU_BUILD_ID)
        return llvm::toHex(StringRef(start + payload, note->n_descsz));
      offset += llvm::alignTo(payload + note->n_descsz, align);
    }
  }
  return "";
}

/// A virtual machine can hide features that its chip's name implies.
static std::string getHostFeatures() {
  std::vector<std::string> names;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (feature.second)
      names.push_back(feature.first().str());
  llvm::sort(names);
  return llvm::join(names, ",");
}

RowqError *rowqGetCacheKey(RowqCompileOptions options, RowqBytes *key) {
  llvm::Expected<std::string> target = resolveTarget(capi::getTarget(options));
  if (!target)
    return capi::wrap(target.takeError());
  static const std::string installation = [] {
    unsigned major = 0, minor = 0, patch = 0;
    LLVMGetVersion(&major, &minor, &patch);
    return llvm::formatv("rowq {0} {1} llvm {2}.{3}.{4} host {5} {6}",
                         ROWQ_VERSION, getBuildId(), major, minor, patch,
                         llvm::sys::getHostCPUName(), getHostFeatures())
        .str();
  }();
  *key = capi::copyBytes(installation + " target " + *target +
                         (options.disableFusion ? " unfused" : ""));
  return nullptr;
}
