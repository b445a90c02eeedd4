//===- Calls.cpp - Calling into the library from Python -------------------===//

#include "lib/python/Calls.h"

#include "absl/cleanup/cleanup.h"
#include "lib/package/Json.h"
#include "lib/support/Interrupt.h"
#include "lib/support/Status.h"

#include <nanobind/nanobind.h>

#include <thread>

namespace nb = nanobind;
using namespace std::chrono_literals;

namespace mil::python {

void check(const absl::Status &status) {
  if (!status.ok())
    throw Error(asUtf8(messageOf(status)));
}

// The GIL guards these.
static int callsRunning = 0;
static int forksWaiting = 0;
/// The thread that gets the signals.
static unsigned long mainThread = 0;

static void letOthersRun() {
  nb::gil_scoped_release release;
  std::this_thread::sleep_for(1ms);
}

/// Leaves the handler's exception set.
static bool hasHandlerRaised() {
  nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

void runUnlocked(absl::FunctionRef<void()> work) {
  while (forksWaiting > 0)
    letOthersRun();
  ++callsRunning;
  absl::Cleanup uncount = [] { --callsRunning; };
  InterruptScope scope([isMain = PyThread_get_thread_ident() == mainThread] {
    return isMain && hasHandlerRaised();
  });
  {
    nb::gil_scoped_release release;
    work();
  }
  if (scope.hasStopped())
    throw nb::python_error();
}

static void beforeFork() {
  ++forksWaiting;
  auto deadline = std::chrono::steady_clock::now() + 3s;
  while (callsRunning > 0 && std::chrono::steady_clock::now() < deadline)
    letOthersRun();
}

static void afterForkInParent() { --forksWaiting; }

static void afterForkInChild() {
  callsRunning = forksWaiting = 0;
  mainThread = PyThread_get_thread_ident();
}

/// Python never drops a hook, so nanobind would report one of its own functions
/// as a leak.
template <void (*Hook)()>
static nb::object asHook() {
  static PyMethodDef method = {"fork_hook",
                               [](PyObject *, PyObject *) {
                                 Hook();
                                 return Py_NewRef(Py_None);
                               },
                               METH_NOARGS};
  return nb::steal(PyCFunction_New(&method, nullptr));
}

void watchThreads() {
  mainThread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = asHook<beforeFork>(),
      nb::arg("after_in_parent") = asHook<afterForkInParent>(),
      nb::arg("after_in_child") = asHook<afterForkInChild>());
}

} // namespace mil::python
