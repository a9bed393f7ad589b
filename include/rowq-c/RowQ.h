//===- RowQ.h - The C API -----------------------------------------*- C -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// This header needs only C99; link with libRowQ.so. See docs/c-api.md.
//
// A function that can fail returns null on success, or else an error that the
// caller destroys. It then leaves its out-parameters unspecified. Every destroy
// function accepts null. A module belongs to one thread at a time; everything
// else may be used from many.
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_C_ROWQ_H
#define ROWQ_C_ROWQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-*, performance-enum-size)

/// The major version changes when callers must be rebuilt, the minor one when
/// something is added.
#define ROWQ_API_VERSION_MAJOR 1
#define ROWQ_API_VERSION_MINOR 5

/// Whether this library serves a caller built with these two version macros.
bool rowqSupportsApiVersion(int major, int minor);

/// The release, such as "0.1.0".
const char *rowqGetVersion(void);

//===----------------------------------------------------------------------===//
// Errors and bytes
//===----------------------------------------------------------------------===//

typedef struct RowqError RowqError;

typedef enum RowqErrorKind {
  RowqErrorIndex,
  RowqErrorValue,
  RowqErrorType,
  RowqErrorDevice,
  /// The message holds MLIR's diagnostics, with their source lines.
  RowqErrorCompile,
} RowqErrorKind;

RowqErrorKind rowqErrorGetKind(const RowqError *error);
const char *rowqErrorGetMessage(const RowqError *error);
void rowqErrorDestroy(RowqError *error);

typedef enum RowqSeverity {
  RowqSeverityError,
  RowqSeverityWarning,
  RowqSeverityRemark,
  /// Says more about the nearest diagnostic before it that is no note.
  RowqSeverityNote,
} RowqSeverity;

/// One thing that the compiler has to say.
typedef struct RowqDiagnostic {
  RowqSeverity severity;
  /// "input" for the source that was parsed, or "" if the place is unknown.
  const char *file;
  /// Counted from 1, or 0 if unknown.
  uint32_t line;
  uint32_t column;
  /// Without the place, the severity or the line of source.
  const char *message;
} RowqDiagnostic;

/// The diagnostics of a `RowqErrorCompile` in their order, and null past the
/// last. They live as long as the error.
const RowqDiagnostic *rowqErrorGetDiagnostic(const RowqError *error,
                                             size_t index);

typedef enum RowqRole {
  RowqRoleNone,
  RowqRoleArgument,
  RowqRoleResult,
} RowqRole;

/// What is wrong with one tensor of a call, in parts, so that a caller can use
/// its own names for tensors.
typedef struct RowqTensorProblem {
  RowqRole role;
  size_t index;
  /// What the message says after naming the tensor, such as "overlaps".
  const char *text;
  /// The tensor that the message names after `text`, or `RowqRoleNone`.
  RowqRole otherRole;
  size_t otherIndex;
} RowqTensorProblem;

/// Null unless a call was refused for one of its tensors. Lives as long as the
/// error.
const RowqTensorProblem *rowqErrorGetTensorProblem(const RowqError *error);

/// Text or binary data that the caller owns. A zero byte follows it.
typedef struct RowqBytes {
  char *data;
  size_t size;
} RowqBytes;

void rowqBytesDestroy(RowqBytes bytes);

//===----------------------------------------------------------------------===//
// Modules
//===----------------------------------------------------------------------===//

typedef struct RowqModule RowqModule;

/// Adds rowq and all that its pipelines need to a caller's context. Pass the
/// `ptr` of an `MlirContext`, or an `mlir::MLIRContext *`, from the same shared
/// MLIR library that RowQ uses.
void rowqRegisterDialects(void *mlirContext);

/// Parses and verifies MLIR text or bytecode. The module gets a context of its
/// own if `mlirContext` is null; otherwise that context must outlive it.
RowqError *rowqModuleParse(void *mlirContext, const char *source, size_t size,
                           RowqModule **module);

/// Verifies and copies a caller's module: the `ptr` of an `MlirModule`.
RowqError *rowqModuleCopyFromMlir(const void *mlirModule, RowqModule **module);

/// The `ptr` of an `MlirModule`, valid until the next pipeline runs.
const void *rowqModuleGetMlir(RowqModule *module);

void rowqModuleDestroy(RowqModule *module);

