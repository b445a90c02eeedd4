//===- CommandLine.cpp - What the tools' command lines share --------------===//

#include "tools/common/CommandLine.h"

#include "dialect/Format.h"
#include "lib/support/Limits.h"
#include "tools/common/Exhaustion.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

namespace cl = llvm::cl;
using llvm::StringRef;

namespace mil {

static StringRef toolName;

namespace {

cl::OptionCategory limitCategory("Limits on what a model may ask for");

/// Takes a positive number, which may end in K, M, G or T.
class LimitFlag {
public:
  LimitFlag(StringRef name, int64_t &limit, StringRef what)
      : limit(limit), help(fmt::format("{} (default {})", what, limit)),
        option(name, cl::desc(help), cl::value_desc("N"),
               cl::cat(limitCategory),
               cl::callback([this](const std::string &text) { set(text); })) {}

private:
  void set(StringRef text) {
    size_t power = text.empty()
                       ? StringRef::npos
                       : StringRef("KMGT").find(llvm::toUpper(text.back()));
    bool hasUnit = power != StringRef::npos;
    int64_t unit = hasUnit ? int64_t{1024} << (10 * power) : 1;
    if (text.drop_back(hasUnit).getAsInteger(10, limit) || limit <= 0 ||
        llvm::MulOverflow(limit, unit, limit))
      std::exit(exitCode(reportError(fmt::format(
          "--{} is '{}'; expected a positive number, such as 500 or 32G",
          option.ArgStr, text))));
  }

  int64_t &limit;
  std::string help;
  cl::opt<std::string> option;
};

LimitFlag maxNesting("max-nesting", limits().nesting,
                     "Depth of blocks, types and literals");
LimitFlag maxOps("max-ops", limits().ops, "Ops in one program");
LimitFlag maxAllocation("max-allocation", limits().allocationBytes,
                        "Bytes in use at one time, such as 32G");
LimitFlag maxLoopTrips("max-loop-trips", limits().loopTrips,
                       "Trips of all loops in one call");

} // namespace

cl::OptionCategory &toolCategory() {
  static cl::OptionCategory category("Options");
  return category;
}

void parseCommandLine(int argc, char **argv, StringRef overview,
                      llvm::ArrayRef<StringRef> upstreamShown,
                      llvm::ArrayRef<const cl::OptionCategory *> categories) {
  toolName = llvm::sys::path::filename(argv[0]);
  exitOnExhaustion(toolName);
  // A file size limit or a closed pipe then fails a write, which cleans up, and
  // does not kill.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // A stream that is destroyed with an error aborts, and `--help` calls `exit`.
  // This runs first, since it is registered after the streams are made.
  llvm::outs().flush();
  llvm::errs().flush();
  std::atexit([] {
    if (exitCode(llvm::success()) != EXIT_SUCCESS)
      std::_Exit(EXIT_FAILURE);
    llvm::errs().clear_error();
  });

  static cl::OptionCategory upstreamCategory("Passes, and options from MLIR");
  for (StringRef name : upstreamShown)
    if (cl::Option *option = cl::getRegisteredOptions().lookup(name))
      option->addCategory(upstreamCategory);
  llvm::SmallVector<const cl::OptionCategory *> shown(categories);
  shown.append({&toolCategory(), &limitCategory, &upstreamCategory});
  cl::HideUnrelatedOptions(shown);
  cl::SetVersionPrinter([](llvm::raw_ostream &os) {
    os << fmt::format("{} (mil-mlir) {}, on MLIR {}\n", toolName, MIL_VERSION,
                      LLVM_VERSION_STRING);
  });
  cl::ParseCommandLineOptions(argc, argv, overview);
}

llvm::LogicalResult reportError(const llvm::Twine &message) {
  llvm::WithColor::error(llvm::errs(), toolName) << message << "\n";
  return llvm::failure();
}

void reportWarning(const llvm::Twine &message) {
  llvm::WithColor::warning(llvm::errs(), toolName) << message << "\n";
}

int exitCode(llvm::LogicalResult result) {
  llvm::outs().flush();
  if (std::error_code error = llvm::outs().error()) {
    llvm::outs().clear_error();
    result = reportError("cannot write to standard output: " + error.message());
  }
  return llvm::succeeded(result) ? EXIT_SUCCESS : EXIT_FAILURE;
}

} // namespace mil
