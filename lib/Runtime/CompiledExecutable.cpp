//===- CompiledExecutable.cpp - Calls into a linked program ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CallFrame.h"
#include "LinkedObject.h"
#include "OpenMP.h"
#include "rowq/Runtime/Executable.h"
#include "rowq/Runtime/FaultLedger.h"
#include "rowq/Support/Target.h"
#include "llvm/ADT/DenseMap.h"

#include <dlfcn.h>
#include <mutex>

using namespace mlir::rowq;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;

namespace {
/// The one argument of an entry point, as docs/abi.md lays it out.
class Words {
public:
  void add(const void *address) {
    words.push_back(reinterpret_cast<uintptr_t>(address));
  }

  void add(ArrayRef<TensorSpec> specs, ArrayRef<TensorRef> tensors,
           bool areResults = false) {
    for (auto [spec, tensor] : llvm::zip(specs, tensors)) {
      if (spec.isScalar && !areResults) {
        std::memcpy(&words.emplace_back(0), tensor.data,
                    getByteWidth(spec.type));
        continue;
      }
      add(tensor.data);
      for (size_t dim = 0; dim < spec.shape.size(); ++dim)
        if (spec.shape[dim] == TensorSpec::kDynamic)
          words.push_back(tensor.sizes[dim]);
    }
  }

  const uint64_t *data() const { return words.data(); }

private:
  llvm::SmallVector<uint64_t, 64> words;
};

class CompiledExecutable : public Executable {
public:
  explicit CompiledExecutable(Program source)
      : Executable(std::move(source.functions)), program(std::move(source)) {}

  Error link();

private:
  using EntryPoint = void (*)(const uint64_t *);
  struct OnDevice {
    Device *device = nullptr;
    std::unique_ptr<DeviceModule> kernels;
  };

  Error computeShapes(size_t function, ArrayRef<TensorRef> arguments,
                      llvm::MutableArrayRef<TensorRef> results) const override;
  Error run(size_t function, ArrayRef<TensorRef> arguments,
            ArrayRef<TensorRef> results, Placement placement) const override;
  /// Loads the kernels on a device the first time that it is asked for.
  Expected<std::pair<Device *, DeviceModule *>> getKernels(int ordinal) const;

  Program program;
  std::unique_ptr<LinkedObject> code;
  std::vector<EntryPoint> shapeFunctions, runFunctions;
  mutable std::mutex devicesMutex;
  mutable llvm::SmallDenseMap<int64_t, OnDevice> devices;
};
} // namespace

static Error toError(const FaultRecord &record) {
  return record.claimed ? makeError(record.fault, record.details)
                        : Error::success();
}

Error CompiledExecutable::link() {
  auto resolve = [](llvm::StringRef name) {
    if (void *address = CallFrame::findSymbol(name))
      return address;
    if (void *address = findOpenMPSymbol(name))
      return address;
    return dlsym(RTLD_DEFAULT, name.str().c_str());
  };
  if (Error error =
          LinkedObject::link(program.hostObject, resolve).moveInto(code))
    return error;
  for (const Signature &function : getFunctions()) {
    for (auto [list, symbol] :
         {std::pair(&shapeFunctions, getShapesSymbol(function.name)),
          std::pair(&runFunctions, getRunSymbol(function.name))}) {
      Expected<void *> address = code->lookup(symbol);
      if (!address)
        return address.takeError();
      list->push_back(reinterpret_cast<EntryPoint>(*address));
    }
  }
  return Error::success();
}

Error CompiledExecutable::computeShapes(
    size_t function, ArrayRef<TensorRef> arguments,
    llvm::MutableArrayRef<TensorRef> results) const {
  llvm::SmallVector<int64_t, 32> sizes;
  for (const TensorRef &result : results)
    sizes.append(result.rank, 0);
  FaultRecord record;
  Words words;
  words.add(getFunctions()[function].arguments, arguments);
  words.add(sizes.data());
  words.add(&record);
  shapeFunctions[function](words.data());

  const int64_t *next = sizes.data();
  for (TensorRef &result : results) {
    std::copy_n(next, result.rank, result.sizes);
    next += result.rank;
  }
  return toError(record);
}

Expected<std::pair<Device *, DeviceModule *>>
CompiledExecutable::getKernels(int ordinal) const {
  std::scoped_lock lock(devicesMutex);
  OnDevice &loaded = devices[ordinal];
  if (!loaded.kernels) {
    if (Error error =
            Device::get(program.driver, ordinal).moveInto(loaded.device))
      return error;
    if (Error error = loaded.device->load(program.deviceImage, program.kernels)
                          .moveInto(loaded.kernels))
      return error;
  }
  return std::pair(loaded.device, loaded.kernels.get());
}

Error CompiledExecutable::run(size_t function, ArrayRef<TensorRef> arguments,
                              ArrayRef<TensorRef> results,
                              Placement placement) const {
  std::pair<Device *, DeviceModule *> where;
  auto enter = [&](void *record) {
    const Signature &signature = getFunctions()[function];
    Words words;
    words.add(signature.arguments, arguments);
    words.add(signature.results, results, /*areResults=*/true);
    words.add(record);
    CallFrame call(where.first, where.second, placement.stream);
    runFunctions[function](words.data());
    return call.finish();
  };

  if (!program.driver.empty()) {
    if (Error error = getKernels(placement.device).moveInto(where))
      return error;
    return where.first->getFaults().runCall(placement.stream, arguments,
                                            results, enter);
  }
  FaultRecord record;
  if (Error error = enter(&record))
    return error;
  return toError(record);
}

Expected<std::unique_ptr<Executable>> Executable::load(Program program) {
  Expected<Target> target = Target::parse(program.target);
  if (!target)
    return target.takeError();
  if (Error error = target->getHost().checkRunsHere())
    return error;
  auto executable = std::make_unique<CompiledExecutable>(std::move(program));
  if (Error error = executable->link())
    return error;
  return executable;
}
