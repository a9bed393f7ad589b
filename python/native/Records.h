//===- Records.h - Tuples with named fields ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_RECORDS_H
#define ROWQ_RECORDS_H

#include "Native.h"

#include <cstring>
#include <vector>

namespace rowq::python {

/// A type of named tuple, which lives as long as the process. Unlike one from
/// `collections`, it is filled without running Python code.
class Record {
public:
  /// `name` is a literal such as "rowq._native.Signature".
  void define(nb::module_ &module, const char *name,
              std::initializer_list<const char *> fields) {
    std::vector<PyStructSequence_Field> list;
    for (const char *field : fields)
      list.push_back({field, nullptr});
    list.push_back({nullptr, nullptr});
    PyStructSequence_Desc description{name, nullptr, list.data(),
                                      static_cast<int>(fields.size())};
    type = reinterpret_cast<PyObject *>(PyStructSequence_NewType(&description));
    if (!type)
      throw nb::python_error();
    module.attr(std::strrchr(name, '.') + 1) = type;
  }

  template <typename... Fields>
  nb::object operator()(Fields &&...fields) const {
    return type(nb::make_tuple(std::forward<Fields>(fields)...));
  }

private:
  nb::handle type;
};

} // namespace rowq::python

#endif // ROWQ_RECORDS_H
