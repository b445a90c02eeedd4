//===- Parameters.cpp - An op's arguments, by their names in MIL ----------===//

#include "lib/decompose/Parameters.h"

#include "dialect/Constants.h"

using namespace mlir;

namespace mil {

OpOperand *Parameters::findUnreadable() const {
  for (OpOperand &operand : op->getOpOperands())
    if (const ParamSchema &param = getParam(operand);
        param.constant && param.kind != ParamKind::Tensor &&
        !(operand.get().getDefiningOp<ConstOp>() && isAvailable(operand.get())))
      return &operand;
  return nullptr;
}

Value Parameters::value(StringRef name) const {
  MutableArrayRef<OpOperand> bound = getArgument(op, name);
  return bound.empty() ? Value() : bound.front().get();
}

SmallVector<Value> Parameters::values(StringRef name) const {
  return llvm::map_to_vector(getArgument(op, name),
                             [](OpOperand &operand) { return operand.get(); });
}

StringRef Parameters::defaultOf(StringRef name) const {
  const ParamSchema *param = cast<MILOp>(op).getSchema().find(name);
  return param ? param->defaultValue : "";
}

double Parameters::number(StringRef name) const {
  double fallback = 0;
  llvm::to_float(defaultOf(name), fallback);
  return matchFloat(value(name)).value_or(fallback);
}

bool Parameters::flag(StringRef name) const {
  return matchBool(value(name)).value_or(defaultOf(name) == "true");
}

StringRef Parameters::text(StringRef name) const {
  return matchString(value(name)).value_or(defaultOf(name).trim('"'));
}

Extents Parameters::integers(StringRef name) const {
  return matchInts(value(name)).value_or(Extents());
}

Extents Parameters::axes(int64_t rank) const {
  return sortedAxes(matchInts(value("axes")), rank);
}

double Parameters::roundedEpsilon() const {
  double epsilon = number("epsilon");
  return has("epsilon") ? epsilon
                        : roundTo(*toDType(result().getType()), epsilon);
}

Resizing::Resizing(const Parameters &op) : mode(op.text("sampling_mode")) {
  if (isa<ResizeOp>(op.op)) {
    axisCount = op.integer("resized_dims");
    nearest = op.text("interpolation_mode") == "NEAREST_NEIGHBOR";
  } else if (isa<ResizeNearestNeighborOp>(op.op)) {
    nearest = true;
    mode = "DEFAULT";
  } else if (isa<UpsampleNearestNeighborOp>(op.op)) {
    nearest = true;
    mode = "FLOOR";
  } else if (isa<UpsampleBilinearOp>(op.op)) {
    bool centres =
        !op.has("half_pixel_centers") || op.flag("half_pixel_centers");
    mode = op.flag("align_corners") ? "STRICT_ALIGN_CORNERS"
           : centres                ? "UNALIGN_CORNERS"
                                    : "DEFAULT";
  }
  if (nearest && mode == "DEFAULT")
    mode = "UNALIGN_CORNERS";
  if (isa<UpsampleBilinearOp, UpsampleNearestNeighborOp>(op.op))
    factors = {op.number("scale_factor_height"),
               op.number("scale_factor_width")};
}

} // namespace mil