/// The generic form can be read by tools that lack the dialect.
RowqBytes rowqModulePrint(RowqModule *module, bool generic);
RowqError *rowqModuleWriteBytecode(RowqModule *module, RowqBytes *bytecode);

/// A function as the IR has it, whether or not it can be compiled.
typedef struct RowqFunctionInfo {
  const char *name;
  bool isPublic;
  /// Types are as MLIR prints them, such as "tensor<?x64xf32>".
  size_t numArguments;
  const char *const *argumentTypes;
  size_t numResults;
  const char *const *resultTypes;
  /// The names of the ops in its body in the order of its text, nested ones
  /// included. A declaration has none.
  size_t numOps;
  const char *const *ops;
} RowqFunctionInfo;

/// The functions directly in `module` in their order, and null past the last.
/// They are valid until the next pipeline runs.
const RowqFunctionInfo *rowqModuleGetFunction(RowqModule *module, size_t index);

/// Runs passes written as for `rowq-opt --pass-pipeline`; the enclosing
/// "builtin.module()" is optional. On failure the module is as it was.
RowqError *rowqModuleRunPipeline(RowqModule *module, const char *pipeline);

/// All diagnostics of the latest call on `module`, remarks included. The text
/// is valid until the next call.
const char *rowqModuleGetDiagnostics(const RowqModule *module);
/// The same one by one, and null past the last.
const RowqDiagnostic *rowqModuleGetDiagnostic(const RowqModule *module,
                                              size_t index);

/// What `#rowq.row_format` says about one packed row of a plain format.
typedef struct RowqRowFormat {
  /// Such as "u4" or "e4m3".
  const char *code;
  /// "f16", "f32", or "" without parameters.
  const char *paramType;
  int64_t numParams;
  int64_t columns;
  int64_t align;
  int64_t rowBytes;
} RowqRowFormat;

/// `attribute` is such as "#rowq.row_format<int4, columns = 64>". A format that
/// is not plain is an error here; `rowqFormatParse` takes them all.
RowqError *rowqDescribeRowFormat(const char *attribute, RowqRowFormat *format);

//===----------------------------------------------------------------------===//
// Compiling
//===----------------------------------------------------------------------===//

typedef struct RowqExecutable RowqExecutable;

typedef struct RowqCompileOptions {
  /// As for `rowq-compile --target`. Null is "cpu".
  const char *target;
  bool disableFusion;
} RowqCompileOptions;

typedef enum RowqStage {
  RowqStageFused,
  RowqStageLinalg,
  RowqStageVector,
  RowqStageLowered,
  RowqStageLLVMIR,
  RowqStageAssembly,
  RowqStageObject,
} RowqStage;

// These leave the module as it is.

RowqError *rowqModuleEmit(RowqModule *module, RowqStage stage,
                          RowqCompileOptions options, RowqBytes *output);

/// Compiles and loads. Here the target may also be "interpreter".
RowqError *rowqModuleCompile(RowqModule *module, RowqCompileOptions options,
                             RowqExecutable **executable);

/// Compiles to a program that can be stored, and loaded by this build of RowQ.
RowqError *rowqModuleCompileToProgram(RowqModule *module,
                                      RowqCompileOptions options,
                                      RowqBytes *program);

/// A program is machine code: damage is detected, but load only what you trust.
RowqError *rowqProgramLoad(const char *program, size_t size,
                           RowqExecutable **executable);

/// Names everything besides the module that a program depends on: this build,
/// LLVM, the options and the chips at hand.
RowqError *rowqGetCacheKey(RowqCompileOptions options, RowqBytes *key);

/// Where the Python package keeps kernels and tunings, or "" for nowhere.
RowqBytes rowqGetCacheDirectory(void);

/// What `rowq tune` has stored there, as text. A damaged store gives less.
RowqBytes rowqReadStoredTunings(void);

/// Has `module` compile with `tunings`, which a cache's key must then include.
/// They change speed alone, and those that fit no op are ignored.
void rowqModuleSetTunings(RowqModule *module, const char *tunings);

/// The pass pipeline that compiling runs, to repeat a failure in `rowq-opt`.
RowqBytes rowqGetPipelineText(RowqCompileOptions options);

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

typedef enum RowqElementType {
  RowqBool,
  RowqI8,
  RowqU8,
  RowqI16,
  RowqU16,
  RowqI32,
  RowqU32,
  RowqI64,
  RowqU64,
  RowqF8E4M3FN,
  RowqF8E5M2,
  RowqF16,
  RowqBF16,
  RowqF32,
  RowqF64,
} RowqElementType;

