//===- Call.cpp - One call, on the host or on a device --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Call.h"

using namespace mlir;
using namespace mlir::rowq;
using llvm::Error;
using llvm::Expected;

Call::~Call() {
  for (void *address : deviceMemory)
    llvm::consumeError(device->deallocate(address, /*stream=*/nullptr));
}

Error Call::moveToDevice(TensorRef &tensor) {
  int64_t bytes = tensor.getNumBytes();
  if (!device || bytes == 0)
    return Error::success();
  Expected<void *> address = device->allocate(bytes, /*stream=*/nullptr);
  if (!address)
    return address.takeError();
  deviceMemory.push_back(*address);
  return device->upload(*address, std::exchange(tensor.data, *address), bytes,
                        /*stream=*/nullptr);
}

Error Call::prepare(ArrayRef<HostTensor> inputs) {
  const Signature &signature = executable.getFunctions()[function];
  for (auto [input, spec] : llvm::zip_equal(inputs, signature.arguments)) {
    arguments.push_back(input.ref);
    if (Error error =
            spec.isScalar ? Error::success() : moveToDevice(arguments.back()))
      return error;
  }

  results.resize(signature.results.size());
  if (Error error = executable.inferResults(function, arguments, results))
    return error;
  for (TensorRef &result : results) {
    if (Error error = HostTensor::allocate(result.type, result.getShape())
                          .moveInto(hostResults.emplace_back()))
      return error;
    result = hostResults.back().ref;
    if (Error error = moveToDevice(result))
      return error;
  }
  return Error::success();
}

Error Call::run() {
  if (Error error = executable.invoke(function, arguments, results))
    return error;
  return device ? device->synchronize(/*stream=*/nullptr) : Error::success();
}

Expected<std::vector<HostTensor>> Call::takeResults() {
  for (auto [host, result] : llvm::zip_equal(hostResults, results))
    if (host.ref.data != result.data)
      if (Error error =
              device->download(host.ref.data, result.data, result.getNumBytes(),
                               /*stream=*/nullptr))
        return error;
  return std::move(hostResults);
}
