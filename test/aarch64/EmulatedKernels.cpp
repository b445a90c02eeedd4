//===- EmulatedKernels.cpp - Compiles here, and runs under QEMU -----------===//
//
// Linked into a copy of mil-run, these definitions take the place of the
// library's, and hand each call to the `mil-run-call` on the path. So AArch64's
// kernels are tested without cross-building the compiler, or emulating it.
//
//===----------------------------------------------------------------------===//

#include "lib/jit/KernelLinker.h"
#include "lib/support/Status.h"
#include "passes/codegen/target/Target.h"
#include "test/aarch64/Call.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"

#include <filesystem>

namespace mil {
namespace {

/// Plans point to these in place of code.
struct Kernel {
  std::string folder, name;
};

struct Library {
  ~Library() { std::filesystem::remove_all(folder.c_str()); }

  llvm::SmallString<64> folder;
  std::vector<Kernel> kernels;
};

void runProgram(const std::vector<std::string> &command) {
  auto words = llvm::to_vector_of<llvm::StringRef>(command);
  auto program = llvm::sys::findProgramByName(words[0]);
  if (!program || llvm::sys::ExecuteAndWait(*program, words) != 0)
    llvm::reportFatalUsageError(words[0] + " failed");
}

} // namespace

absl::Status codegen::checkRunsHere(const Target &target) {
  return target.triple.starts_with("aarch64")
             ? absl::OkStatus()
             : invalid("code for '{}' cannot run on this machine", target.cpu);
}

absl::StatusOr<LinkedKernels>
linkKernels(absl::Span<const std::string> names,
            absl::Span<const std::string> objects) {
  auto library = std::make_shared<Library>();
  if (llvm::sys::fs::createUniqueDirectory("mil-kernels", library->folder))
    return invalid("cannot make a folder for the kernels");
  std::string folder(library->folder);
  std::vector<std::string> command = {"ld.lld-22", "-shared", "-o",
                                      folder + "/kernels.so"};
  for (size_t i = 0; i < names.size(); ++i) {
    library->kernels.push_back({folder, names[i]});
    command.push_back(fmt::format("{}/{}.o", folder, i));
    std::ofstream(command.back()) << objects[i];
  }
  if (!names.empty())
    runProgram(command);
  LinkedKernels linked;
  for (Kernel &kernel : library->kernels)
    linked.functions.push_back(
        reinterpret_cast<runtime::KernelFunction>(&kernel));
  linked.owner = library;
  return linked;
}

std::optional<runtime::RunFailure>
runtime::Interpreter::run(absl::Span<const Tensor> inputs,
                          std::vector<Tensor> &outputs,
                          std::vector<LaunchTiming> * /*timings*/) {
  emulation::Call call{.plan = plan,
                       .threads = pool.size(),
                       .maxBytes = maxBytes,
                       .maxTrips = maxTrips,
                       .inputs = {inputs.begin(), inputs.end()}};
  for (KernelFunction function : plan.kernels) {
    const auto *kernel = reinterpret_cast<const Kernel *>(function);
    call.library = kernel->folder + "/kernels.so";
    call.kernelNames.push_back(kernel->name);
  }
  llvm::SmallString<64> path;
  llvm::sys::fs::createUniquePath("mil-call-%%%%%%%%", path,
                                  /*MakeAbsolute=*/true);
  llvm::FileRemover remover(path);
  emulation::CallFile::write(path.c_str(), call);
  runProgram({"mil-run-call", path.c_str()});
  call = emulation::CallFile::read(path.c_str());
  for (auto [port, state, updated] :
       llvm::zip(plan.inputs, inputs, call.inputs))
    if (port.finalSlot >= 0)
      std::copy_n(updated.bytes(), updated.byteSize(), state.bytes());
  outputs = call.outputs;
  return call.failure;
}

} // namespace mil