/// The NumPy name, such as "uint8", or null if there is no such type.
const char *rowqElementTypeGetName(RowqElementType type);
/// The size in bytes, or 0 if there is no such type.
int64_t rowqElementTypeGetSize(RowqElementType type);

#define ROWQ_MAX_RANK 8
#define ROWQ_DYNAMIC (-1)

/// A dense row-major tensor, aligned to its elements, that the caller owns.
typedef struct RowqTensor {
  void *data;
  RowqElementType type;
  int32_t rank;
  int64_t sizes[ROWQ_MAX_RANK];
} RowqTensor;

/// One argument or result of a function. Sizes may be `ROWQ_DYNAMIC`.
typedef struct RowqTensorSpec {
  RowqElementType type;
  int32_t rank;
  const int64_t *sizes;
  /// A scalar is passed with rank 0, in host memory on every target.
  bool isScalar;
} RowqTensorSpec;

typedef struct RowqSignature {
  const char *name;
  size_t numArguments;
  const RowqTensorSpec *arguments;
  size_t numResults;
  const RowqTensorSpec *results;
} RowqSignature;

/// One call of a function. Fields that do not apply are zero.
typedef struct RowqCall {
  size_t function;
  size_t numArguments;
  const RowqTensor *arguments;
  size_t numResults;
  RowqTensor *results;
  /// For a GPU target: the device that holds the tensors, and a `CUstream`.
  int device;
  void *stream;
  /// Bit i says that argument i spans separate allocations and is read only
  /// within them, so a result may lie in a gap.
  uint64_t scatteredArguments;
} RowqCall;

size_t rowqExecutableGetNumFunctions(const RowqExecutable *executable);
/// Lives as long as the executable. Null if there is no such function.
const RowqSignature *
rowqExecutableGetSignature(const RowqExecutable *executable, size_t function);

/// Fails if the function reads that argument as packed rows in another format
/// than `attribute`, which is as for `rowqDescribeRowFormat`. Alignment is left
/// to the check of sizes in each call.
RowqError *rowqExecutableCheckRowFormat(const RowqExecutable *executable,
                                        size_t function, size_t argument,
                                        const char *attribute);

/// Checks the arguments, and sets the type and shape of each result.
RowqError *rowqExecutableInferResults(const RowqExecutable *executable,
                                      const RowqCall *call);

/// Checks all tensors and runs. On a GPU the work is only queued, and a fault
/// comes out of `rowqDeviceSynchronize` or of this thread's later call on that
/// stream.
RowqError *rowqExecutableInvoke(const RowqExecutable *executable,
                                const RowqCall *call);

void rowqExecutableDestroy(RowqExecutable *executable);

/// The most threads that any later call on the CPU may use.
RowqError *rowqSetNumThreads(int64_t count);
int rowqGetNumThreads(void);

//===----------------------------------------------------------------------===//
// Formats
//===----------------------------------------------------------------------===//

// These two structs come from the library alone, so later versions may add
// members at their ends. docs/formats.md lists the formats.

/// What `#rowq.row_format` says about a table.
typedef struct RowqFormat {
  /// The attribute's text without the columns and the alignment, such as "q4_k"
  /// or "ort_int4, group = 32, scale = f16".
  const char *spelling;
  /// The same without the help of a preset: "codes = ...".
  const char *fields;
  int64_t columns;
  int64_t align;
  int64_t rowBytes;
  /// A row is whole blocks and then padding. It may be just one block.
  int64_t blockColumns;
  int64_t blockBytes;
  /// Whether its rows can be packed, unpacked and repacked.
  bool isPlain;
  /// Whether `rowq.quantize_rowwise` can make its rows.
  bool isWritable;
} RowqFormat;

/// The codes of a format, or one factor of a parameter.
typedef struct RowqField {
  /// "codes", "zero", "scale" or "bias".
  const char *role;
  /// "row", or the name of a separate tensor: "scale", "tensor_scale",
  /// "zero_point" or "bias".
  const char *place;
  /// What an entry is, such as "u4", "e8m0" or "f16".
  const char *number;
  int64_t bits;
  /// What is subtracted from an unsigned entry: 0, or half its range.
  int64_t offset;
  /// Whether an entry instead picks its value from a list.
  bool isListed;
  /// How many columns share an entry. The last group of a row may be short.
  int64_t group;
  /// How many rows share an entry, or `ROWQ_DYNAMIC` if all do.
  int64_t height;
  /// The byte of its row in which the first entry starts.
  int64_t firstByte;
  /// The tensor that holds the field. With rank 2, it has `width` elements for
  /// every `height` rows. With rank 0, it is one entry for the whole table.
  RowqElementType type;
  int32_t rank;
  int64_t width;
} RowqField;

