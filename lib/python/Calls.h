//===- Calls.h - Calling into the library from Python ---------------------===//

#ifndef MIL_LIB_PYTHON_CALLS_H
#define MIL_LIB_PYTHON_CALLS_H

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

#include <stdexcept>

namespace mil::python {

/// `mil_mlir.Error`
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Raises if the status is bad.
void check(const absl::Status &status);

template <typename T>
T check(absl::StatusOr<T> result) {
  check(result.status());
  return *std::move(result);
}

/// Runs `work` without the GIL. Python's signal handlers still run, and one
/// that raises, as that of Ctrl-C does, interrupts the work.
void runUnlocked(absl::FunctionRef<void()> work);

/// The same, and raises if the status that `work` gives is bad.
template <typename Work>
auto unlocked(Work work) {
  decltype(work()) result;
  runUnlocked([&] { result = work(); });
  return check(std::move(result));
}

/// Call it once, first. From then on `os.fork` waits for the work of other
/// threads, for a few seconds at most, so that a child inherits no held lock.
void watchThreads();

} // namespace mil::python

#endif // MIL_LIB_PYTHON_CALLS_H
