//===- Support.cpp - Errors and owned bytes -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include "llvm/Support/MemAlloc.h"

using namespace mlir::rowq;

struct RowqError {
  RowqErrorKind kind;
  std::string message;
  capi::Diagnostics diagnostics = {};
  RowqTensorProblem problem = {};
  /// What `problem` points to.
  std::string problemText = {};
};

void capi::Diagnostics::add(RowqSeverity severity, llvm::StringRef file,
                            uint32_t line, uint32_t column,
                            std::string message) {
  auto entry = std::make_shared<Entry>(Entry{file.str(), std::move(message)});
  entry->view = {severity, entry->file.c_str(), line, column,
                 entry->message.c_str()};
  entries.push_back(std::move(entry));
}

RowqError *capi::fail(RowqErrorKind kind, const llvm::Twine &message,
                      Diagnostics diagnostics) {
  return new RowqError{kind, message.str(), std::move(diagnostics)};
}

static RowqErrorKind getKind(const RuntimeError &error) {
  switch (error.getKind()) {
  case RuntimeError::Kind::Index:
    return RowqErrorIndex;
  case RuntimeError::Kind::Value:
    return RowqErrorValue;
  case RuntimeError::Kind::Type:
    return RowqErrorType;
  case RuntimeError::Kind::Device:
    return RowqErrorDevice;
  }
  llvm_unreachable("unknown error kind");
}

static void keepProblem(RowqError &result, const TensorError &error) {
  auto getRole = [](TensorError::Id id) {
    return id.isResult ? RowqRoleResult : RowqRoleArgument;
  };
  result.problemText = error.problem;
  result.problem = {getRole(error.tensor), error.tensor.index,
                    result.problemText.c_str(),
                    error.other ? getRole(*error.other) : RowqRoleNone,
                    error.other ? error.other->index : 0};
}

RowqError *capi::wrap(llvm::Error error) {
  if (!error)
    return nullptr;
  RowqError *result = fail(RowqErrorValue, "");
  error = llvm::handleErrors(
      std::move(error), [&](std::unique_ptr<RuntimeError> payload) {
        result->kind = getKind(*payload);
        if (payload->isA(TensorError::classID()))
          keepProblem(*result, static_cast<const TensorError &>(*payload));
        return llvm::Error(std::move(payload));
      });
  result->message = llvm::toString(std::move(error));
  return result;
}

RowqErrorKind rowqErrorGetKind(const RowqError *error) { return error->kind; }

const char *rowqErrorGetMessage(const RowqError *error) {
  return error->message.c_str();
}

const RowqDiagnostic *rowqErrorGetDiagnostic(const RowqError *error,
                                             size_t index) {
  return error->diagnostics.get(index);
}

const RowqTensorProblem *rowqErrorGetTensorProblem(const RowqError *error) {
  return error->problem.role == RowqRoleNone ? nullptr : &error->problem;
}

void rowqErrorDestroy(RowqError *error) { delete error; }

RowqBytes capi::copyBytes(llvm::StringRef bytes) {
  auto *data = static_cast<char *>(llvm::safe_malloc(bytes.size() + 1));
  *llvm::copy(bytes, data) = '\0';
  return {data, bytes.size()};
}

void rowqBytesDestroy(RowqBytes bytes) { std::free(bytes.data); }
