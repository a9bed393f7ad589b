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
};

RowqError *capi::fail(RowqErrorKind kind, const llvm::Twine &message) {
  return new RowqError{kind, message.str()};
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

RowqError *capi::wrap(llvm::Error error) {
  if (!error)
    return nullptr;
  RowqErrorKind kind = RowqErrorValue;
  error = llvm::handleErrors(std::move(error),
                             [&](std::unique_ptr<RuntimeError> payload) {
                               kind = getKind(*payload);
                               return llvm::Error(std::move(payload));
                             });
  return fail(kind, llvm::toString(std::move(error)));
}

RowqErrorKind rowqErrorGetKind(const RowqError *error) { return error->kind; }

const char *rowqErrorGetMessage(const RowqError *error) {
  return error->message.c_str();
}

void rowqErrorDestroy(RowqError *error) { delete error; }

RowqBytes capi::copyBytes(llvm::StringRef bytes) {
  auto *data = static_cast<char *>(llvm::safe_malloc(bytes.size() + 1));
  *llvm::copy(bytes, data) = '\0';
  return {data, bytes.size()};
}

void rowqBytesDestroy(RowqBytes bytes) { std::free(bytes.data); }
