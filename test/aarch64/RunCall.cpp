//===- RunCall.cpp - Runs the call in a file, and writes it back ----------===//
//
// This is the side that QEMU runs. It has the runtime, and no MLIR or LLVM.
//
//===----------------------------------------------------------------------===//

#include "fmt/format.h"
#include "test/aarch64/Call.h"

#include <dlfcn.h>

using namespace mil;

int main(int argc, char **argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: mil-run-call FILE\n");
    return 1;
  }
  emulation::Call call = emulation::CallFile::read(argv[1]);
  void *library = dlopen(call.library.c_str(), RTLD_NOW);
  for (const std::string &name : call.kernelNames) {
    void *kernel = library ? dlsym(library, name.c_str()) : nullptr;
    if (!kernel) {
      fmt::print(stderr, "error: cannot load the kernel {}\n", name);
      return 1;
    }
    call.plan.kernels.push_back(
        reinterpret_cast<runtime::KernelFunction>(kernel));
  }
  runtime::ThreadPool pool(call.threads);
  runtime::Interpreter interpreter(call.plan, pool, call.maxBytes,
                                   call.maxTrips);
  call.failure = interpreter.run(call.inputs, call.outputs);
  emulation::CallFile::write(argv[1], call);
  return 0;
}
