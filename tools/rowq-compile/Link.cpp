//===- Link.cpp - From an object file to a shared library -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AheadOfTime.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

using namespace llvm;

Expected<std::string> mlir::rowq::linkShared(StringRef object, StringRef driver,
                                             ArrayRef<std::string> flags) {
  ErrorOr<std::string> program = sys::findProgramByName(driver);
  if (!program)
    return createStringError("cannot find the C compiler '" + driver +
                             "' to link with; name one with --cc");

  SmallString<128> input, output;
  FileRemover inputRemover, outputRemover;
  for (auto [path, remover, suffix] :
       {std::tuple(&input, &inputRemover, "o"),
        std::tuple(&output, &outputRemover, "so")}) {
    if (std::error_code code =
            sys::fs::createTemporaryFile("rowq", suffix, *path))
      return createStringError("cannot create a temporary file: " +
                               code.message());
    remover->setFile(*path);
  }
  if (Error error = writeToOutput(input, [&](raw_ostream &os) {
        os << object;
        return Error::success();
      }))
    return error;

  // With -z defs, a missing symbol is an error now and not in the user's build.
  SmallVector<StringRef> command{driver, "-shared", "-Wl,-z,defs", input,
                                 "-o",   output,    "-lm"};
  append_range(command, flags);
  if (sys::ExecuteAndWait(*program, command) != 0)
    return createStringError("linking failed: " + join(command, " "));

  auto library = MemoryBuffer::getFile(output);
  if (!library)
    return createFileError(output, library.getError());
  return (*library)->getBuffer().str();
}
