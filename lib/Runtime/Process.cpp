//===- Process.cpp - What Linux says of this process ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Process.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <climits>

using namespace llvm;

/// Empty if the file cannot be read.
static std::string readFile(const Twine &path) {
  auto file = MemoryBuffer::getFileAsStream(path);
  return file ? (*file)->getBuffer().trim().str() : "";
}

static SmallVector<StringRef> splitWords(StringRef text) {
  return to_vector(split(text, ' '));
}

/// The list of mounts writes spaces and backslashes as \040 and \134.
static std::string unescape(StringRef text) {
  std::string result;
  while (!text.empty()) {
    unsigned code = 0;
    bool isEscape =
        text.front() == '\\' && !text.substr(1, 3).getAsInteger(8, code);
    result += isEscape ? static_cast<char>(code) : text.front();
    text = text.substr(isEscape ? 4 : 1);
  }
  return result;
}

static bool listsCPU(StringRef controllers) {
  return is_contained(split(controllers, ','), "cpu");
}

/// This process's group, from lines such as "4:cpu,cpuacct:/a/b" and "0::/a/b".
static StringRef findGroup(StringRef groups, bool isVersion2) {
  for (StringRef line : split(groups, '\n')) {
    auto [controllers, path] = line.split(':').second.split(':');
    if (isVersion2 ? controllers.empty() : listsCPU(controllers))
      return path;
  }
  return "";
}

/// INT_MAX if the group has no quota of its own, which reads "max" or -1.
static uint64_t readQuota(const Twine &directory, bool isVersion2) {
  std::string text = isVersion2
                         ? readFile(directory + "/cpu.max")
                         : readFile(directory + "/cpu.cfs_quota_us") + " " +
                               readFile(directory + "/cpu.cfs_period_us");
  auto [quotaText, periodText] = StringRef(text).split(' ');
  uint64_t quota = 0, period = 0;
  if (!to_integer(quotaText, quota, 10) ||
      !to_integer(periodText, period, 10) || quota == 0 || period == 0)
    return INT_MAX;
  return divideCeil(quota, period);
}

std::optional<int> mlir::rowq::readCPUQuota() {
  std::string groups = readFile("/proc/self/cgroup");
  std::string mounts = readFile("/proc/self/mountinfo");
  uint64_t least = INT_MAX;
  // 37 36 0:33 /a /sys/fs/cgroup/cpu rw shared:9 - cgroup cgroup rw,cpu
  for (StringRef line : split(mounts, '\n')) {
    auto [where, what] = line.split(" - ");
    SmallVector<StringRef> place = splitWords(where), kind = splitWords(what);
    if (place.size() < 5 || kind.size() < 3)
      continue;
    bool isVersion2 = kind[0] == "cgroup2";
    if (!isVersion2 && !(kind[0] == "cgroup" && listsCPU(kind[2])))
      continue;

    // A container mounts only its own part of the hierarchy, here /a.
    StringRef group = findGroup(groups, isVersion2);
    std::string root = unescape(place[3]), mountPoint = unescape(place[4]);
    if (!group.consume_front(StringRef(root).rtrim('/')) ||
        !(group.empty() || group.starts_with("/")) || group.starts_with("/.."))
      continue;
    least = std::min(least, readQuota(mountPoint, isVersion2));
    for (; group.size() > 1; group = sys::path::parent_path(group))
      least = std::min(least, readQuota(mountPoint + group, isVersion2));
  }
  return least == INT_MAX ? std::nullopt
                          : std::optional(static_cast<int>(least));
}

bool mlir::rowq::mayBeForked() {
  // Linux's PF_FORKNOEXEC, in the seventh word after the program's name.
  constexpr uint64_t kForkedWithoutExec = 0x40;
  std::string status = readFile("/proc/self/stat");
  SmallVector<StringRef> words =
      splitWords(StringRef(status).rsplit(") ").second);
  uint64_t flags = 0;
  return words.size() < 7 || !to_integer(words[6], flags, 10) ||
         (flags & kForkedWithoutExec) != 0;
}
