//===- Kernel.h - From the operands of an op to a call ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_TORCH_KERNEL_H
#define ROWQ_LIB_TORCH_KERNEL_H

#include "Stack.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <mutex>
#include <shared_mutex>

namespace rowq::torch {

/// Keeps what was made for each text for as long as the process runs.
template <typename T>
class Memo {
public:
  const T &get(llvm::StringRef key, llvm::function_ref<T()> make) {
    {
      std::shared_lock lock(mutex);
      if (auto found = entries.find(key); found != entries.end())
        return found->second;
    }
    // Other threads go on with what they have meanwhile.
    T made = make();
    std::unique_lock lock(mutex);
    return entries.try_emplace(key, std::move(made)).first->second;
  }

private:
  std::shared_mutex mutex;
  llvm::StringMap<T> entries;
};

/// A row format, which ops spell as the JSON list [name, columns, align].
struct Format {
  static const Format &get(llvm::StringRef json);
  static Format parse(const llvm::json::Value &json);

  /// Such as "<int8, columns = 64, align = 1>".
  std::string text;
  int64_t columns, rowBytes;
  std::shared_ptr<const RowqFormat> owner;
  /// A field of `owner` for each separate tensor.
  llvm::SmallVector<RowqField> separate;
};

/// The one function of some IR, compiled for this CPU.
class Kernel {
public:
  static const Kernel &get(llvm::StringRef ir);
  explicit Kernel(llvm::StringRef ir);

  /// The type and shape of each result.
  llvm::SmallVector<RowqTensor, 1>
  infer(llvm::ArrayRef<RowqTensor> arguments) const;
  void run(llvm::ArrayRef<RowqTensor> arguments,
           llvm::MutableArrayRef<RowqTensor> results) const;
  /// The same, with new results.
  Tensors run(llvm::ArrayRef<RowqTensor> arguments) const;

private:
  std::shared_ptr<RowqExecutable> executable;
};

/// One op of the dialect and its operands. Finding its kernel again costs a
/// few short strings, and no parsing.
class Call {
public:
  /// Starts the op's syntax.
  explicit Call(const llvm::Twine &start) { *this << start; }

  Call &operator<<(const llvm::Twine &text);
  /// Adds ` <word>`.
  Call &keyword(llvm::StringRef word);
  /// Adds an operand. Its last sizes are `known`, and the others dynamic.
  Call &operand(const RowqTensor &tensor, llvm::ArrayRef<int64_t> known = {});
  /// Adds ` name(operand)`.
  Call &clause(llvm::StringRef name, const RowqTensor &tensor,
               llvm::ArrayRef<int64_t> known = {});
  Call &clause(llvm::StringRef name, OptionalTensor &tensor);
  /// Adds packed rows, their format and their separate tensors.
  Call &table(Tensor &rows, Tensors &params, const Format &format);

  /// The result has `rank` dimensions, and only its `width` may be static.
  const Kernel &compile(RowqElementType type, int rank, int64_t width) const;
  llvm::ArrayRef<RowqTensor> getArguments() const { return arguments; }

private:
  std::string syntax, parameters, types;
  llvm::SmallVector<RowqTensor, 8> arguments;
};

} // namespace rowq::torch

#endif // ROWQ_LIB_TORCH_KERNEL_H
