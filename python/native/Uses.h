//===- Uses.h - Keeps updates and their readers apart -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_USES_H
#define ROWQ_USES_H

#include "Native.h"

#include <pthread.h>

namespace rowq::python {

/// A use of some memory, for as long as this lives. Its constructor waits for
/// the earlier uses that conflict with it, so nobody waits for ever. The GIL
/// must be held at both ends.
class Use {
public:
  Use(const RowqTensor *tensors, size_t count, bool isUpdate);
  Use(const Use &) = delete;
  Use &operator=(const Use &) = delete;
  ~Use();

private:
  bool isBlocked() const;
  void wait();

  const RowqTensor *tensors;
  size_t count;
  bool isUpdate;
  pthread_t thread = pthread_self();
  Use *earlier;
};

void bindUses(nb::module_ &module);

} // namespace rowq::python

#endif // ROWQ_USES_H
