//===- Exhaustion.cpp - Running out of memory or stack --------------------===//
//
// The handlers may not allocate, and run no destructors. Output is staged, so
// they leave what a kill would.
//
//===----------------------------------------------------------------------===//

#include "tools/common/Exhaustion.h"

#include "llvm/Support/ErrorHandling.h"

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <sys/resource.h>
#include <system_error>
#include <tuple>
#include <unistd.h>

namespace mil {

static std::string_view tool;
static uintptr_t stackTop;
static uintptr_t stackSize;
static struct sigaction llvmHandler;
static std::terminate_handler defaultTerminate;

[[noreturn]] static void exitWith(std::string_view message) {
  for (std::string_view part : {tool, {": error: "}, message, {"\n"}})
    std::ignore = write(STDERR_FILENO, part.data(), part.size());
  _exit(EXIT_FAILURE);
}

static void onSegmentationFault(int signal, siginfo_t *info, void *) {
  if (stackTop - reinterpret_cast<uintptr_t>(info->si_addr) < stackSize)
    exitWith("out of stack; the model nests too deeply for what `ulimit -s` "
             "allows");
  sigaction(signal, &llvmHandler, nullptr);
  raise(signal);
}

/// The standard library throws when it cannot start a thread.
static void onTerminate() {
  try {
    if (std::exception_ptr exception = std::current_exception())
      std::rethrow_exception(exception);
  } catch (const std::system_error &error) {
    if (error.code() == std::errc::resource_unavailable_try_again)
      exitWith("out of memory or threads");
  } catch (...) {
    // Any other is a bug, which should abort.
  }
  defaultTerminate();
}

void exitOnExhaustion(std::string_view toolName) {
  tool = toolName;
  // InitLLVM sends a failed `new` here too.
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { exitWith("out of memory"); });
  defaultTerminate = std::set_terminate(onTerminate);

  // The kernel keeps this much unmapped below the stack.
  constexpr rlim_t guardSize = 1 << 20;
  constexpr rlim_t largestStack = rlim_t{1} << 36;
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  stackTop = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  stackSize = std::min(limit.rlim_cur, largestStack) + guardSize;
  struct sigaction handler{};
  handler.sa_sigaction = onSegmentationFault;
  // InitLLVM has set up a stack for handlers.
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &llvmHandler);
}

} // namespace mil
