//===- Module.cpp - Modules, executables and devices in Python ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Records.h"

#include <cstring>

using namespace rowq::python;

namespace {
struct Module {
  struct Deleter {
    void operator()(RowqModule *module) const { rowqModuleDestroy(module); }
  };
  std::unique_ptr<RowqModule, Deleter> handle;
};
} // namespace

static nb::handle diagnosticError, deviceError;
static Record diagnosticRecord, problemRecord, specRecord, signatureRecord,
    functionRecord;

/// Diagnostics quote their input, which need not be UTF-8.
static nb::str decode(const char *text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(
      text, static_cast<Py_ssize_t>(std::strlen(text)), "replace"));
}

static nb::handle getExceptionType(RowqErrorKind kind) {
  switch (kind) {
  case RowqErrorIndex:
    return PyExc_IndexError;
  case RowqErrorType:
    return PyExc_TypeError;
  case RowqErrorDevice:
    return deviceError;
  case RowqErrorCompile:
    return diagnosticError;
  default:
    return PyExc_ValueError;
  }
}

/// `get` is the C API's way to the diagnostics of `owner`.
template <typename Owner>
static nb::tuple listDiagnostics(const RowqDiagnostic *(*get)(const Owner *,
                                                              size_t),
                                 const Owner *owner) {
  static constexpr const char *kSeverities[] = {"error", "warning", "remark",
                                                "note"};
  nb::list list;
  while (const RowqDiagnostic *next = get(owner, list.size()))
    list.append(diagnosticRecord(kSeverities[next->severity],
                                 decode(next->file), next->line, next->column,
                                 decode(next->message)));
  return nb::tuple(list);
}

static nb::object describeProblem(const RowqTensorProblem &problem) {
  static constexpr const char *kRoles[] = {"", "argument", "result"};
  return problemRecord(kRoles[problem.role], problem.index, problem.text,
                       kRoles[problem.otherRole], problem.otherIndex);
}

void rowq::python::check(RowqError *error) {
  if (!error)
    return;
  std::unique_ptr<RowqError, void (*)(RowqError *)> owner(error,
                                                          rowqErrorDestroy);
  nb::handle type = getExceptionType(rowqErrorGetKind(error));
  nb::object exception = type(decode(rowqErrorGetMessage(error)));
  if (rowqErrorGetKind(error) == RowqErrorCompile)
    exception.attr("records") = listDiagnostics(rowqErrorGetDiagnostic, error);
  if (const RowqTensorProblem *problem = rowqErrorGetTensorProblem(error))
    exception.attr("_tensor_problem") = describeProblem(*problem);
  PyErr_SetObject(type.ptr(), exception.ptr());
  throw nb::python_error();
}

static nb::bytes takeBytes(RowqBytes bytes) {
  nb::bytes result(bytes.data, bytes.size);
  rowqBytesDestroy(bytes);
  return result;
}

static nb::str takeText(RowqBytes bytes) {
  nb::str result = decode(bytes.data);
  rowqBytesDestroy(bytes);
  return result;
}

/// Calls `function`, without the GIL, for the value that it puts out.
template <typename T, typename Function, typename... Arguments>
static T produce(Function function, Arguments... arguments) {
  T result{};
  checkUnlocked([&] { return function(arguments..., &result); });
  return result;
}

static nb::tuple decodeAll(const char *const *texts, size_t count) {
  nb::list list;
  for (size_t i = 0; i < count; ++i)
    list.append(decode(texts[i]));
  return nb::tuple(list);
}

static nb::tuple listFunctions(Module &module) {
  nb::list list;
  while (const RowqFunctionInfo *next =
             rowqModuleGetFunction(module.handle.get(), list.size()))
    list.append(
        functionRecord(decode(next->name), next->isPublic,
                       decodeAll(next->argumentTypes, next->numArguments),
                       decodeAll(next->resultTypes, next->numResults),
                       decodeAll(next->ops, next->numOps)));
  return nb::tuple(list);
}

