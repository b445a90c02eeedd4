//===- OpLimits.cpp - Arguments that coremltools refuses for one op -------===//

#include "dialect/Types.h"
#include "dialect/ops/Checks.h"
#include "lib/package/rules/Findings.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

static SmallVector<int64_t> integersOf(Operation *op, StringRef param) {
  return matchInts(argumentOf(op, param)).value_or(SmallVector<int64_t>());
}

static StringRef findPoolLimit(Operation *op) {
  bool hasThreeAxes = rankOf(op->getOperand(0)) > 4;
  if (hasThreeAxes && isa<L2PoolOp>(op))
    return "three spatial axes";
  if (matchBool(argumentOf(op, "ceil_mode")) != true)
    return "";
  std::optional<StringRef> padding = matchString(argumentOf(op, "pad_type"));
  if (hasThreeAxes || padding == "same")
    return "ceil_mode with three spatial axes, or with pad_type \"same\"";
  SmallVector<int64_t> pad = integersOf(op, "pad");
  for (size_t i = 0; i + 1 < pad.size(); i += 2)
    if (pad[i] != pad[i + 1])
      return "ceil_mode with padding that differs between the sides";
  return "";
}

StringRef findOpLimit(Operation *op, Opset opset,
                      function_ref<bool(Value)> followsFromConstants) {
  if (opset == Opset::ios15 &&
      matchString(argumentOf(op, "pad_type")) == "same_lower")
    return "pad_type \"same_lower\" before ios16";
  auto when = [](bool isMet, StringRef limit) { return isMet ? limit : ""; };
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case<AvgPoolOp, MaxPoolOp, L2PoolOp>(findPoolLimit)
      .Case([&](ClipOp clip) {
        return when(clip.getBetaValue() &&
                        clip.getAlphaValue() >= clip.getBetaValue(),
                    "an alpha that is not below beta");
      })
      .Case([&](ConvOp conv) {
        return when(!followsFromConstants(conv.getWeight()) &&
                        llvm::any_of(integersOf(op, "dilations"),
                                     [](int64_t step) { return step > 1; }),
                    "dilations with a weight that is computed");
      })
      .Case([&](CumsumOp sum) {
        return when(sum.getAxisValue().value_or(0) < -1, "an axis below -1");
      })
      .Case([&](MatmulOp matmul) {
        return when(rankOf(matmul.getX()) == 1 &&
                        matmul.getTransposeXValue() == true,
                    "transpose_x for a vector");
      })
      .Case([&](ScatterNdOp scatter) {
        return when(ShapedType::isDynamic(shapeOf(scatter.getIndices()).back()),
                    "indices whose last extent is flexible");
      })
      .Case([&](TileOp) {
        return when(llvm::is_contained(integersOf(op, "reps"), 0), "reps of 0");
      })
      .Default(StringRef());
}

} // namespace mil
