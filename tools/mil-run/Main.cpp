//===- Main.cpp - Runs a model on the CPU ---------------------------------===//

#include "lib/support/Status.h"
#include "tools/common/CommandLine.h"
#include "tools/mil-run/Demo.h"
#include "tools/mil-run/Emit.h"
#include "tools/mil-run/Session.h"

#include "llvm/Support/InitLLVM.h"

#include <ctime>

using namespace mil;

static llvm::LogicalResult report(const absl::Status &status) {
  llvm::outs().flush();
  if (!holdsDiagnostics(status))
    return reportError(messageOf(status));
  llvm::errs() << messageOf(status) << '\n';
  return llvm::failure();
}

int main(int argc, char **argv) {
  // The processor time so far went into loading the libraries.
  auto start =
      std::chrono::steady_clock::now() -
      std::chrono::microseconds(std::clock() * 1'000'000 / CLOCKS_PER_SEC);
  llvm::InitLLVM init(argc, argv);
  absl::StatusOr<Flags> flags = parseFlags(argc, argv);
  if (flags.ok() && flags->emit) {
    absl::Status status = printKernels(*flags);
    return exitCode(status.ok() ? llvm::success() : report(status));
  }
  absl::StatusOr<bool> passed = !flags.ok()   ? flags.status()
                                : flags->demo ? runDemo(*flags)
                                              : runSession(*flags, start);
  return exitCode(passed.ok() ? llvm::success(*passed)
                              : report(passed.status()));
}
