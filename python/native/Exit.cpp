//===- Exit.cpp - Daemon threads when Python exits ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Python does not wait for a daemon thread. One that is in the compiler would
// go on while `exit` destroys LLVM's static objects, and one that is in a
// kernel while it shuts down OpenMP.
//
//===----------------------------------------------------------------------===//

#include "Native.h"

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <thread>

#include <pthread.h>
#include <unistd.h>

using namespace rowq::python;
using namespace std::chrono_literals;

static std::atomic<int> callsInProgress = 0;
static thread_local bool mayBeParked = false;
static std::terminate_handler formerHandler = nullptr;
static pthread_t exitingThread;

void rowq::python::park() {
  while (true)
    pause();
}

RowqError *rowq::python::callUnlocked(RowqError *(*function)(void *),
                                      void *data) {
  mayBeParked = true;
  callsInProgress.fetch_add(1, std::memory_order_relaxed);
  PyThreadState *state = PyEval_SaveThread();
  auto resume = [&] {
    callsInProgress.fetch_sub(1, std::memory_order_release);
    enterPython([&] { PyEval_RestoreThread(state); });
  };
  RowqError *error = nullptr;
  try {
    error = function(data);
  } catch (const std::exception &) {
    resume();
    throw;
  }
  resume();
  return error;
}

/// Ends the process with the status that it was given, before any destructor.
static void skipDestructors(int status, void *) {
  if (callsInProgress == 0)
    return;
  std::fflush(nullptr);
  _exit(status);
}

/// Python has shut down, so no call can start. One that runs on and on must not
/// keep the process alive.
static void waitForCalls() {
  auto deadline = std::chrono::steady_clock::now() + 2s;
  while (callsInProgress != 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
  // The handler that is registered last runs first.
  if (callsInProgress != 0)
    on_exit(skipDestructors, nullptr);
}

/// PyTorch lets go of the GIL to describe a tensor or to free a result, and
/// calls `std::terminate` if Python ends the thread there. For the threads that
/// call RowQ, and only once Python has begun to shut down, this stops them
/// instead.
static void parkInsteadOfAborting() {
  formerHandler = std::set_terminate([] {
    if (mayBeParked && !Py_IsInitialized() && !std::current_exception() &&
        pthread_equal(pthread_self(), exitingThread) == 0)
      park();
    formerHandler();
  });
  exitingThread = pthread_self();
}

void rowq::python::watchForExit() {
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function(parkInsteadOfAborting));
  Py_AtExit(waitForCalls);
  pthread_atfork(nullptr, nullptr, [] { callsInProgress = 0; });
}
