//===- Recurrent.cpp - Recurrent layers -----------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Recurrent.cpp.inc"

using namespace mlir;

namespace mil {

/// Gives the output and then `states` final states.
static LogicalResult inferRecurrent(TypeInference &infer, int64_t gates,
                                    int states) {
  for (StringRef param :
       {"activation", "recurrent_activation", "cell_activation"})
    MIL_CHECK(checkChoice(
        infer, param,
        {"tanh", "scaled_tanh", "sigmoid", "hard_sigmoid", "relu", "linear"}));
  MIL_CHECK(checkRank(infer, "x", 3));
  MIL_CHECK(checkRank(infer, "weight_hh", 2));
  Value x = argumentOf(infer, "x");
  int64_t hidden = shapeOf(argumentOf(infer, "weight_hh"))[1];
  int64_t rows = multiplyExtents(gates, hidden);
  for (StringRef param : {"weight_hh", "weight_hh_back"})
    MIL_CHECK(checkShape(infer, param, {rows, hidden}));
  for (StringRef param : {"weight_ih", "weight_ih_back"})
    MIL_CHECK(checkShape(infer, param, {rows, shapeOf(x)[2]}));
  for (StringRef param : {"bias", "bias_back", "input_bias"})
    MIL_CHECK(checkShape(infer, param, rows));
  for (StringRef param : {"peephole", "peephole_back"})
    MIL_CHECK(checkShape(infer, param, multiplyExtents(3, hidden)));

  bool bothWays =
      matchString(argumentOf(infer, "direction")) == "bidirectional";
  for (StringRef param : {"weight_ih_back", "weight_hh_back"})
    if (bothWays && !argumentOf(infer, param))
      return mismatch(infer, param, "it in a bidirectional layer");
  Extents state = {shapeOf(x)[1], multiplyExtents(hidden, bothWays ? 2 : 1)};
  for (StringRef param : {"initial_h", "initial_c"}) {
    // An lstm, the one layer with two states, leaves spare rows unread.
    Extents initial = state;
    if (Value given = argumentOf(infer, param);
        states == 2 && given && rankOf(given) == 2)
      initial[0] = std::max(initial[0], shapeOf(given)[0]);
    MIL_CHECK(checkShape(infer, param, initial));
  }

  Value sequence = argumentOf(infer, "output_sequence");
  std::optional<bool> allSteps = sequence ? matchBool(sequence) : false;
  int64_t steps = !allSteps ? dynamicExtent : *allSteps ? shapeOf(x)[0] : 1;
  MIL_CHECK(infer.result({steps, state[0], state[1]}, elementTypeOf(x)));
  for (int i = 0; i < states; ++i)
    MIL_CHECK(infer.result(state, elementTypeOf(x)));
  return success();
}

LogicalResult RnnOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkChoice(infer, "direction", {"forward", "reverse"}));
  return inferRecurrent(infer, /*gates=*/1, /*states=*/1);
}

LogicalResult GruOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkChoice(infer, "direction", {"forward", "reverse"}));
  return inferRecurrent(infer, /*gates=*/3, /*states=*/1);
}

LogicalResult LstmOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(
      checkChoice(infer, "direction", {"forward", "reverse", "bidirectional"}));
  return inferRecurrent(infer, /*gates=*/4, /*states=*/2);
}

void registerRecurrentOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Recurrent.cpp.inc"
      >(dialect);
}

} // namespace mil
