//===- Guards.h - Checks around the kernels ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_GUARDS_H
#define ROWQ_GUARDS_H

#include "Native.h"

namespace rowq::python {

/// Whether forward-mode AD is on. Only Python can see which tensors are dual.
bool canHaveTangents();

void bindEager(nb::module_ &module);
void bindScans(nb::module_ &module);

} // namespace rowq::python

#endif // ROWQ_GUARDS_H
