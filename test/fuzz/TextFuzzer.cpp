//===- TextFuzzer.cpp - Fuzzes the reader of MIL text ---------------------===//
//
// Text is refused with a message, or what is printed of it is a fixed point.
//
//===----------------------------------------------------------------------===//

#include "lib/text/Text.h"
#include "test/fuzz/Harness.h"

using namespace mil;

static std::optional<std::string> reprint(llvm::StringRef text) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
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