/// `attribute` is such as "#rowq.row_format<q4_k, columns = 512>".
RowqError *rowqFormatParse(const char *attribute, const RowqFormat **format);
void rowqFormatDestroy(const RowqFormat *format);

// A field lives as long as its format, and is null past the last one.

/// Field 0 is the codes.
const RowqField *rowqFormatGetField(const RowqFormat *format, size_t index);
/// A field for each separate tensor, in the order in which ops take them.
const RowqField *rowqFormatGetSeparate(const RowqFormat *format, size_t index);

/// The spelling of a preset, with "..." for each value that it leaves open, or
/// null past the last one. Presets with other separate tensors may share a
/// name.
const char *rowqGetPreset(size_t index);

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

typedef struct RowqDevice RowqDevice;

/// `driver` is "cuda" or "vulkan". The device lives as long as the process.
RowqError *rowqDeviceGet(const char *driver, int ordinal, RowqDevice **device);

/// The device that this thread has made current, as `cudaSetDevice` does, or
/// else 0. The target "cuda" means this one.
RowqError *rowqGetCurrentDevice(const char *driver, int *ordinal);

RowqBytes rowqDeviceGetName(RowqDevice *device);
/// The target that suits the device best, such as "cuda:sm_90".
RowqBytes rowqDeviceGetTarget(RowqDevice *device);

// A null stream is the default one.

RowqError *rowqDeviceAllocate(RowqDevice *device, int64_t bytes, void *stream,
                              void **address);
/// Releases `address` once the work queued so far is done.
RowqError *rowqDeviceDeallocate(RowqDevice *device, void *address,
                                void *stream);
/// Host memory that a CUDA device's kernels can use at the same address.
RowqError *rowqDeviceAllocatePinned(RowqDevice *device, int64_t bytes,
                                    void **address);
/// Waits for all streams, and releases such memory.
RowqError *rowqDeviceDeallocatePinned(RowqDevice *device, void *address);
/// These copy after the work queued so far, and wait for the copy.
RowqError *rowqDeviceUpload(RowqDevice *device, void *to, const void *from,
                            int64_t bytes, void *stream);
RowqError *rowqDeviceDownload(RowqDevice *device, void *to, const void *from,
                              int64_t bytes, void *stream);

/// Waits for all streams, and leaves their faults where they are.
RowqError *rowqDeviceWait(RowqDevice *device);

// A fault belongs to the thread that made the call, and that of a graph to the
// thread that captured it. The next two functions also report the faults of
// threads that have ended. To a thread that has made no call, they report those
// of any graph, and of any call on the `stream` given unless that is null.

/// Returns and clears a fault of this thread's calls on any stream, if any.
RowqError *rowqDeviceTakeFault(RowqDevice *device);
/// Waits for `stream`, then takes any fault of this thread's calls there, or of
/// its graphs.
RowqError *rowqDeviceSynchronize(RowqDevice *device, void *stream);
/// Waits for this thread's latest call, which was on `stream`, and takes its
/// fault. Unless its results are watched, that may be the fault of an earlier
/// call of this thread on `stream`.
RowqError *rowqDeviceFinishCall(RowqDevice *device, void *stream);
/// Leaves the faults of this thread's calls so far to whichever thread asks
/// next, as the thread's end does.
void rowqDisownFaults(void);

/// Watches memory from `rowqDeviceAllocate` until it is released. If a call on
/// the default stream has all its results in watched memory, no later call
/// reports its fault. That stays with the results, and passes to watched memory
/// that is computed from them.
void rowqDeviceWatch(RowqDevice *device, const void *address, int64_t bytes);
/// Waits for the default stream, and gives the fault that stays with the
/// watched memory at `address`, to any thread and each time.
RowqError *rowqDeviceCheck(RowqDevice *device, const void *address);

// NOLINTEND(modernize-*, performance-enum-size)

#ifdef __cplusplus
}
#endif

#endif // ROWQ_C_ROWQ_H
