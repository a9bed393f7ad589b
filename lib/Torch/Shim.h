//===- Shim.h - The part of libtorch's stable ABI in use --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// libtorch keeps these functions the same from version 2.10 on. The program
// that loads this library provides them.

#ifndef ROWQ_LIB_TORCH_SHIM_H
#define ROWQ_LIB_TORCH_SHIM_H

#include <cstddef>
#include <cstdint>

namespace rowq::torch {

struct TensorImpl;
struct StringImpl;
struct ListImpl;
struct LibraryImpl;

/// An argument or a result: a number, or a handle that its receiver owns.
using Boxed = uint64_t;
/// Reads its arguments from `stack`, and leaves its results there.
using BoxedFunction = void (*)(Boxed *stack, uint64_t numArguments,
                               uint64_t numResults);
/// 0 is success.
using Status = int32_t;

inline constexpr uint64_t kAbiVersion = uint64_t{2} << 56 | uint64_t{10} << 48;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
Status aoti_torch_library_init_def(const char *space, const char *file,
                                   uint32_t line, LibraryImpl **library);
Status aoti_torch_library_init_impl(const char *space, const char *key,
                                    const char *file, uint32_t line,
                                    LibraryImpl **library);
Status aoti_torch_library_def(LibraryImpl *library, const char *schema);
Status torch_library_impl(LibraryImpl *library, const char *name,
                          BoxedFunction function, uint64_t version);

Status aoti_torch_empty_strided(int64_t rank, const int64_t *sizes,
                                const int64_t *strides, int32_t dtype,
                                int32_t deviceType, int32_t deviceIndex,
                                TensorImpl **tensor);
Status aoti_torch_copy_(TensorImpl *to, TensorImpl *from, int32_t nonBlocking);
Status aoti_torch_delete_tensor_object(TensorImpl *tensor);
Status aoti_torch_get_data_ptr(TensorImpl *tensor, void **data);
Status aoti_torch_get_device_type(TensorImpl *tensor, int32_t *type);
Status aoti_torch_get_dim(TensorImpl *tensor, int64_t *rank);
Status aoti_torch_get_dtype(TensorImpl *tensor, int32_t *dtype);
Status aoti_torch_get_sizes(TensorImpl *tensor, int64_t **sizes);
Status aoti_torch_is_contiguous(TensorImpl *tensor, bool *isContiguous);

Status torch_string_c_str(StringImpl *string, const char **data);
Status torch_string_length(StringImpl *string, size_t *length);
Status torch_delete_string(StringImpl *string);

Status torch_new_list_reserve_size(size_t size, ListImpl **list);
Status torch_list_size(ListImpl *list, size_t *size);
Status torch_list_get_item(ListImpl *list, size_t index, Boxed *item);
Status torch_list_push_back(ListImpl *list, Boxed item);
Status torch_delete_list(ListImpl *list);

int32_t aoti_torch_device_type_cpu();
int32_t aoti_torch_dtype_bool();
int32_t aoti_torch_dtype_int8();
int32_t aoti_torch_dtype_uint8();
int32_t aoti_torch_dtype_int16();
int32_t aoti_torch_dtype_uint16();
int32_t aoti_torch_dtype_int32();
int32_t aoti_torch_dtype_uint32();
int32_t aoti_torch_dtype_int64();
int32_t aoti_torch_dtype_uint64();
int32_t aoti_torch_dtype_float8_e4m3fn();
int32_t aoti_torch_dtype_float8_e5m2();
int32_t aoti_torch_dtype_float16();
int32_t aoti_torch_dtype_bfloat16();
int32_t aoti_torch_dtype_float32();
int32_t aoti_torch_dtype_float64();
}
// NOLINTEND(readability-identifier-naming)

} // namespace rowq::torch

#endif // ROWQ_LIB_TORCH_SHIM_H
