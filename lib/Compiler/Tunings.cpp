//===- Tunings.cpp - Where measured tilings are kept ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Compiler/Tunings.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

static std::string getVariable(StringRef name) {
  return sys::Process::GetEnv(name).value_or("");
}

std::string mlir::rowq::getCacheDirectory() {
  if (getVariable("ROWQ_CACHE") == "0")
    return "";
  if (std::string chosen = getVariable("ROWQ_CACHE_DIR"); !chosen.empty())
    return chosen;
  SmallString<128> path(getVariable("XDG_CACHE_HOME"));
  if (path.empty() && sys::path::home_directory(path))
    sys::path::append(path, ".cache");
  sys::path::append(path, "rowq");
  return sys::path::is_absolute(path) ? std::string(path) : "";
}

Expected<std::string> mlir::rowq::readTunings(StringRef path) {
  // Reading a pipe would wait for ever.
  bool isRegular = true;
  if (!sys::fs::is_regular_file(path, isRegular) && !isRegular)
    return createStringError("'" + path + "' is not a regular file");
  auto file = MemoryBuffer::getFile(path, /*IsText=*/true,
                                    /*RequiresNullTerminator=*/false,
                                    /*IsVolatile=*/true);
  if (!file)
    return createFileError(path, file.getError());
  StringRef text = (*file)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  Regex isTuning("^[0-9a-f]{16}(:[a-z_.]+=[0-9]+){1,16}$");
  SmallVector<StringRef> tunings;
  for (StringRef line : split(text, '\n'))
    if (StringRef word = getToken(line).first; isTuning.match(word))
      tunings.push_back(word);
  return join(tunings, ",");
}

std::string mlir::rowq::readStoredTunings() {
  std::string directory = getCacheDirectory();
  if (directory.empty())
    return "";
  return expectedToOptional(readTunings(directory + "/tunings.txt"))
      .value_or("");
}
