//===- Stack.cpp - Values to and from libtorch ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stack.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/bit.h"

#include <array>
#include <stdexcept>

using namespace rowq::torch;

static void check(Status status) {
  if (status != 0)
    throw std::runtime_error("RowQ: a call of libtorch has failed");
}

void rowq::torch::refuse(const llvm::Twine &reason) {
  throw std::invalid_argument(("RowQ: " + reason).str());
}

/// libtorch's code for each `RowqElementType`.
static llvm::ArrayRef<int32_t> getCodes() {
  static const std::array<int32_t, RowqF64 + 1> codes = {
      aoti_torch_dtype_bool(),        aoti_torch_dtype_int8(),
      aoti_torch_dtype_uint8(),       aoti_torch_dtype_int16(),
      aoti_torch_dtype_uint16(),      aoti_torch_dtype_int32(),
      aoti_torch_dtype_uint32(),      aoti_torch_dtype_int64(),
      aoti_torch_dtype_uint64(),      aoti_torch_dtype_float8_e4m3fn(),
      aoti_torch_dtype_float8_e5m2(), aoti_torch_dtype_float16(),
      aoti_torch_dtype_bfloat16(),    aoti_torch_dtype_float32(),
      aoti_torch_dtype_float64()};
  return codes;
}

RowqElementType DType::get() const {
  llvm::ArrayRef<int32_t> codes = getCodes();
  const int32_t *found = llvm::find(codes, code);
  if (found == codes.end())
    refuse("no op takes libtorch's dtype number " + llvm::Twine(code));
  return static_cast<RowqElementType>(found - codes.begin());
}

Tensor Tensor::allocate(RowqElementType type, llvm::ArrayRef<int64_t> sizes) {
  llvm::SmallVector<int64_t> strides(sizes.size(), 1);
  for (size_t dim = sizes.size(); dim-- > 1;)
    strides[dim - 1] = strides[dim] * std::max<int64_t>(sizes[dim], 1);
  TensorImpl *impl = nullptr;
  check(aoti_torch_empty_strided(static_cast<int64_t>(sizes.size()),
                                 sizes.data(), strides.data(), getCodes()[type],
                                 aoti_torch_device_type_cpu(), 0, &impl));
  return Tensor(impl);
}

RowqTensor Tensor::view() {
  int32_t device = 0;
  DType dtype{};
  int64_t rank = 0, *sizes = nullptr;
  bool isContiguous = false;
  check(aoti_torch_get_device_type(impl.get(), &device));
  if (device != aoti_torch_device_type_cpu())
    refuse("without Python, the ops take only tensors on the CPU");
  check(aoti_torch_get_dim(impl.get(), &rank));
  if (rank > ROWQ_MAX_RANK)
    refuse("a tensor has " + llvm::Twine(rank) + " dimensions, but at most " +
           llvm::Twine(ROWQ_MAX_RANK) + " work");
  check(aoti_torch_get_dtype(impl.get(), &dtype.code));
  check(aoti_torch_get_sizes(impl.get(), &sizes));
  check(aoti_torch_is_contiguous(impl.get(), &isContiguous));
  RowqTensor view{nullptr, dtype.get(), static_cast<int32_t>(rank), {}};
  std::copy_n(sizes, rank, view.sizes);
  if (!isContiguous) {
    Tensor dense = allocate(view.type, {view.sizes, view.sizes + rank});
    check(aoti_torch_copy_(dense.impl.get(), impl.get(), 0));
    *this = std::move(dense);
  }
  check(aoti_torch_get_data_ptr(impl.get(), &view.data));
  return view;
}

Boxed Tensor::box() && { return llvm::bit_cast<Boxed>(impl.release()); }

// A number narrower than a `Boxed` is in its low bytes.
void rowq::torch::unbox(Boxed boxed, bool &value) { value = boxed & 0xff; }

void rowq::torch::unbox(Boxed boxed, int64_t &value) {
  value = static_cast<int64_t>(boxed);
}

void rowq::torch::unbox(Boxed boxed, DType &value) {
  value.code = static_cast<int32_t>(boxed);
}

void rowq::torch::unbox(Boxed boxed, std::string &value) {
  auto *string = llvm::bit_cast<StringImpl *>(boxed);
  const char *data = nullptr;
  size_t length = 0;
  check(torch_string_c_str(string, &data));
  check(torch_string_length(string, &length));
  value.assign(data, length);
  check(torch_delete_string(string));
}

std::vector<Boxed> rowq::torch::unboxList(Boxed boxed) {
  auto *list = llvm::bit_cast<ListImpl *>(boxed);
  size_t size = 0;
  check(torch_list_size(list, &size));
  std::vector<Boxed> items(size);
  for (auto [index, item] : llvm::enumerate(items))
    check(torch_list_get_item(list, index, &item));
  check(torch_delete_list(list));
  return items;
}

std::optional<Boxed> rowq::torch::unboxOptional(Boxed boxed) {
  std::unique_ptr<Boxed> inner(llvm::bit_cast<Boxed *>(boxed));
  return inner ? std::optional(*inner) : std::nullopt;
}

Tensor rowq::torch::unboxTensor(Boxed boxed) {
  return Tensor(llvm::bit_cast<TensorImpl *>(boxed));
}

Boxed rowq::torch::boxList(Tensors tensors) {
  ListImpl *list = nullptr;
  check(torch_new_list_reserve_size(tensors.size(), &list));
  for (Tensor &tensor : tensors)
    check(torch_list_push_back(list, std::move(tensor).box()));
  return llvm::bit_cast<Boxed>(list);
}
