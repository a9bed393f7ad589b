//===- Launcher.cpp - CUDA code without RowQ's runtime --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Host code asks the runtime to launch kernels and to allocate temporaries. The
// launcher answers those calls with the CUDA driver alone, in the way that
// `CallFrame` and `CUDADevice` do. docs/abi.md describes what it exports.
//
// Every function that gives an i32 gives a `CUresult`, for which 0 is success.
//
//===----------------------------------------------------------------------===//

#include "Launcher.h"

#include "rowq/Support/Fault.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;
using namespace mlir::rowq;

static constexpr StringLiteral kDriver = R"(
declare i32 @cuCtxGetDevice(ptr)
declare i32 @cuDeviceGetAttribute(ptr, i32, i32)
declare i32 @cuLaunchKernel(ptr, i32, i32, i32, i32, i32, i32, i32, ptr, ptr, ptr)
declare i32 @cuMemAllocAsync(ptr, i64, ptr)
declare i32 @cuMemAlloc_v2(ptr, i64)
declare i32 @cuMemFreeAsync(ptr, ptr)
declare i32 @cuMemFreeHost(ptr)
declare i32 @cuMemFree_v2(ptr)
declare i32 @cuMemHostAlloc(ptr, i64, i32)
declare i32 @cuModuleGetFunction(ptr, ptr, ptr)
declare i32 @cuModuleLoadData(ptr, ptr)
declare i32 @cuModuleUnload(ptr)
declare i32 @cuStreamSynchronize(ptr)

; The module, the stream, the fault record, and whether the device has pools.
%launcher = type { ptr, ptr, ptr, i32 }
%record = type [4 x i64]
)";
static_assert(sizeof(FaultRecord) == 4 * sizeof(int64_t));

/// A launcher is open if it has a fault record.
static constexpr StringLiteral kLifetime = R"(
define i32 @rowq_cuda_open(ptr %launcher, ptr %stream) {
  %slot = alloca ptr
  store %launcher zeroinitializer, ptr %launcher
  %found = call i32 @cuCtxGetDevice(ptr %slot)
  switch i32 %found, label %exit [i32 0, label %ask]
ask:
  %device = load i32, ptr %slot
  ; CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
  %asked = call i32 @cuDeviceGetAttribute(ptr %slot, i32 115, i32 %device)
  switch i32 %asked, label %exit [i32 0, label %load]
load:
  %hasPools = load i32, ptr %slot
  %loaded = call i32 @cuModuleLoadData(ptr %slot, ptr @launcher.image)
  switch i32 %loaded, label %exit [i32 0, label %map]
map:
  %module = load ptr, ptr %slot
  ; CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP
  %mapped = call i32 @cuMemHostAlloc(ptr %slot, i64 32, i32 3)
  switch i32 %mapped, label %unload [i32 0, label %fill]
unload:
  call i32 @cuModuleUnload(ptr %module)
  br label %exit
fill:
  %record = load ptr, ptr %slot
  store %record zeroinitializer, ptr %record
  %a = insertvalue %launcher poison, ptr %module, 0
  %b = insertvalue %launcher %a, ptr %stream, 1
  %c = insertvalue %launcher %b, ptr %record, 2
  %d = insertvalue %launcher %c, i32 %hasPools, 3
  store %launcher %d, ptr %launcher
  ret i32 0
exit:
  %status = phi i32 [%found, %0], [%asked, %ask], [%loaded, %load],
                    [%mapped, %unload]
  ret i32 %status
}

define i32 @rowq_cuda_wait(ptr %launcher, ptr %fault) {
  store %record zeroinitializer, ptr %fault
  %state = load %launcher, ptr %launcher
  %stream = extractvalue %launcher %state, 1
  %record = extractvalue %launcher %state, 2
  %isOpen = icmp ne ptr %record, null
  br i1 %isOpen, label %wait, label %closed
closed:
  ; CUDA_ERROR_INVALID_HANDLE
  ret i32 400
wait:
  %status = call i32 @cuStreamSynchronize(ptr %stream)
  switch i32 %status, label %exit [i32 0, label %take]
take:
  %words = load %record, ptr %record
  store %record %words, ptr %fault
  store %record zeroinitializer, ptr %record
  br label %exit
exit:
  ret i32 %status
}

