//===- LoadedModel.cpp - A model whose errors are statuses ----------------===//

#include "lib/engine/LoadedModel.h"

#include "dialect/FailPass.h"
#include "dialect/Notices.h"
#include "lib/engine/HostScope.h"
#include "lib/model/Diagnostics.h"
#include "lib/model/Download.h"
#include "lib/support/Interrupt.h"
#include "lib/support/Turns.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "passes/Passes.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace mil {

struct LoadedModel::Shared {
  Turns turns;
  std::string diagnostics;
  llvm::raw_string_ostream stream{diagnostics};
};

std::shared_ptr<LoadedModel::Shared> LoadedModel::makeShared() {
  return std::make_shared<Shared>();
}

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

static LogicalResult runPasses(Model &model, StringRef pipeline) {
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

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::load(const std::filesystem::path &path) {
  return open(
      [&](const LoadOptions &options) { return Model::load(path, options); });
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::load(StringRef text, const std::filesystem::path &folder) {
  return open([&](const LoadOptions &options) {
    return Model::load(llvm::MemoryBuffer::getMemBufferCopy(text, "<text>"),
                       folder, options);
  });
}

absl::StatusOr<std::shared_ptr<LoadedModel>> LoadedModel::open(
    function_ref<std::unique_ptr<Model>(const LoadOptions &)> read) {
  auto loaded = std::make_shared<LoadedModel>();
  loaded->model = read({.diagnostics = &loaded->shared->stream});
  if (absl::Status status = loaded->drainDiagnostics(loaded->model != nullptr);
      !status.ok())
    return status;
  llvm::for_each(loaded->model->programs(), holdWeightFiles);
  return loaded;
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::edited(function_ref<LogicalResult(Model &)> edit) {
  auto copy = std::make_shared<LoadedModel>();
  copy->shared = shared;
  absl::Status status = use([&](Model &original) {
    copy->model = original.clone();
    return edit(*copy->model);
  });
  if (!status.ok())
    return status;
  return copy;
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::afterPasses(StringRef pipeline) {
  return edited([&](Model &copy) { return runPasses(copy, pipeline); });
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::afterPasses(StringRef pipeline, raw_ostream &reports) {
  return edited([&](Model &copy) {
    llvm::SaveAndRestore redirect(Notices::of(&copy.context()).reports,
                                  &reports);
    ScopedDiagnosticHandler remarks(&copy.context(), [&](Diagnostic &said) {
      if (said.getSeverity() != DiagnosticSeverity::Remark)
        return failure();
      printDiagnostic(said, copy.sourceMgr(), reports);
      return success();
    });
    return runPasses(copy, pipeline);
  });
}

absl::Status
LoadedModel::use(llvm::function_ref<mlir::LogicalResult(Model &)> work) {
  return shared->turns.take(
      [&] { return drainDiagnostics(succeeded(work(*model))); });
}

absl::Status LoadedModel::drainDiagnostics(bool succeeded) {
  std::string text = std::exchange(shared->diagnostics, {});
  if (!succeeded)
    return absl::AbortedError(llvm::StringRef(text).rtrim('\n').str());
  if (!text.empty())
    llvm::errs() << text;
  return absl::OkStatus();
}

bool holdsDiagnostics(const absl::Status &status) {
  return absl::IsAborted(status);
}

} // namespace mil
