//===- Eager.cpp - Functions that no tracer may freeze --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An `Eager` wraps a function of the API. It calls that function directly
// unless PyTorch is watching, and otherwise leaves the call to `_tracers.py`.
// It is native because a Python wrapper would slow a tiny call, and because
// Dynamo would trace into one.
//
//===----------------------------------------------------------------------===//

#include "Guards.h"

#include <structmember.h>

#include <cstddef>

using namespace rowq::python;

namespace {
struct Eager {
  PyObject base;
  vectorcallfunc call;
  PyObject *function;
  /// Takes the same arguments as `function`.
  PyObject *whenWatched;
  PyObject *attributes;
  PyObject *weak;
};

/// Keeps Dynamo from compiling the frames of a call, NumPy's included.
class DynamoPause {
public:
  explicit DynamoPause(nb::handle setCallback)
      : setCallback(setCallback), previous(setCallback(nb::none())) {}
  DynamoPause(const DynamoPause &) = delete;
  DynamoPause &operator=(const DynamoPause &) = delete;
  ~DynamoPause() {
    if (previous.is_none())
      return;
    nb::error_scope keepError;
    Py_XDECREF(PyObject_CallOneArg(setCallback.ptr(), previous.ptr()));
  }

private:
  nb::handle setCallback;
  nb::object previous;
};
} // namespace

static nb::handle torchName, findProbes;
/// Dynamo's switch, then functions of which one is true if PyTorch is watching.
static nb::handle probes;

static bool hasProbes() {
  if (!probes && PyDict_GetItem(PyImport_GetModuleDict(), torchName.ptr()))
    if (nb::object found = findProbes(); !found.is_none())
      probes = found.release();
  return probes.is_valid();
}

static bool isWatched() {
  for (Py_ssize_t i = 1; i < PyTuple_GET_SIZE(probes.ptr()); ++i) {
    nb::object answer =
        nb::steal(PyObject_CallNoArgs(PyTuple_GET_ITEM(probes.ptr(), i)));
    if (!answer)
      throw nb::python_error();
    if (PyObject_IsTrue(answer.ptr()))
      return true;
  }
  return false;
}

static PyObject *call(PyObject *object, PyObject *const *arguments,
                      size_t count, PyObject *keywords) {
  auto *self = reinterpret_cast<Eager *>(object);
  try {
    if (!hasProbes())
      return PyObject_Vectorcall(self->function, arguments, count, keywords);
    DynamoPause pause(PyTuple_GET_ITEM(probes.ptr(), 0));
    return enterPython([&] {
      return PyObject_Vectorcall(isWatched() ? self->whenWatched
                                             : self->function,
                                 arguments, count, keywords);
    });
  } catch (nb::python_error &error) {
    error.restore();
    return nullptr;
  }
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *) {
  PyObject *function = nullptr, *whenWatched = nullptr;
  if (!PyArg_UnpackTuple(arguments, "Eager", 2, 2, &function, &whenWatched))
    return nullptr;
  PyObject *object = type->tp_alloc(type, 0);
  // Like the functions that it wraps, it lasts as long as the process.
  if (auto *self = reinterpret_cast<Eager *>(object)) {
    self->call = call;
    self->function = Py_NewRef(function);
    self->whenWatched = Py_NewRef(whenWatched);
  }
  return Py_XNewRef(object);
}

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *) {
  return instance && instance != Py_None ? PyMethod_New(self, instance)
                                         : Py_NewRef(self);
}

/// Pickles by name, as a function does.
static PyObject *reduce(PyObject *self, PyObject *) {
  return PyObject_GetAttrString(self, "__qualname__");
}

static PyObject *represent(PyObject *self) {
  return PyObject_Repr(reinterpret_cast<Eager *>(self)->function);
}

void rowq::python::bindEager(nb::module_ &module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Eager, call), READONLY, {}},
      {"__dictoffset__", T_PYSSIZET, offsetof(Eager, attributes), READONLY, {}},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Eager, weak), READONLY, {}},
      {}};
  static PyGetSetDef properties[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, {}, {}},
      {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, {}}, {}};
  PyType_Slot slots[] = {
      {Py_tp_new, reinterpret_cast<void *>(create)},
      {Py_tp_call, reinterpret_cast<void *>(PyVectorcall_Call)},
      {Py_tp_descr_get, reinterpret_cast<void *>(bind)},
      {Py_tp_repr, reinterpret_cast<void *>(represent)},
      {Py_tp_members, members},
      {Py_tp_getset, properties},
      {Py_tp_methods, methods},
      {}};
  PyType_Spec spec{"rowq._native.Eager", sizeof(Eager), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL |
                       Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
                   slots};
  module.attr("Eager") = nb::steal(PyType_FromSpec(&spec));

  torchName = PyUnicode_InternFromString("torch");
  module.def("set_probe_finder",
             [](nb::object finder) { findProbes = finder.release(); });
}
