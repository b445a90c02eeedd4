//===- OpenModels.cpp - From a program to the model that holds it ---------===//

#include "lib/model/OpenModels.h"

#include "mlir/IR/DialectInterface.h"

#include <mutex>

using namespace mlir;

namespace mil {

/// A model and its clones, which share a context and may be on several threads.
struct OpenModels : DialectInterface::Base<OpenModels> {
  explicit OpenModels(Dialect *dialect) : Base(dialect) {}

  static OpenModels *of(MLIRContext *context) {
    return context->getOrLoadDialect<MILDialect>()
        ->getRegisteredInterface<OpenModels>();
  }

  std::mutex mutex;
  std::vector<Specification *> models;
};

Specification *modelHolding(ModuleOp program) {
  OpenModels *open = OpenModels::of(program.getContext());
  if (!open)
    return nullptr;
  std::scoped_lock lock(open->mutex);
  for (Specification *model : open->models)
    if (llvm::is_contained(model->programs(), program))
      return model;
  return nullptr;
}

OpenModel::OpenModel(Specification &model, MLIRContext *context)
    : model(model), all(OpenModels::of(context)) {
  if (!all)
    all = &context->getOrLoadDialect<MILDialect>()->addInterface<OpenModels>();
  std::scoped_lock lock(all->mutex);
  all->models.push_back(&model);
}

OpenModel::~OpenModel() {
  std::scoped_lock lock(all->mutex);
  std::erase(all->models, &model);
}

} // namespace mil
