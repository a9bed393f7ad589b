//===- CallFrame.cpp - What generated host code calls back into -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CallFrame.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir::rowq;
using llvm::Error;

static thread_local CallFrame *current = nullptr;

CallFrame::CallFrame(Device *device, DeviceModule *kernels, Stream stream)
    : device(device), kernels(kernels), stream(stream) {
  current = this;
}

CallFrame::~CallFrame() { current = nullptr; }

Error CallFrame::finish() {
  while (!temporaries.empty())
    deallocate(temporaries.back());
  return failure ? std::move(*failure) : Error::success();
}

void CallFrame::note(Error error) {
  if (error && !failure)
    failure = std::move(error);
  else
    llvm::consumeError(std::move(error));
}

void *CallFrame::allocate(int64_t bytes) {
  CallFrame &call = *current;
  // Null means failure, so an empty buffer takes a byte.
  bytes += bytes == 0 ? 1 : 0;
  void *address = nullptr;
  if (call.device)
    call.note(call.device->allocate(bytes, call.stream).moveInto(address));
  else
    address = std::malloc(bytes);
  if (address)
    call.temporaries.push_back(address);
  else
    call.note(makeError(RuntimeError::Kind::Device,
                        "no memory for a temporary of " + llvm::Twine(bytes) +
                            " bytes"));
  return address;
}

void CallFrame::deallocate(void *address) {
  CallFrame &call = *current;
  llvm::erase(call.temporaries, address);
  if (call.device)
    call.note(call.device->deallocate(address, call.stream));
  else
    std::free(address);
}

void CallFrame::launch(int64_t kernel, int64_t workgroups,
                       int64_t workgroupSize, int64_t numArguments,
                       const uint64_t *arguments) {
  CallFrame &call = *current;
  if (workgroups > 0 && !call.failure)
    call.note(call.kernels->launch(
        {kernel, workgroups, workgroupSize, numArguments, arguments},
        call.stream));
}

void *CallFrame::findSymbol(llvm::StringRef name) {
  return llvm::StringSwitch<void *>(name)
      .Case("_mlir_memref_to_llvm_alloc", reinterpret_cast<void *>(allocate))
      .Case("_mlir_memref_to_llvm_free", reinterpret_cast<void *>(deallocate))
      .Case("rowq_launch", reinterpret_cast<void *>(launch))
      .Default(nullptr);
}
