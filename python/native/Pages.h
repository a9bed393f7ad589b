//===- Pages.h - Reads no more of a mapped file than is needed --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_PAGES_H
#define ROWQ_PAGES_H

#include "Native.h"

namespace rowq::python {

/// Asks for the pages that one kernel is about to read from cold files.
class Pager {
public:
  /// `fetch` is None if the kernel reads its arguments whole. Otherwise it
  /// takes them and asks for the rows. A batch's gives False if none is cold.
  explicit Pager(nb::object fetch) : fetch(std::move(fetch)) {}

  void prepare(const nb::tuple &arguments, const RowqTensor *tensors,
               size_t count);

private:
  nb::object fetch;
  /// A batch's buffer may span cold arrays that are none of its tables. This is
  /// the latest such buffer, and how many arrays had been cold by then.
  Span warmBuffer;
  uint64_t warmSince = 0;
};

void bindPages(nb::module_ &module);

} // namespace rowq::python

#endif // ROWQ_PAGES_H