define i32 @rowq_cuda_close(ptr %launcher, ptr %fault) {
  %state = load %launcher, ptr %launcher
  %module = extractvalue %launcher %state, 0
  %record = extractvalue %launcher %state, 2
  %waited = call i32 @rowq_cuda_wait(ptr %launcher, ptr %fault)
  %isOpen = icmp ne ptr %record, null
  br i1 %isOpen, label %release, label %closed
closed:
  ret i32 0
release:
  %freed = call i32 @cuMemFreeHost(ptr %record)
  %unloaded = call i32 @cuModuleUnload(ptr %module)
  store %launcher zeroinitializer, ptr %launcher
  %first = call i32 @launcher.first(i32 %waited, i32 %freed)
  %status = call i32 @launcher.first(i32 %first, i32 %unloaded)
  ret i32 %status
}
)";

/// Host code passes its callbacks no state, so that of a call is per thread.
static constexpr StringLiteral kCallbacks = R"(
@launcher.current = internal thread_local global %launcher zeroinitializer
@launcher.status = internal thread_local global i32 0

define internal i32 @launcher.first(i32 %earlier, i32 %later) {
  %isOk = icmp eq i32 %earlier, 0
  %status = select i1 %isOk, i32 %later, i32 %earlier
  ret i32 %status
}

define internal void @launcher.note(i32 %later) {
  %earlier = load i32, ptr @launcher.status
  %status = call i32 @launcher.first(i32 %earlier, i32 %later)
  store i32 %status, ptr @launcher.status
  ret void
}

define internal i32 @launcher.call(ptr %launcher, ptr %run, ptr %words) {
  %state = load %launcher, ptr %launcher
  %record = extractvalue %launcher %state, 2
  %isOpen = icmp ne ptr %record, null
  br i1 %isOpen, label %enter, label %closed
closed:
  ret i32 400
enter:
  store %launcher %state, ptr @launcher.current
  store i32 0, ptr @launcher.status
  call void %run(ptr %words)
  %status = load i32, ptr @launcher.status
  ret i32 %status
}

define internal ptr @launcher.malloc(i64 %bytes) noinline {
  %slot = alloca ptr
  %state = load %launcher, ptr @launcher.current
  %stream = extractvalue %launcher %state, 1
  %hasPools = extractvalue %launcher %state, 3
  ; Null means failure, so an empty buffer takes a byte.
  %isEmpty = icmp eq i64 %bytes, 0
  %size = select i1 %isEmpty, i64 1, i64 %bytes
  switch i32 %hasPools, label %ordered [i32 0, label %plain]
ordered:
  %queued = call i32 @cuMemAllocAsync(ptr %slot, i64 %size, ptr %stream)
  br label %check
plain:
  %made = call i32 @cuMemAlloc_v2(ptr %slot, i64 %size)
  br label %check
check:
  %status = phi i32 [%queued, %ordered], [%made, %plain]
  call void @launcher.note(i32 %status)
  switch i32 %status, label %none [i32 0, label %some]
none:
  ret ptr null
some:
  %address = load ptr, ptr %slot
  ret ptr %address
}

define internal void @launcher.free(ptr %address) noinline {
  %state = load %launcher, ptr @launcher.current
  %stream = extractvalue %launcher %state, 1
  %hasPools = extractvalue %launcher %state, 3
  switch i32 %hasPools, label %ordered [i32 0, label %plain]
ordered:
  %queued = call i32 @cuMemFreeAsync(ptr %address, ptr %stream)
  call void @launcher.note(i32 %queued)
  ret void
plain:
  ; cuMemFree may wait for queued work, but does not promise to.
  %waited = call i32 @cuStreamSynchronize(ptr %stream)
  call void @launcher.note(i32 %waited)
  %freed = call i32 @cuMemFree_v2(ptr %address)
  call void @launcher.note(i32 %freed)
  ret void
}

