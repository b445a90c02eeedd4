//===- Selection.cpp - The weights that options pick ----------------------===//

#include "passes/transforms/compression/Selection.h"

#include "dialect/Constants.h"
#include "dialect/NamePatterns.h"
#include "dialect/Names.h"
#include "lib/weights/WeightStore.h"
#include "passes/analysis/Flops.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/Rewriting.h"

using namespace mlir;

namespace mil {

SmallVector<Value> selectWeights(ModuleOp program, const Selection &selection,
                                 function_ref<bool(Value)> isCandidate) {
  auto isPart = [](Value value) {
    return !value.use_empty() &&
           llvm::all_of(value.getUsers(), [](Operation *user) {
             return user->hasTrait<Constexpr>();
           });
  };
  SmallVector<Value> candidates;
  program.walk([&](Operation *op) {
    for (Value value : op->getResults())
      if (isConstant(value) && !value.use_empty() && isCandidate(value) &&
          !isPart(value))
        candidates.push_back(value);
  });

  for (const std::string &pattern :
       llvm::concat<const std::string>(selection.names, selection.exclude)) {
    NamePatterns matcher(pattern);
    if (llvm::none_of(candidates, [&](Value value) {
          return matcher.matches(nameOf(value));
        }))
      emitWarning(UnknownLoc::get(program.getContext())) << fmt::format(
          "'{}' matches no weight that this pass could change", pattern);
  }

  NamePatterns wanted(selection.names), unwanted(selection.exclude);
  return llvm::filter_to_vector(candidates, [&](Value value) {
    double size = elementCountOf(value);
    return (selection.names.empty() || wanted.matches(nameOf(value))) &&
           !unwanted.matches(nameOf(value)) &&
           size >= static_cast<double>(selection.minSize) &&
           (selection.maxSize == 0 ||
            size <= static_cast<double>(selection.maxSize)) &&
           requireWeights(value);
  });
}

void releaseStorage(Value constant) {
  for (ConstOp part : storageOf(constant))
    if (isa<BlobAttr>(part.getVal()))
      if (FailureOr<Tensor> tensor = readTensor(part); succeeded(tensor))
        weightsOf(part.getContext()).release(*tensor);
}

} // namespace mil
