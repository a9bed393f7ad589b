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
#include <vector>

using namespace mlir::rowq;
using llvm::Error;
using llvm::Expected;

namespace {
/// A device's primary context, which PyTorch and the CUDA runtime use too.
/// It takes much of the device's memory, so it is made at the first `run`.
struct Context {
  /// Runs `body`, which returns a status, in this context.
  template <typename Body>
  Error run(const char *action, Body body) const {
    if (!handle) {
      void *retained = nullptr;
      if (int status = cuda.primaryContextRetain(&retained, device))
        return cuda.check(status, "open the device");
      handle = retained;
    }
    int status = cuda.contextPush(handle);
    if (status == 0) {
      status = body();
      void *popped = nullptr;
      cuda.contextPop(&popped);
    }
    return cuda.check(status, action);
  }

  /// The same, for what must not disturb a graph capture under way.
  template <typename Body>
  Error runBesideCapture(const char *action, Body body) const {
    int mode = CUDADriver::kCaptureModeRelaxed;
    cuda.exchangeCaptureMode(&mode);
    llvm::scope_exit restore([&] { cuda.exchangeCaptureMode(&mode); });
    return run(action, body);
  }

  const CUDADriver &cuda;
  int device = 0;
  mutable std::atomic<void *> handle = nullptr;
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
  CUDADevice(const CUDADriver &cuda, int device)
      : cuda(cuda), context{cuda, device},
        hasPools(getAttribute(CUDADriver::kMemoryPoolsSupported) != 0) {}

  std::string getName() const override {
    std::array<char, 256> name = {};
    cuda.deviceGetName(name.data(), name.size() - 1, context.device);
    return name.data();
  }

  std::string getTarget() const override {
    int major = getAttribute(CUDADriver::kComputeCapabilityMajor);
    int minor = getAttribute(CUDADriver::kComputeCapabilityMinor);
    return "cuda:sm_" + std::to_string((10 * major) + minor);
  }

  Expected<void *> allocate(int64_t bytes, Stream stream) override {
    if (!hasPools) {
      Expected<uint64_t> identity = identify(stream);
      if (!identity)
        return identity.takeError();
      if (*identity == kCapturing)
        return makeError(RuntimeError::Kind::Device,
                         "a call that needs temporary memory cannot be "
                         "captured on '" +
                             getName() + "', which has no memory pools");
    }
    void *address = nullptr;
    size_t size = std::max<int64_t>(bytes, 1);
    if (Error error = context.runBesideCapture("allocate memory", [&] {
          return hasPools ? cuda.allocAsync(&address, size, stream)
                          : cuda.alloc(&address, size);
        }))
      return error;
    return address;
  }

  Expected<void *> allocateMapped(int64_t bytes, void *&onHost) override {
    if (Error error = context.runBesideCapture("allocate host memory", [&] {
          return cuda.hostAlloc(&onHost, bytes,
                                CUDADriver::kHostAllocPortableAndMapped);
        }))
      return error;
    // Addresses are unified.
    return onHost;
  }

  Error deallocate(void *address, Stream stream) override {
    return context.runBesideCapture("free memory", [&] {
      if (hasPools)
        return cuda.freeAsync(address, stream);
      // `cuMemFree` may wait for queued work, but does not promise to.
      int status = cuda.streamSynchronize(stream);
      return status != 0 ? status : cuda.free(address);
    });
  }

  Expected<void *> allocatePinned(int64_t bytes) override {
    void *onHost = nullptr;
    return allocateMapped(std::max<int64_t>(bytes, 1), onHost);
  }

  Error deallocatePinned(void *address) override {
    return context.runBesideCapture("free host memory", [&] {
      int status = cuda.contextSynchronize();
      return status != 0 ? status : cuda.hostFree(address);
    });
  }

  Error upload(void *to, const void *from, int64_t bytes,
               Stream stream) override {
    return context.runBesideCapture("copy", [&] {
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

  /// A handle would not do: a new stream may get that of a destroyed one, and
  /// one handle stands for the default stream of each thread.
  Expected<uint64_t> identify(Stream stream) override {
    uint64_t identity = kCapturing;
    if (Error error = context.run("use the stream", [&] {
          int isCapturing = 0;
          int status = cuda.streamIsCapturing(stream, &isCapturing);
          return status != 0 || isCapturing != 0
                     ? status
                     : cuda.streamGetId(stream, &identity);
        }))
      return error;
    return identity;
  }

  Error wait(Stream stream) override {
    return context.runBesideCapture(
        "finish its work", [&] { return cuda.streamSynchronize(stream); });
  }

  Error waitForAll() override {
    if (!context.handle)
      return Error::success();
    return context.run("finish its work", cuda.contextSynchronize);
  }

private:
  int getAttribute(int attribute) const {
    int value = 0;
    cuda.deviceGetAttribute(&value, attribute, context.device);
    return value;
  }

  const CUDADriver &cuda;
  Context context;
  /// Whether memory can be allocated in a stream's order, which some virtual
  /// GPUs cannot do.
  bool hasPools;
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
  int device = 0;
  if (Error error = (*cuda)->check((*cuda)->deviceGet(&device, ordinal),
                                   "find the device"))
    return error;
  return std::make_unique<CUDADevice>(**cuda, device);
}

Expected<int> mlir::rowq::getCurrentCUDAOrdinal() {
  Expected<const CUDADriver *> cuda = CUDADriver::get();
  if (!cuda)
    return cuda.takeError();
  // This fails on a thread without a context.
  int current = 0, device = 0;
  if ((*cuda)->contextGetDevice(&current) == 0)
    for (int ordinal = 0; (*cuda)->deviceGet(&device, ordinal) == 0; ++ordinal)
      if (device == current)
        return ordinal;
  return 0;
}
