//===- CommandLine.h - What the tools' command lines share ----------------===//

#ifndef MIL_TOOLS_COMMON_COMMANDLINE_H
#define MIL_TOOLS_COMMON_COMMANDLINE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/LogicalResult.h"

namespace mil {

/// `--help` shows the options that have `llvm::cl::cat(toolCategory())`.
llvm::cl::OptionCategory &toolCategory();

/// Parses the command line, with `--help`, `--version` and the flags of
/// `limits()`, and exits if it is wrong. LLVM's and MLIR's own options work,
/// but only those in `upstreamShown` are listed. `categories` are further ones
/// of the tool.
void parseCommandLine(
    int argc, char **argv, llvm::StringRef overview,
    llvm::ArrayRef<llvm::StringRef> upstreamShown = {},
    llvm::ArrayRef<const llvm::cl::OptionCategory *> categories = {});

/// Prints `<tool>: error: <message>`, for an error with no place in a model.
llvm::LogicalResult reportError(const llvm::Twine &message);
void reportWarning(const llvm::Twine &message);

/// What `main` returns: 1 if `result` is a failure, or if standard output could
/// not be written.
int exitCode(llvm::LogicalResult result);

} // namespace mil

#endif // MIL_TOOLS_COMMON_COMMANDLINE_H
