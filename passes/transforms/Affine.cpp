//===- Affine.cpp - Ops that scale and shift by constants -----------------===//

#include "passes/transforms/Affine.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"

#include <cmath>

using namespace mlir;

namespace mil {

bool Affine::scales() const {
  return llvm::any_of(scale, [](double factor) { return factor != 1; });
}

bool Affine::shifts() const {
  return llvm::any_of(shift, [](double term) { return term != 0; });
}

Operation *soleUser(Value value) {
  if (!value.hasOneUse())
    return nullptr;
  Operation *user = *value.user_begin();
  return user->getBlock() == value.getParentBlock() ? user : nullptr;
}

/// Whether `constant`, broadcast to `x`, has one element or one per channel.
static bool variesAlong(Value constant, Value x, ArrayRef<int64_t> axes) {
  int64_t offset = rankOf(x) - rankOf(constant);
  if (offset < 0)
    return false;
  if (tensorTypeOf(constant).getNumElements() == 1)
    return true;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(x))) {
    int64_t own = static_cast<int64_t>(axis) - offset;
    if ((own < 0 ? 1 : shapeOf(constant)[own]) !=
        (llvm::is_contained(axes, axis) ? extent : 1))
      return false;
  }
  return true;
}

bool isAffine(Operation *op, Value x, ArrayRef<int64_t> axes) {
  if (!isa_and_present<AddOp, SubOp, MulOp, RealDivOp, BatchNormOp>(op) ||
      !isa<FloatType>(elementTypeOf(x)) ||
      op->getResult(0).getType() != x.getType() ||
      llvm::any_of(axes, [&](int64_t axis) { return shapeOf(x)[axis] < 1; }) ||
      llvm::count(op->getOperands(), x) != 1 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return operand == x || operand.getDefiningOp<ConstOp>();
      }))
    return false;
  bool isFirst = op->getOperand(0) == x;
  if (isa<BatchNormOp>(op))
    return isFirst && axes == ArrayRef<int64_t>{1};
  return (isFirst || !isa<RealDivOp>(op)) &&
         variesAlong(op->getOperand(isFirst), x, axes);
}

bool requireConstants(Operation *op) {
  return llvm::all_of(op->getOperands(), [](Value operand) {
    return !isConstant(operand) || requireWeights(operand);
  });
}

FailureOr<std::vector<double>> readNumbers(Value constant, int64_t count,
                                           double otherwise) {
  std::vector<double> numbers(count, otherwise);
  if (!constant)
    return numbers;
  FailureOr<Tensor> tensor = readTensor(constant.getDefiningOp<ConstOp>());
  if (failed(tensor))
    return failure();
  for (int64_t i = 0; i < count; ++i)
    numbers[i] = tensor->getFloat(i % tensor->size());
  return numbers;
}

static FailureOr<Affine> readBatchNorm(BatchNormOp op, int64_t channels) {
  auto mean = readNumbers(op.getMean(), channels),
       variance = readNumbers(op.getVariance(), channels),
       gamma = readNumbers(op.getGamma(), channels, 1),
       beta = readNumbers(op.getBeta(), channels),
       epsilon =
           readNumbers(op.getEpsilon(), 1, op.getEpsilonValue().value_or(0));
  if (failed(mean) || failed(variance) || failed(gamma) || failed(beta) ||
      failed(epsilon))
    return failure();
  Affine affine{*gamma, *beta};
  for (int64_t i = 0; i < channels; ++i) {
    affine.scale[i] /= std::sqrt((*variance)[i] + epsilon->front());
    affine.shift[i] -= (*mean)[i] * affine.scale[i];
  }
  return affine;
}

FailureOr<Affine> readAffine(Operation *op, Value x, ArrayRef<int64_t> axes) {
  int64_t channels = 1;
  for (int64_t axis : axes)
    channels *= shapeOf(x)[axis];
  if (auto norm = dyn_cast<BatchNormOp>(op))
    return readBatchNorm(norm, channels);

  bool isFirst = op->getOperand(0) == x;
  FailureOr<std::vector<double>> numbers =
      readNumbers(op->getOperand(isFirst), channels);
  if (failed(numbers))
    return failure();
  Affine affine;
  for (double number : *numbers) {
    auto [scale, shift] = isa<AddOp>(op)       ? std::pair(1.0, number)
                          : isa<MulOp>(op)     ? std::pair(number, 0.0)
                          : isa<RealDivOp>(op) ? std::pair(1 / number, 0.0)
                          : isFirst            ? std::pair(1.0, -number)
                                               : std::pair(-1.0, number);
    affine.scale.push_back(scale);
    affine.shift.push_back(shift);
  }
  return affine;
}

FailureOr<Tensor> applyAffine(const Affine &affine, Value constant,
                              double otherwise, RankedTensorType type) {
  FailureOr<std::vector<double>> numbers =
      readNumbers(constant, type.getNumElements(), otherwise);
  if (failed(numbers))
    return failure();
  Tensor result(*toDType(type), type.getShape());
  for (auto [i, number] : llvm::enumerate(*numbers)) {
    size_t channel = i % affine.scale.size();
    result.setFloat(i, number * affine.scale[channel] + affine.shift[channel]);
    if (!std::isfinite(result.getFloat(i)))
      return Tensor();
  }
  return result;
}

} // namespace mil
