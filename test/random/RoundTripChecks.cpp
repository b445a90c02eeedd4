//===- RoundTripChecks.cpp - Text and packages are fixed points -----------===//

#include "dialect/Format.h"
#include "dialect/Program.h"
#include "lib/package/Codes.h"
#include "lib/package/ProgramProto.h"
#include "lib/text/Text.h"
#include "test/random/Checks.h"

using namespace mlir;

namespace mil::random {
namespace {

std::string firstDifference(StringRef found, StringRef expected) {
  for (auto [a, b] : llvm::zip(llvm::to_vector(llvm::split(found, '\n')),
                               llvm::to_vector(llvm::split(expected, '\n'))))
    if (a != b)
      return fmt::format("the text has\n{}\nin place of\n{}", a, b);
  return found == expected ? "" : "the text has another length";
}

std::string checkText(const Program &program, const Outcome &expected) {
  std::string text = textOf(*program.module);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text), {});
  Program read = {importMIL(sources, program.module.get().getContext()),
                  program.inputs};
  if (!read.module)
    return "its text cannot be read";
  std::string fault = firstDifference(textOf(*read.module), text);
  return fault.empty() ? compare(runReference(read), expected, 0) : fault;
}

std::string checkProtobuf(const Program &program, const Outcome &expected) {
  FailureOr<std::string> bytes = writeProgram(*program.module);
  if (failed(bytes))
    return "it cannot be written";
  int version =
      firstVersionWithPrograms + static_cast<int>(opsetOf(program.function()));
  Program read = {readProgram(*bytes, version, program.function().getLoc()),
                  program.inputs};
  if (!read.module)
    return "it cannot be read";
  return writeProgram(*read.module).value_or("") == *bytes
             ? compare(runReference(read), expected, 0)
             : "it is written differently the second time";
}

std::string checkContainer(const Program &program, const Outcome &expected,
                           Model &model, const std::filesystem::path &path) {
  if (failed(model.save(*program.module, path)))
    return "it cannot be saved";
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  std::unique_ptr<Model> first = Model::load(path, {.diagnostics = &stream});
  if (!first || failed(first->save(path)))
    return "it cannot be loaded and saved: " + messages;
  std::unique_ptr<Model> second = Model::load(path, {.diagnostics = &stream});
  if (!second)
    return "it cannot be loaded again: " + messages;
  Program read = {second->programs().front().clone(), program.inputs};
  std::string fault =
      firstDifference(textOf(*read.module), textOf(first->programs().front()));
  // A default that is written has its operand's type, and so is rounded.
  Program repaired = {repairedCopy(*program.module, {}), program.inputs};
  Outcome exact = runReference(repaired);
  exact.mayBeRefused = expected.mayBeRefused;
  if (fault.empty())
    fault = compare(exact, expected, toleranceFor(program));
  return fault.empty() ? compare(runReference(read), exact, 0) : fault;
}

} // namespace

std::vector<Check> roundTripChecks(uint64_t seed, Model &model,
                                   const std::filesystem::path &folder) {
  std::vector<Check> checks = {{"text", checkText},
                               {"protobuf", checkProtobuf}};
  // Files are slow, and add only the weights and the description to the above.
  if (seed % 16 == 0) {
    std::filesystem::path path =
        folder / (seed % 32 == 0 ? "saved.mlpackage" : "saved.mlmodelc");
    checks.push_back({path.filename(), [&model, path](const Program &program,
                                                      const Outcome &expected) {
                        return checkContainer(program, expected, model, path);
                      }});
  }
  return checks;
}

} // namespace mil::random
