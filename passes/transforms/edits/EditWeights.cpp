//===- EditWeights.cpp - Puts other weights into a model ------------------===//

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/reference/Evaluator.h"
#include "lib/tensor/Conversion.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/compression/Selection.h"
#include "passes/transforms/edits/Edit.h"
#include "passes/transforms/edits/Lora.h"
#include "passes/transforms/edits/UserFiles.h"
#include "passes/transforms/edits/WeightNames.h"
#include "passes/transforms/products/WeightChange.h"

#include <cmath>

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL
#define GEN_PASS_DEF_REPLACEWEIGHTSPASS
#define GEN_PASS_DEF_MERGELORAPASS
#include "passes/transforms/edits/EditWeights.h.inc"

namespace {

LogicalResult checkShape(StringRef key, ArrayRef<int64_t> shape, Value weight,
                         Location loc) {
  auto withoutOnes = [](ArrayRef<int64_t> extents) {
    return llvm::filter_to_vector(extents,
                                  [](int64_t one) { return one != 1; });
  };
  if (withoutOnes(shape) != withoutOnes(shapeOf(weight)))
    return failAt(loc, "'{}' has shape {}; expected that of {}", key,
                  spellShape(shape), describe(weight));
  return success();
}

int64_t countNonFinite(const Tensor &tensor) {
  if (!isFloat(tensor.dtype()))
    return 0;
  Tensor wide = tensor.cast(DType::Fp32);
  return llvm::count_if(wide.as<float>(),
                        [](float value) { return !std::isfinite(value); });
}

/// `values` as the attribute of a constant like `weight`.
FailureOr<TypedAttr> storeAs(Value weight, StringRef key, const Tensor &values,
                             Location loc) {
  if (failed(checkShape(key, values.shape(), weight, loc)))
    return failure();
  absl::StatusOr<Tensor> converted = convertInput(
      fmt::format("'{}'", key), values, *toDType(weight.getType()));
  if (!converted.ok())
    return reportAt(loc, converted.status());
  if (int64_t count = countNonFinite(*converted);
      count > 0 && count > countNonFinite(values))
    return failAt(loc, "'{}' holds numbers that are too large for {}", key,
                  describe(weight));
  return storeTensor(loc, converted->reshaped(shapeOf(weight).vec()));
}

FailureOr<Tensor> withUpdate(Value weight, StringRef key,
                             const LoraUpdate &update, Location loc) {
  if (failed(checkShape(key, update.shape(), weight, loc)))
    return failure();
  if (!isa<FloatType>(elementTypeOf(weight)))
    return failAt(loc, "cannot add '{}' to {}; expected floats", key,
                  describe(weight));
  FailureOr<Tensor> before = evaluateConstant(weight);
  if (failed(before))
    return failure();
  Tensor after = update.addedTo(*before);
  releaseStorage(weight);
  return after;
}

LogicalResult applyChanges(const Edit &edit, const WeightChanges &changes,
                           const WeightSearch &search, Location loc) {
  std::vector<std::string> keys;
  llvm::append_range(keys, llvm::make_first_range(changes.replacements));
  llvm::append_range(keys, llvm::make_first_range(changes.updates));
  FailureOr<WeightsByKey> found =
      findWeights(edit.functions, keys, search, loc);
  if (failed(found))
    return failure();

  SmallVector<std::string> expanded;
  for (const auto &[key, weights] : *found) {
    // Functions that share a weight share the new one.
    DenseMap<Attribute, TypedAttr> made;
    for (Value weight : weights) {
      Operation *op = weight.getDefiningOp();
      if (isFolded(weight))
        return failAt(loc,
                      "other ops have been folded into '{}', so it no longer "
                      "stands for '{}'; edit the weights before optimizing",
                      nameOf(weight), key);
      TypedAttr &stored = made[constantKey(op)];
      if (!stored) {
        auto update = changes.updates.find(key);
        FailureOr<Tensor> values =
            update == changes.updates.end()
                ? FailureOr<Tensor>(changes.replacements.at(key))
                : withUpdate(weight, key, update->second, loc);
        if (failed(values))
          return failure();
        FailureOr<TypedAttr> attribute = storeAs(weight, key, *values, loc);
        if (failed(attribute))
          return failure();
        stored = *attribute;
        if (!isa<ConstOp>(op))
          expanded.push_back(
              fmt::format("'{}' ({})", nameOf(weight), encodingOf(weight)));
      }
      OpBuilder builder(op);
      weight.replaceAllUsesWith(ConstOp::create(builder, op->getLoc(), stored));
    }
  }
  for (func::FuncOp function : edit.functions)
    removeDeadOps(function);
  if (!expanded.empty())
    emitWarning(edit.loc,
                fmt::format("{} of the weights were compressed and are now "
                            "dense, such as {}; compress the model again",
                            expanded.size(), expanded.front()));
  return success();
}

template <typename Generated>
struct WeightsPass : EditPass<Generated> {
  using EditPass<Generated>::EditPass;

  virtual FailureOr<WeightChanges> read() = 0;

  LogicalResult apply(Edit &edit) override {
    if (this->file.empty())
      return failAt(edit.loc, "expected file=PATH");
    FailureOr<WeightChanges> changes = read();
    if (failed(changes))
      return failure();
    WeightSearch search{.isPartial = this->partial};
    if (this->prefix.hasValue())
      search.prefix = this->prefix.getValue();
    return applyChanges(edit, *changes, search,
                        fileLoc(edit.loc.getContext(), this->file.getValue()));
  }
};

struct ReplaceWeightsPass
    : WeightsPass<impl::ReplaceWeightsPassBase<ReplaceWeightsPass>> {
  using WeightsPass::WeightsPass;

  FailureOr<WeightChanges> read() override {
    FailureOr<TensorMap> tensors = readTensors(file.getValue(), &getContext());
    if (failed(tensors))
      return failure();
    return WeightChanges{.replacements = std::move(*tensors)};
  }
};

struct MergeLoraPass : WeightsPass<impl::MergeLoraPassBase<MergeLoraPass>> {
  using WeightsPass::WeightsPass;

  FailureOr<WeightChanges> read() override {
    std::optional<double> given;
    if (alpha.hasValue())
      given = alpha.getValue();
    return readLora(file.getValue(), given, scale, &getContext());
  }
};

} // namespace
} // namespace mil
