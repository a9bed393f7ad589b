//===- CUDADevice.cpp - An NVIDIA GPU -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CUDADriver.h"
#include "Drivers.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVector.h"

#include <atomic>
#include <mutex>
#include <vector>

using namespace mlir::rowq;
using llvm::Error;
using llvm::Expected;

namespace {
/// A device's primary context, which PyTorch and the CUDA runtime use too.
struct Context {
  /// Runs `body`, which returns a status, in this context.
  template <typename Body>
  Error run(const char *action, Body body) const {
    int status = cuda.contextPush(handle);
    if (status == 0) {
      status = body();
      void *popped = nullptr;
      cuda.contextPop(&popped);
    }
    return cuda.check(status, action);
  }

  /// The same, for set-up that must not disturb a graph capture under way.
  template <typename Body>
  Error runBesideCapture(const char *action, Body body) const {
    int mode = CUDADriver::kCaptureModeRelaxed;
    cuda.exchangeCaptureMode(&mode);
    llvm::scope_exit restore([&] { cuda.exchangeCaptureMode(&mode); });
    return run(action, body);
  }

  const CUDADriver &cuda;
  void *handle = nullptr;
};

class CUDAModule : public DeviceModule {
public:
  explicit CUDAModule(const Context &context) : context(context) {}

  ~CUDAModule() override {
    // A graph may hold on to the kernels for as long as the process lives.
    if (module && !wasCaptured)
      llvm::consumeError(context.runBesideCapture(
          "unload kernels", [&] { return context.cuda.moduleUnload(module); }));
  }

  Error load(llvm::StringRef image, llvm::ArrayRef<std::string> names) {
    return context.runBesideCapture("load kernels", [&] {
      int status = context.cuda.moduleLoad(&module, image.str().c_str());
      for (size_t i = 0; status == 0 && i < names.size(); ++i)
        status = context.cuda.moduleGetFunction(&kernels.emplace_back(), module,
                                                names[i].c_str());
      return status;
    });
  }

  Error launch(const Launch &launch, Stream stream) override {
    if (launch.workgroups > INT32_MAX)
      return makeError(RuntimeError::Kind::Value,
                       "a kernel needs " + llvm::Twine(launch.workgroups) +
                           " blocks, but CUDA runs at most 2^31 - 1");
    llvm::SmallVector<const void *, 64> parameters;
    for (int64_t i = 0; i < launch.numArguments; ++i)
      parameters.push_back(launch.arguments + i);
    return context.run("launch a kernel", [&] {
      int isCapturing = 0;
      if (!wasCaptured &&
          context.cuda.streamIsCapturing(stream, &isCapturing) == 0 &&
          isCapturing != 0)
        wasCaptured = true;
      return context.cuda.launchKernel(
          kernels[launch.kernel], launch.workgroups, 1, 1, launch.workgroupSize,
          1, 1, /*sharedBytes=*/0, stream, parameters.data(),
          /*extra=*/nullptr);
    });
  }

private:
  const Context &context;
  void *module = nullptr;
  std::vector<void *> kernels;
  std::atomic<bool> wasCaptured = false;
};

class CUDADevice : public Device {
public:
  explicit CUDADevice(const CUDADriver &cuda) : cuda(cuda), context{cuda} {}

  Error open(int ordinal) {
    if (Error error =
            cuda.check(cuda.deviceGet(&device, ordinal), "find the device"))
      return error;
    if (Error error =
            cuda.check(cuda.primaryContextRetain(&context.handle, device),
                       "open the device"))
      return error;
    // In host memory, so that looking for a fault costs one load.
    return context.runBesideCapture("allocate the fault record", [&] {
      void *memory = nullptr;
      int status = cuda.hostAlloc(&memory, sizeof(FaultRecord),
                                  CUDADriver::kHostAllocPortableAndMapped);
      if (status == 0)
        record = new (memory) FaultRecord;
      return status;
    });
  }

  std::string getName() const override {
    std::array<char, 256> name = {};
    cuda.deviceGetName(name.data(), name.size() - 1, device);
    return name.data();
  }

  std::string getTarget() const override {
    int major = 0, minor = 0;
    cuda.deviceGetAttribute(&major, CUDADriver::kComputeCapabilityMajor,
                            device);
    cuda.deviceGetAttribute(&minor, CUDADriver::kComputeCapabilityMinor,
                            device);
    return "cuda:sm_" + std::to_string((10 * major) + minor);
  }

  Expected<void *> allocate(int64_t bytes, Stream stream) override {
    void *address = nullptr;
    if (Error error = context.run("allocate memory", [&] {
          return cuda.allocAsync(&address, std::max<int64_t>(bytes, 1), stream);
        }))
      return error;
    return address;
  }

  Error deallocate(void *address, Stream stream) override {
    return context.run("free memory",
                       [&] { return cuda.freeAsync(address, stream); });
  }

  Error upload(void *to, const void *from, int64_t bytes,
               Stream stream) override {
    return context.run("copy", [&] {
      int status = bytes == 0 ? 0 : cuda.copyAsync(to, from, bytes, stream);
      return status != 0 ? status : cuda.streamSynchronize(stream);
    });
  }

  Error download(void *to, const void *from, int64_t bytes,
                 Stream stream) override {
    // Addresses are unified, so the driver knows the direction.
    return upload(to, from, bytes, stream);
  }

  Expected<std::unique_ptr<DeviceModule>>
  load(llvm::StringRef image, llvm::ArrayRef<std::string> kernels) override {
    auto module = std::make_unique<CUDAModule>(context);
    if (Error error = module->load(image, kernels))
      return error;
    return module;
  }

  void *getFaultRecord() override { return record; }

  Error takeFault(Stream stream) override {
    if (__atomic_load_n(&record->claimed, __ATOMIC_ACQUIRE) == 0)
      return Error::success();
    std::scoped_lock lock(recordMutex);
    int isCapturing = 0;
    // The details may still be on their way.
    if (Error error = context.run("finish its work", [&] {
          int status = cuda.streamIsCapturing(stream, &isCapturing);
          return status != 0 || isCapturing != 0 ? status
                                                 : cuda.contextSynchronize();
        }))
      return error;
    if (isCapturing != 0 || record->claimed == 0)
      return Error::success();
    FaultRecord taken = std::exchange(*record, FaultRecord());
    return makeError(taken.fault, taken.details);
  }

  Error synchronize(Stream stream) override {
    if (Error error = context.run(
            "finish its work", [&] { return cuda.streamSynchronize(stream); }))
      return error;
    return takeFault(stream);
  }

private:
  const CUDADriver &cuda;
  Context context;
  int device = 0;
  FaultRecord *record = nullptr;
  std::mutex recordMutex;
};
} // namespace

Expected<std::unique_ptr<Device>> mlir::rowq::openCUDADevice(int ordinal) {
  Expected<const CUDADriver *> cuda = CUDADriver::get();
  if (!cuda)
    return cuda.takeError();
  int count = 0;
  (*cuda)->deviceGetCount(&count);
  if (ordinal < 0 || ordinal >= count)
    return makeError(RuntimeError::Kind::Device,
                     "there is no CUDA device " + llvm::Twine(ordinal) +
                         " among " + llvm::Twine(count));
  auto device = std::make_unique<CUDADevice>(**cuda);
  if (Error error = device->open(ordinal))
    return error;
  return device;
}
