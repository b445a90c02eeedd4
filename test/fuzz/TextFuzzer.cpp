//===- TextFuzzer.cpp - Fuzzes the reader of MIL text ---------------------===//
//
// Text is refused with a message, or what is printed of it is a fixed point.
//
//===----------------------------------------------------------------------===//

#include "lib/text/Text.h"
#include "test/fuzz/Harness.h"

using namespace mil;

/// Making a context takes longer than most inputs, but it never frees anything.
static mlir::MLIRContext &recentContext() {
  static std::optional<mlir::MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % 1024 == 0)
    context.emplace(mlir::MLIRContext::Threading::DISABLED);
  return *context;
}

static std::optional<std::string> reprint(llvm::StringRef text) {
  mlir::MLIRContext &context = recentContext();
  bool reported = false;
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &) {
    reported = true;
    return mlir::success();
  });
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text),
                             llvm::SMLoc());

  std::string printed;
  llvm::raw_string_ostream os(printed);
  mlir::OwningOpRef<mlir::ModuleOp> program = importMIL(sources, &context);
  if (program && succeeded(exportMIL(*program, os)))
    return printed;
  fuzz::require(reported, "the text was refused without a message\n");
  return std::nullopt;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (std::optional<std::string> once = reprint(fuzz::begin(data, size)))
    fuzz::require(reprint(*once) == once,
                  "the printed text is not a fixed point\n");
  return 0;
}