static void bindModule(nb::module_ &module) {
  nb::class_<Module>(module, "Module")
      .def("__init__",
           [](Module *self, const nb::bytes &source) {
             auto *parsed = produce<RowqModule *>(
                 rowqModuleParse, nullptr, source.c_str(), source.size());
             new (self) Module{{parsed, {}}};
           })
      .def("print",
           [](Module &self, bool generic) {
             return takeText(rowqModulePrint(self.handle.get(), generic));
           })
      .def("bytecode",
           [](Module &self) {
             return takeBytes(produce<RowqBytes>(rowqModuleWriteBytecode,
                                                 self.handle.get()));
           })
      .def("diagnostics",
           [](Module &self) {
             return decode(rowqModuleGetDiagnostics(self.handle.get()));
           })
      .def("records",
           [](Module &self) {
             return listDiagnostics(rowqModuleGetDiagnostic, self.handle.get());
           })
      .def("functions", listFunctions)
      .def("run",
           [](Module &self, const char *pipeline) {
             checkUnlocked([&] {
               return rowqModuleRunPipeline(self.handle.get(), pipeline);
             });
           })
      .def("set_tunings",
           [](Module &self, const char *tunings) {
             rowqModuleSetTunings(self.handle.get(), tunings);
           })
      .def("emit",
           [](Module &self, int stage, const char *target, bool fuse) {
             return takeBytes(
                 produce<RowqBytes>(rowqModuleEmit, self.handle.get(),
                                    static_cast<RowqStage>(stage),
                                    RowqCompileOptions{target, !fuse}));
           })
      .def("compile",
           [](Module &self, const char *target, bool fuse) {
             return Executable{{produce<RowqExecutable *>(
                                    rowqModuleCompile, self.handle.get(),
                                    RowqCompileOptions{target, !fuse}),
                                {}}};
           })
      .def("compile_to_program", [](Module &self, const char *target,
                                    bool fuse) {
        return takeBytes(produce<RowqBytes>(rowqModuleCompileToProgram,
                                            self.handle.get(),
                                            RowqCompileOptions{target, !fuse}));
      });

  module.def("cache_key", [](const char *target, bool fuse) {
    return takeBytes(
        produce<RowqBytes>(rowqGetCacheKey, RowqCompileOptions{target, !fuse}));
  });
  module.def("cache_directory",
             [] { return takeBytes(rowqGetCacheDirectory()); });
  module.def("stored_tunings",
             [] { return takeText(rowqReadStoredTunings()); });
  module.def("pipeline_text", [](const char *target, bool fuse) {
    return takeText(rowqGetPipelineText({target, !fuse}));
  });
}

static nb::list listSpecs(const RowqTensorSpec *specs, size_t count) {
  nb::list list;
  for (size_t i = 0; i < count; ++i)
    list.append(specRecord(rowqElementTypeGetName(specs[i].type),
                           makeShape(specs[i].sizes, specs[i].rank),
                           specs[i].isScalar));
  return list;
}

static void bindExecutable(nb::module_ &module) {
  nb::class_<Executable>(module, "Executable", nb::is_weak_referenceable())
      .def("__init__",
           [](Executable *self, const nb::bytes &program) {
             auto *loaded = produce<RowqExecutable *>(
                 rowqProgramLoad, program.c_str(), program.size());
             new (self) Executable{{loaded, {}}};
           })
      .def("check_row_format",
           [](const Executable &self, size_t function, size_t argument,
              const char *attribute) {
             check(rowqExecutableCheckRowFormat(self.handle.get(), function,
                                                argument, attribute));
           })
      .def("signatures", [](const Executable &self) {
        nb::list list;
        while (const RowqSignature *signature =
                   rowqExecutableGetSignature(self.handle.get(), list.size()))
          list.append(signatureRecord(
              decode(signature->name),
              listSpecs(signature->arguments, signature->numArguments),
              listSpecs(signature->results, signature->numResults)));
        return list;
      });

  module.def("set_num_threads",
             [](int64_t count) { check(rowqSetNumThreads(count)); });
  module.def("get_num_threads", rowqGetNumThreads);
}

NB_MODULE(_native, module) {
  if (!rowqSupportsApiVersion(ROWQ_API_VERSION_MAJOR, ROWQ_API_VERSION_MINOR))
    nb::raise("libRowQ %s does not match this module", rowqGetVersion());
  // Cached kernels are meant to last until the process ends.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = rowqGetVersion();

  diagnosticError = PyErr_NewException("rowq._native.DiagnosticError",
                                       PyExc_ValueError, nullptr);
  deviceError = PyErr_NewExceptionWithDoc(
      "rowq.DeviceError", "A GPU or its driver is missing or has failed.",
      PyExc_RuntimeError, nullptr);
  nb::setattr(diagnosticError, "records", nb::tuple());
  module.attr("DiagnosticError") = diagnosticError;
  module.attr("DeviceError") = deviceError;

  diagnosticRecord.define(module, "rowq._native.Diagnostic",
                          {"severity", "file", "line", "column", "message"});
  functionRecord.define(module, "rowq._native.FunctionInfo",
                        {"name", "is_public", "arguments", "results", "ops"});
  problemRecord.define(
      module, "rowq._native.TensorProblem",
      {"role", "number", "text", "other_role", "other_number"});
  specRecord.define(module, "rowq._native.TensorSpec",
                    {"dtype", "shape", "is_scalar"});
  signatureRecord.define(module, "rowq._native.Signature",
                         {"name", "arguments", "results"});

  watchForExit();
  bindArrays(module);
  bindTorch(module);
  bindCalls(module);
  bindModule(module);
  bindExecutable(module);
  bindDevice(module);
  bindFormats(module);
}