define internal void @launcher.rowq_launch(i64 %kernel, i64 %workgroups,
    i64 %workgroupSize, i64 %count, ptr %arguments) noinline {
  %slot = alloca ptr
  %parameters = alloca ptr, i64 %count
  %state = load %launcher, ptr @launcher.current
  %module = extractvalue %launcher %state, 0
  %stream = extractvalue %launcher %state, 1
  %earlier = load i32, ptr @launcher.status
  %isOk = icmp eq i32 %earlier, 0
  %hasWork = icmp sgt i64 %workgroups, 0
  %runs = and i1 %isOk, %hasWork
  br i1 %runs, label %measure, label %skip
skip:
  ret void
measure:
  %fits = icmp sle i64 %workgroups, 2147483647
  br i1 %fits, label %list, label %exit
list:
  %i = phi i64 [0, %measure], [%next, %point]
  %isDone = icmp eq i64 %i, %count
  br i1 %isDone, label %find, label %point
point:
  %argument = getelementptr i64, ptr %arguments, i64 %i
  %parameter = getelementptr ptr, ptr %parameters, i64 %i
  store ptr %argument, ptr %parameter
  %next = add i64 %i, 1
  br label %list
find:
  %entry = getelementptr ptr, ptr @launcher.names, i64 %kernel
  %name = load ptr, ptr %entry
  %found = call i32 @cuModuleGetFunction(ptr %slot, ptr %module, ptr %name)
  switch i32 %found, label %exit [i32 0, label %launch]
launch:
  %function = load ptr, ptr %slot
  %grid = trunc i64 %workgroups to i32
  %block = trunc i64 %workgroupSize to i32
  %launched = call i32 @cuLaunchKernel(ptr %function, i32 %grid, i32 1, i32 1,
      i32 %block, i32 1, i32 1, i32 0, ptr %stream, ptr %parameters, ptr null)
  br label %exit
exit:
  ; CUDA_ERROR_INVALID_VALUE, for more blocks than a grid has.
  %status = phi i32 [1, %measure], [%found, %find], [%launched, %launch]
  store i32 %status, ptr @launcher.status
  ret void
}
)";

static constexpr const char *kEntryPoint = R"(
define i32 @rowq_cuda_{0}(ptr %launcher, ptr %words) {{
  %status = call i32 @launcher.call(ptr %launcher, ptr @rowq_{0}, ptr %words)
  ret i32 %status
}
)";

static Constant *addConstant(Module &module, Constant *value, StringRef name) {
  auto *global = new GlobalVariable(value->getType(), /*isConstant=*/true,
                                    GlobalValue::PrivateLinkage, value, name);
  module.insertGlobalVariable(global);
  return global;
}

Error mlir::rowq::addLauncher(Module &host, const Program &program) {
  auto addText = [&](StringRef text, StringRef name) {
    return addConstant(
        host, ConstantDataArray::getString(host.getContext(), text), name);
  };
  // Users name globals, so the launcher's names may be taken.
  for (GlobalVariable &global : host.globals())
    if (global.hasLocalLinkage())
      global.setName("constant");
  addText(program.deviceImage, "launcher.image");
  SmallVector<Constant *> names;
  for (const std::string &name : program.kernels)
    names.push_back(addText(name, "launcher.name"));
  auto *type =
      ArrayType::get(PointerType::getUnqual(host.getContext()), names.size());
  addConstant(host, ConstantArray::get(type, names), "launcher.names");

  std::string text = (kDriver + kLifetime + kCallbacks).str();
  for (const Signature &function : program.functions) {
    std::string symbol = getRunSymbol(function.name);
    // The guard of the floating-point mode is added after inlining.
    host.getFunction(symbol)->addFnAttr(llvm::Attribute::NoInline);
    text += formatv(kEntryPoint, StringRef(symbol).split('_').second);
  }
  SMDiagnostic error;
  if (parseAssemblyInto(MemoryBufferRef(text, "launcher"), &host, nullptr,
                        error))
    return createStringError("cannot add the launcher: " + error.getMessage());

  for (StringRef name : {"malloc", "free", "rowq_launch"})
    if (Function *callback = host.getFunction(name)) {
      callback->replaceAllUsesWith(
          host.getFunction(("launcher." + name).str()));
      callback->eraseFromParent();
    }
  return Error::success();
}

void mlir::rowq::hideRunFunctions(Module &host, const Program &program) {
  for (const Signature &function : program.functions)
    host.getFunction(getRunSymbol(function.name))
        ->setLinkage(GlobalValue::InternalLinkage);
}
