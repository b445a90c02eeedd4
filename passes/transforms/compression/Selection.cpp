//===- Selection.cpp - The weights that options pick ----------------------===//

#include "passes/transforms/compression/Selection.h"

#include "dialect/Constants.h"
#include "dialect/NamePatterns.h"
#include "dialect/Names.h"
#include "lib/weights/WeightStore.h"
#include "passes/analysis/Flops.h"
#include "passes/analysis/Weights.h"
#include "passes/numerics/Masks.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/views/Trace.h"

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

static bool isProductOperand(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<RnnOp, GruOp, LstmOp>(op))
    return getParam(use).name.starts_with("weight");
  return isa<MatmulOp, EinsumOp, LinearOp, ConvOp, ConvTransposeOp>(op) &&
         getParam(use).name != "bias";
}

/// Rows that are looked up only to be added to scores are a mask or a bias.
static bool isLookup(OpOperand &use) {
  auto gather = dyn_cast<GatherOp>(use.getOwner());
  return gather && !isConstant(gather.getIndices()) && !onlyMasks(use);
}

bool isWeight(Value constant) {
  SetVector<Value> forms;
  forms.insert(constant);
  bool isRead = false;
  for (size_t i = 0; i < forms.size(); ++i)
    for (OpOperand &use : forms[i].getUses()) {
      Operation *user = use.getOwner();
      if (isProductOperand(use) || isLookup(use))
        isRead = true;
      else if (isViewOp(user) || matchScaling(user) ||
               isa<CastOp, ConcatOp, QuantizeOp, DequantizeOp>(user))
        forms.insert_range(user->getResults());
      else if (!isa<ShapeOp>(user))
        return false;
    }
  return isRead;
}

void releaseStorage(Value constant) {
  for (ConstOp part : storageOf(constant))
    if (isa<BlobAttr>(part.getVal()))
      if (FailureOr<Tensor> tensor = readTensor(part); succeeded(tensor))
        weightsOf(part.getContext()).release(*tensor);
}

} // namespace mil
