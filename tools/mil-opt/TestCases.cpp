//===- TestCases.cpp - Files of test cases, as mlir-opt reads them --------===//

#include "tools/mil-opt/TestCases.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Support/ToolUtilities.h"
#include "tools/common/CommandLine.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace mil {

/// The file's cases. Each starts with as many line breaks as came before it, so
/// that its diagnostics have the file's line numbers.
static std::vector<std::string> splitCases(StringRef text) {
  std::vector<std::string> cases(1);
  size_t lineCount = 0;
  for (StringRef line : llvm::split(text, '\n')) {
    ++lineCount;
    if (line.trim() == kDefaultSplitMarker)
      cases.emplace_back(lineCount, '\n');
    else
      cases.back().append(line).append("\n");
  }
  return cases;
}

static LogicalResult runCase(StringRef text, StringRef path,
                             const TestCaseOptions &options,
                             const DialectRegistry &dialects,
                             function_ref<LogicalResult(ModuleOp)> transform) {
  std::optional<SourceMgrDiagnosticVerifierHandler> verifier;
  bool asExpected = false;
  auto verify = [&] {
    asExpected = verifier && succeeded(verifier->verify());
    verifier.reset();
  };
  LoadOptions load{.dialects = &dialects, .onFailure = verify};
  if (options.verifyDiagnostics)
    load.onContext = [&](MLIRContext &context, llvm::SourceMgr &sources) {
      verifier.emplace(sources, &context);
    };

  std::unique_ptr<Model> model =
      Model::load(llvm::MemoryBuffer::getMemBufferCopy(text, path),
                  std::filesystem::path(path.str()).parent_path(), load);
  bool printed = model && succeeded(transform(model->programs().front())) &&
                 succeeded(printModel(*model, options.format));
  if (model)
    verify();
  // Failing is what a case with expected errors is for.
  return success(options.verifyDiagnostics ? asExpected : printed);
}

LogicalResult runTestCases(StringRef path, const TestCaseOptions &options,
                           const DialectRegistry &dialects,
                           function_ref<LogicalResult(ModuleOp)> transform) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> file = openInputFile(path, &error);
  if (!file)
    return reportError(error);

  std::vector<std::string> cases = options.split
                                       ? splitCases(file->getBuffer())
                                       : std::vector{file->getBuffer().str()};
  bool passed = true;
  llvm::ListSeparator separator("\n// -----\n");
  for (const std::string &text : cases) {
    llvm::outs() << separator;
    passed &= succeeded(runCase(text, file->getBufferIdentifier(), options,
                                dialects, transform));
  }
  return success(passed);
}

} // namespace mil
