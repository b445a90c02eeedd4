//===- RepairCommand.cpp - The command that repairs a drift ---------------===//

#include "tools/mil-run/RepairCommand.h"

#include "llvm/Support/Program.h"

namespace mil {

/// For MLIR's parser of options, which splits at spaces and commas.
static std::string asListEntry(const std::string &entry) {
  return entry.find_first_of(" ,") == std::string::npos ? entry
                                                        : "{" + entry + "}";
}

std::string spellRepair(const Flags &flags) {
  std::vector<std::string> entries;
  for (const std::filesystem::path &path : flags.samples)
    entries.push_back(asListEntry(path));
  for (const auto &[name, path] : flags.inputs)
    entries.push_back(asListEntry(name + "=" + path.native()));
  // Parts are repaired before they are split.
  std::filesystem::path model = flags.models.size() == 1
                                    ? (flags.models.front() / "").parent_path()
                                    : "WHOLE_MODEL";
  if (entries.empty() || flags.randomInputs)
    entries = {"SAMPLE.npz"};
  std::string options = fmt::format("inputs={}", fmt::join(entries, ","));
  if (!flags.engine.function.empty())
    options += " function=" + flags.engine.function;
  if (flags.toleranceGiven)
    options += fmt::format(" tolerance={:g}", flags.tolerance);

  std::string command = "mil-opt ";
  llvm::raw_string_ostream stream(command);
  llvm::sys::printArg(stream, model.native(), /*Quote=*/false);
  stream << " --mil-stabilize-fp16=";
  llvm::sys::printArg(stream, options, /*Quote=*/true);
  stream << " -o repaired"
         << (model.extension() == ".mlmodelc" ? ".mlmodelc" : ".mlpackage");
  return command;
}

} // namespace mil
