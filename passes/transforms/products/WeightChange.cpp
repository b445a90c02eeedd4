//===- WeightChange.cpp - Scaling the channels of a weight ----------------===//

#include "passes/transforms/products/WeightChange.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/weights/WeightStore.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/FoldConstants.h"

#include <cmath>

using namespace mlir;

namespace mil {

static Tensor scale(const Tensor &weight, const WeightChange &change) {
  Tensor source = weight.cast(DType::Fp32);
  Tensor exact(DType::Fp32, weight.shape());
  auto forEachElement = [&](auto visit) {
    for (int64_t i = 0, turn = 0; i < weight.size(); ++turn)
      for (int64_t channel : change.channels)
        for (int64_t end = i + change.run; i < end; ++i)
          visit(i, channel, turn);
  };
  const float *before = source.as<float>().data();
  float *after = exact.as<float>().data();
  forEachElement([&](int64_t i, int64_t channel, int64_t) {
    after[i] = static_cast<float>(before[i] * change.factors[channel]);
  });
  Tensor result = exact.cast(weight.dtype());
  Tensor rounded = result.cast(DType::Fp32);

  const float *stored = rounded.as<float>().data();
  size_t channels = change.factors.size();
  size_t turns = weight.size() / (change.channels.size() * change.run);
  std::vector<double> errors(channels + turns), norms(channels + turns);
  forEachElement([&](int64_t i, int64_t channel, int64_t turn) {
    double wanted = before[i] * change.factors[channel];
    auto add = [&](size_t part) {
      errors[part] += (stored[i] - wanted) * (stored[i] - wanted);
      norms[part] += wanted * wanted;
    };
    add(channels + turn);
    if (change.judgesChannels)
      add(channel);
  });
  double tolerance = weight.dtype() == DType::Fp16 ? 1e-3 : 1e-6;
  for (auto [error, norm] : llvm::zip(errors, norms))
    if (!std::isfinite(error) || error > tolerance * tolerance * norm)
      return {};
  return result;
}

FailureOr<Tensor> changeWeight(ConstOp weight, const WeightChange &change) {
  FailureOr<Tensor> before = readTensor(weight);
  if (failed(before))
    return failure();
  Tensor after =
      change.transposes ? before->transposed({1, 0}) : scale(*before, change);
  weightsOf(weight.getContext()).release(*before);
  return after;
}

WeightUses::WeightUses(ModuleOp program) {
  program.walk([&](ConstOp op) {
    if (isLarge(op))
      counts[storageKey(op)] += op.getResult().getNumUses();
  });
}

bool WeightUses::isLarge(ConstOp weight) {
  auto type = dyn_cast<RankedTensorType>(weight.getType());
  return type && type.hasStaticShape() &&
         isa<FloatType>(type.getElementType()) &&
         byteSizeOf(weight) > smallConstantBytes;
}

size_t WeightUses::count(ConstOp weight) const {
  return counts.lookup(storageKey(weight));
}

static constexpr StringLiteral foldedEnding = "_folded";

void markFolded(Value weight) {
  Operation *op = weight.getDefiningOp();
  if (StringRef name = nameOf(weight);
      !name.empty() && op->getNumResults() == 1)
    op->setLoc(namedLoc(op->getLoc(), name, (name + foldedEnding).str()));
}

bool isFolded(Value weight) {
  Operation *op = weight.getDefiningOp();
  return op && opNameOf(op).value_or("").ends_with(foldedEnding);
}

void WeightUses::replace(OpOperand &operand, TypedAttr changed) {
  auto old = operand.get().getDefiningOp<ConstOp>();
  OpBuilder beside(operand.getOwner());
  auto weight = ConstOp::create(beside, old.getLoc(), changed);
  markFolded(weight);
  operand.set(weight);
  if (isLarge(old)) {
    --counts[storageKey(old)];
    ++counts[storageKey(weight)];
  }
}

} // namespace mil
