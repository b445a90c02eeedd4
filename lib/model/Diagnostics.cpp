//===- Diagnostics.cpp - Prints diagnostics with their source lines -------===//

#include "lib/model/Diagnostics.h"

#include "fmt/format.h"

using namespace mlir;
using llvm::SourceMgr;

namespace mil {

static SourceMgr::DiagKind kindOf(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Note:
    return SourceMgr::DK_Note;
  case DiagnosticSeverity::Warning:
    return SourceMgr::DK_Warning;
  case DiagnosticSeverity::Remark:
    return SourceMgr::DK_Remark;
  case DiagnosticSeverity::Error:
    break;
  }
  return SourceMgr::DK_Error;
}

/// The line of the place, if its file is loaded.
static std::optional<StringRef> lineAt(FileLineColLoc place,
                                       SourceMgr &sources) {
  for (unsigned id = 1; id <= sources.getNumBuffers() && place.getLine() > 0;
       ++id) {
    const llvm::MemoryBuffer *buffer = sources.getMemoryBuffer(id);
    if (buffer->getBufferIdentifier() != place.getFilename().getValue())
      continue;
    if (const char *start =
            sources.FindLocForLineAndColumn(id, place.getLine(), 1)
                .getPointer())
      return StringRef(start, buffer->getBufferEnd() - start)
          .take_until([](char c) { return c == '\n' || c == '\r'; });
  }
  return std::nullopt;
}

static void printExcerpt(StringRef line, size_t column, raw_ostream &stream) {
  constexpr size_t reach = 160;
  column = std::min(column, line.size());
  size_t start = column > reach ? column - reach / 2 : 0;
  std::string before = (start ? "..." : "") + line.slice(start, column).str();
  std::string text = before + line.substr(column, reach).str();
  if (column + reach < line.size())
    text += "...";
  // Control characters would move the caret, or command the terminal.
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  auto startsCharacter = [](unsigned char c) { return (c & 0xc0) != 0x80; };
  stream << text << '\n';
  stream.indent(llvm::count_if(before, startsCharacter)) << "^\n";
}

static void printOne(const Diagnostic &diagnostic, bool withLine,
                     SourceMgr &sources, raw_ostream &stream) {
  auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  std::string prefix = place ? place.getFilename().str() : "";
  if (place && place.getLine() > 0)
    prefix += fmt::format(":{}:{}", place.getLine(), place.getColumn());
  llvm::SMDiagnostic(prefix, kindOf(diagnostic.getSeverity()), diagnostic.str())
      .print(nullptr, stream);
  if (std::optional<StringRef> line =
          place && withLine ? lineAt(place, sources) : std::nullopt)
    printExcerpt(*line, std::max(place.getColumn(), 1U) - 1, stream);
}

void printDiagnostic(const Diagnostic &diagnostic, SourceMgr &sources,
                     raw_ostream &stream) {
  printOne(diagnostic, /*withLine=*/true, sources, stream);
  for (const Diagnostic &note : diagnostic.getNotes())
    printOne(note, note.getLocation() != diagnostic.getLocation(), sources,
             stream);
}

} // namespace mil
