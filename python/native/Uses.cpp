//===- Uses.cpp - Keeps updates and the calls that read them apart --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Every call starts and ends with the GIL, which so guards all that is here. A
// call then costs no atomic operation, and looks at no address unless an update
// is under way. Going by addresses covers every view, batch and module of a
// table, none of which know of each other.

#include "Uses.h"

#include <condition_variable>
#include <mutex>

using namespace rowq::python;

namespace {
/// Wakes the uses that wait.
struct Bell {
  std::mutex mutex;
  std::condition_variable rang;
  uint64_t rings = 0;
};
} // namespace

/// Daemon threads may outlive static objects.
static Bell *bell = new Bell;
static Use *latest = nullptr;
static int numUpdates = 0;

Use::Use(const RowqTensor *tensors, size_t count, bool isUpdate)
    : tensors(tensors), count(count), isUpdate(isUpdate), earlier(latest) {
  latest = this;
  numUpdates += isUpdate;
  // Once Python shuts down, the other threads never finish.
  while (numUpdates > 0 && isBlocked() && Py_IsInitialized())
    wait();
}

Use::~Use() {
  for (Use **link = &latest; *link; link = &(*link)->earlier) {
    if (*link == this) {
      *link = earlier;
      break;
    }
  }
  if (numUpdates == 0)
    return;
  numUpdates -= isUpdate;
  std::scoped_lock lock(bell->mutex);
  ++bell->rings;
  bell->rang.notify_all();
}

bool Use::isBlocked() const {
  for (const Use *other = earlier; other; other = other->earlier) {
    // A finalizer may make a call in the middle of its own thread's update.
    if (!(isUpdate || other->isUpdate) || pthread_equal(thread, other->thread))
      continue;
    for (size_t i = 0; i < count; ++i)
      for (size_t j = 0; j < other->count; ++j)
        if (getSpan(tensors[i]).overlaps(getSpan(other->tensors[j])))
          return true;
  }
  return false;
}

void Use::wait() {
  checkUnlocked([seen = bell->rings]() -> RowqError * {
    std::unique_lock lock(bell->mutex);
    bell->rang.wait(lock, [&] { return bell->rings != seen; });
    return nullptr;
  });
}

/// Calls each of `steps` while no other call uses the memory of `objects`. No
/// bytecode runs between the steps, and so no signal handler.
static void runAlone(const nb::tuple &objects, const nb::list &steps) {
  Arrays arrays(objects.size());
  for (nb::handle object : objects)
    if (!arrays.add(object, /*isWritten=*/true))
      nb::raise_type_error("a %s has no memory that can be written",
                           nb::inst_name(object).c_str());
  Use use(arrays.getTensors(), arrays.size(), /*isUpdate=*/true);
  for (nb::handle step : steps)
    if (!nb::steal(
            enterPython([&] { return PyObject_CallNoArgs(step.ptr()); })))
      throw nb::python_error();
}

void rowq::python::bindUses(nb::module_ &module) {
  module.def("run_alone", runAlone);
  // The uses were those of threads that a child does not have.
  pthread_atfork(nullptr, nullptr, [] {
    latest = nullptr;
    numUpdates = 0;
    bell = new Bell;
  });
}
