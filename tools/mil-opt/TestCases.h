//===- TestCases.h - Files of test cases, as mlir-opt reads them ----------===//

#ifndef MIL_TOOLS_MIL_OPT_TESTCASES_H
#define MIL_TOOLS_MIL_OPT_TESTCASES_H

#include "tools/common/Output.h"

namespace mil {

struct TestCaseOptions {
  /// `--split-input-file`: lines of `// -----` separate programs.
  bool split = false;
  /// `--verify-diagnostics`: compare them with `expected-error` comments.
  bool verifyDiagnostics = false;
  PrintFormat format = PrintFormat::BriefMLIR;
};

/// Reads each MIL or MLIR program in the text file at `path`, runs `transform`
/// on it and prints it. A failure does not stop those that follow.
mlir::LogicalResult
runTestCases(llvm::StringRef path, const TestCaseOptions &options,
             const mlir::DialectRegistry &dialects,
             llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp)> transform);

} // namespace mil

#endif // MIL_TOOLS_MIL_OPT_TESTCASES_H
