//===- PassPipeline.cpp - Runs passes that a string names -----------------===//

#include "lib/engine/PassPipeline.h"

#include "dialect/FailPass.h"
#include "dialect/Format.h"
#include "dialect/Notices.h"
#include "lib/engine/HostScope.h"
#include "lib/support/Interrupt.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "passes/Passes.h"

using namespace mlir;

namespace mil {

/// The elements of a pipeline, between the commas that no bracket or quote
/// encloses.
static SmallVector<StringRef> splitPipeline(StringRef pipeline) {
  SmallVector<StringRef> elements;
  int depth = 0;
  size_t start = 0;
  char quote = 0;
  for (auto [index, character] : llvm::enumerate(pipeline)) {
    if (quote ? character == quote : character == '"' || character == '\'')
      quote = quote ? 0 : character;
    if (quote)
      continue;
    depth += (character == '{' || character == '(') -
             (character == '}' || character == ')');
    if (character == ',' && depth == 0)
      elements.push_back(
          pipeline.slice(std::exchange(start, index + 1), index).trim());
  }
  elements.push_back(pipeline.substr(start).trim());
  return elements;
}

/// MLIR's parser wants `func.func(...)` around a function pass. Added by name,
/// as mil-opt's flags are, it nests by itself.
static LogicalResult addElement(StringRef element, OpPassManager &passes,
                                raw_ostream &complaints) {
  auto [name, options] = element.split('{');
  const PassInfo *pass = PassInfo::lookup(name.trim());
  if (!pass || (element.contains('{') && !options.consume_back("}")))
    return parsePassPipeline(element, passes, complaints);
  return pass->addToPipeline(passes, options, [&](const Twine &message) {
    complaints << message;
    return failure();
  });
}

namespace {
/// After an interrupt, fails the next pass, and applies no more patterns so
/// that the current one ends soon.
class StopOnInterrupt : public PassInstrumentation {
public:
  explicit StopOnInterrupt(MLIRContext *context) : context(context) {
    context->registerActionHandler(
        [](function_ref<void()> act, const tracing::Action &action) {
          if (!isa<ApplyPatternAction>(action) || !isInterrupted())
            act();
        });
  }
  ~StopOnInterrupt() override { context->registerActionHandler(nullptr); }

  void runBeforePass(Pass *pass, Operation *) override {
    if (isInterrupted())
      failPass(pass);
  }

private:
  MLIRContext *context;
};
} // namespace

LogicalResult runPassPipeline(Model &model, StringRef pipeline) {
  MLIRContext *context = &model.context();
  DialectRegistry dialects;
  registerDialects(dialects);
  context->appendDialectRegistry(dialects);

  // Left in place, this anchor would select the modules within the program.
  pipeline = pipeline.trim();
  if (pipeline.ends_with(")") && pipeline.consume_front("builtin.module("))
    pipeline = pipeline.drop_back();
  auto passes =
      PassManager::on<ModuleOp>(context, PassManager::Nesting::Implicit);
  std::string complaint;
  llvm::raw_string_ostream complaints(complaint);
  for (StringRef element : splitPipeline(pipeline))
    if (failed(addElement(element, passes, complaints)))
      return emitError(UnknownLoc::get(context),
                       fmt::format("cannot add '{}' to the pipeline\n{}",
                                   element, complaint));
  passes.addInstrumentation(std::make_unique<StopOnInterrupt>(context));
  HostScope host(context);
  if (model.programs().empty())
    emitWarning(
        UnknownLoc::get(context),
        "no stage of the pipeline is an ML program, so the passes did nothing");
  bool passed = llvm::all_of(model.programs(), [&](ModuleOp program) {
    return succeeded(passes.run(program));
  });
  Notices::of(context).reports->flush();
  if (isInterrupted())
    return emitError(UnknownLoc::get(context), interruptedMessage);
  return success(passed);
}

} // namespace mil
