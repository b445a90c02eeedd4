//===- Samples.cpp - The values of a program as it grows ------------------===//

#include "test/random/Samples.h"

#include "dialect/Constants.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/reference/Evaluator.h"

#include <cmath>

using namespace mlir;

namespace mil::random {
namespace {

constexpr double noise = 1e-4;
constexpr double largestAmplification = 20;
constexpr double largestMagnitude = 200;
constexpr int64_t mostElements = 80000;

/// Whether each result element is an operand's, up to its sign.
bool onlyMoves(Operation *op) {
  return isa<AbsOp, BandPartOp, BatchToSpaceOp, ConcatOp, CropOp,
             DepthToSpaceOp, ExpandDimsOp, FillOp, Flatten2dOp, GatherOp,
             GatherAlongAxisOp, GatherNdOp, IdentityOp, MaximumOp, MinimumOp,
             OneHotOp, PadOp, PixelShuffleOp, PixelUnshuffleOp, ReluOp,
             ReshapeOp, ReshapeLikeOp, ReverseOp, ReverseSequenceOp, SelectOp,
             SliceByIndexOp, SliceBySizeOp, SliceUpdateOp, SlidingWindowsOp,
             SpaceToBatchOp, SpaceToDepthOp, SplitOp, SqueezeOp, StackOp,
             TileOp, TopkOp, TransposeOp>(op);
}

bool jumps(Operation *op) {
  return isa<CeilOp, FloorOp, FloorDivOp, ModOp, RoundOp, SignOp,
             ThresholdedReluOp, NonMaximumSuppressionOp, RandomCategoricalOp>(
             op) ||
         (!isa<ShapeOp>(op) &&
          llvm::any_of(op->getResultTypes(),
                       [](Type type) { return !isFloat(*toDType(type)); }));
}

/// Whether `op`, on exact operands, gave numbers that fp16 holds exactly.
bool staysExact(Operation *op, const Tensor &result) {
  if (onlyMoves(op) || !isFloat(result.dtype()))
    return true;
  if (!isa<AddOp, SubOp, MulOp, CastOp, CeilOp, FloorOp, RoundOp, SignOp>(op))
    return false;
  return llvm::all_of(llvm::seq(result.size()), [&](int64_t i) {
    double scaled = result.getFloat(i) * 64;
    return scaled == std::floor(scaled) && std::abs(scaled) <= 2048;
  });
}

/// MIL leaves an index below minus the extent undefined. Raising the opset adds
/// the extent to it, after which it may count from the end.
bool mayWrapTwice(Operation *op, ArrayRef<Tensor> operands) {
  MutableArrayRef<OpOperand> indices = getArgument(op, "indices");
  if (opsetOf(op) >= Opset::ios17 || indices.empty() ||
      op->hasTrait<Constexpr>())
    return false;
  Shape extents = operands.front().shape();
  if (MutableArrayRef<OpOperand> axis = getArgument(op, "axis");
      !axis.empty() && !isa<OneHotOp>(op))
    extents = {extents[positiveAxis(
        operands[axis[0].getOperandNumber()].getInt(0), std::ssize(extents))]};
  return llvm::any_of(operands[indices[0].getOperandNumber()].toInts(),
                      [&](int64_t index) {
                        return llvm::any_of(extents, [&](int64_t extent) {
                          return index < -extent && index >= -2 * extent;
                        });
                      });
}

/// The JIT sums in fp32, where squares of such numbers are infinite.
bool mayOverflow(const Tensor &tensor) {
  return tensor.dtype() == DType::Fp32 &&
         llvm::any_of(tensor.as<float>(), [](float element) {
           return std::isfinite(element) && std::abs(element) > 1e15;
         });
}

/// Infinite if any element is NaN.
double magnitudeOf(const Tensor &tensor) {
  double largest = 0;
  for (int64_t i : llvm::seq(tensor.size())) {
    double element = std::abs(tensor.getFloat(i));
    largest = std::isnan(element) ? INFINITY : std::max(largest, element);
  }
  return largest;
}

bool staysClose(const Samples::Sample &sample, double magnitude) {
  double limit = largestAmplification * noise * std::max(1.0, magnitude);
  return llvm::all_of(llvm::seq(sample.value.size()), [&](int64_t i) {
    return std::abs(sample.value.getFloat(i) - sample.shadow.getFloat(i)) <=
           limit;
  });
}

} // namespace

std::vector<Samples::Sample> Samples::samplesOf(ValueRange values) {
  std::vector<Sample> found;
  for (Value value : values)
    found.push_back(samples[value]);
  return found;
}

Tensor Samples::withNoise(const Tensor &tensor) {
  Tensor noisy = tensor.cast(DType::Fp32).clone();
  for (float &element : noisy.as<float>())
    if (std::isfinite(element))
      element += static_cast<float>(dice.real(-1.5, 1.5) * noise *
                                    std::max(std::abs(element), 0.1F));
  return noisy;
}

bool Samples::evaluateBlock(Block &block, ArrayRef<Sample> arguments,
                            std::vector<Sample> &results) {
  for (auto [argument, sample] : llvm::zip(block.getArguments(), arguments))
    samples[argument] = sample;
  if (!llvm::all_of(block.without_terminator(),
                    [&](Operation &op) { return evaluate(&op); }))
    return false;
  results = samplesOf(block.getTerminator()->getOperands());
  return true;
}

bool Samples::evaluateRegions(Operation *op) {
  std::vector<Sample> values = samplesOf(op->getOperands());
  auto isTrue = [](ArrayRef<Sample> flag) {
    return flag[0].value.getInt(0) != 0;
  };
  if (isa<CondOp>(op)) {
    if (!evaluateBlock(op->getRegion(isTrue(values) ? 0 : 1).front(), {},
                       values))
      return false;
  } else {
    for (std::vector<Sample> test;;) {
      if (!evaluateBlock(op->getRegion(0).front(), values, test))
        return false;
      if (!isTrue(test))
        break;
      if (!evaluateBlock(op->getRegion(1).front(), values, values))
        return false;
    }
  }
  for (auto [result, sample] : llvm::zip(op->getResults(), values))
    samples[result] = sample;
  return true;
}

bool Samples::evaluatePlain(Operation *op) {
  std::vector<Tensor> values, shadows;
  bool exact = true, extreme = false;
  for (const Sample &operand : samplesOf(op->getOperands())) {
    values.push_back(operand.value);
    shadows.push_back(operand.shadow ? operand.shadow : operand.value);
    exact &= !operand.shadow;
    extreme |= operand.isExtreme;
  }
  if ((!exact && jumps(op)) || mayWrapTwice(op, values) ||
      (!onlyMoves(op) && llvm::any_of(values, mayOverflow)))
    return false;
  FailureOr<std::vector<Tensor>> results =
      evaluateOp(op, values, Precision::Fp32);
  if (failed(results) || llvm::any_of(*results, [&](const Tensor &result) {
        return (result.size() == 0 && !allowsEmpty) ||
               result.size() > mostElements || result.rank() > 5;
      }))
    return false;
  FailureOr<std::vector<Tensor>> strayed =
      exact ? results : evaluateOp(op, shadows, Precision::Fp32);
  if (failed(strayed))
    return false;

  for (auto [result, value, shadow] :
       llvm::zip(op->getResults(), *results, *strayed)) {
    Sample sample{value};
    if (isFloat(value.dtype()) && !op->hasTrait<Constexpr>() &&
        !(exact && staysExact(op, value)))
      sample.shadow = onlyMoves(op) ? shadow : withNoise(shadow);
    else if (op->hasTrait<Constexpr>() && isFloat(value.dtype()))
      sample.shadow = withNoise(value);
    double magnitude = magnitudeOf(value);
    sample.isExtreme =
        magnitude > largestMagnitude && bitWidth(value.dtype()) > 8;
    if (sample.isExtreme ? !(extreme && isa<AddOp, SelectOp, SubOp>(op))
                         : sample.shadow && !staysClose(sample, magnitude))
      return false;
    samples[result] = sample;
  }
  return true;
}

Samples::Sample Samples::Sample::ofConstant(const Tensor &tensor) {
  return {.value = tensor,
          .isExtreme = isFloat(tensor.dtype()) &&
                       llvm::any_of(llvm::seq(tensor.size()), [&](int64_t i) {
                         return tensor.getFloat(i) < -1000;
                       })};
}

bool Samples::evaluateConstant(ConstOp op) {
  if (isa<ListType>(op.getType())) {
    samples[op] = {
        .list =
            reference::readList(op).value_or(reference::RuntimeValue()).list};
    return samples[op].list != nullptr;
  }
  Tensor tensor = readTensor(op).value_or(Tensor());
  samples[op] = Sample::ofConstant(tensor);
  return bool(tensor);
}

bool Samples::evaluateList(Operation *op) {
  // These copies keep the op from updating a list in place.
  std::vector<Sample> operands = samplesOf(op->getOperands());
  SmallVector<reference::RuntimeValue> values, shadows;
  bool exact = true;
  for (const Sample &operand : operands) {
    values.push_back({operand.value, operand.list});
    shadows.push_back({operand.shadow ? operand.shadow : operand.value,
                       operand.shadowList ? operand.shadowList : operand.list});
    exact &= !operand.shadow && !operand.shadowList;
  }
  auto results = reference::runListOp(op, values);
  auto strayed = reference::runListOp(op, shadows);
  if (failed(results) || failed(strayed) || (!exact && isa<ClassifyOp>(op)))
    return false;
  exact |= isa<ListLengthOp>(op);
  for (auto [result, value, shadow] :
       llvm::zip(op->getResults(), *results, *strayed))
    samples[result] = {.value = value.tensor,
                       .shadow = exact ? Tensor() : shadow.tensor,
                       .list = value.list,
                       .shadowList = exact ? nullptr : shadow.list};
  return true;
}

bool Samples::isWellConditioned(const Program &program) {
  ScopedDiagnosticHandler refusals(program.function().getContext(),
                                   [](Diagnostic &) {});
  Samples samples(0);
  samples.allowsEmpty = true;
  std::vector<Sample> arguments, results;
  for (const Tensor &input : program.inputs)
    arguments.push_back({input});
  return samples.evaluateBlock(program.function().front(), arguments, results);
}

bool Samples::evaluate(Operation *op) {
  if (auto constant = dyn_cast<ConstOp>(op))
    return evaluateConstant(constant);
  if (reference::isListOp(op))
    return evaluateList(op);
  if (op->getNumRegions() > 0)
    return evaluateRegions(op);
  if (isa<ReadStateOp, WriteStateOp>(op)) {
    Sample sample = samples[op->getOperands().back()];
    samples[isa<ReadStateOp>(op) ? op->getResult(0) : op->getOperand(0)] =
        sample;
    return true;
  }
  return evaluatePlain(op);
}

} // namespace mil::random
