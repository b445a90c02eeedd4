//===- Elementwise.cpp - Arithmetic, activations and reductions -----------===//

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/onnx/Translator.h"

using namespace mlir;

namespace mil::onnx {

using Rename = std::pair<StringRef, StringRef>;

/// The ops whose node differs only in name, by the operands that they take.
static constexpr Rename unaryOps[] = {
    {"abs", "Abs"},     {"acos", "Acos"},         {"asin", "Asin"},
    {"atan", "Atan"},   {"atanh", "Atanh"},       {"ceil", "Ceil"},
    {"cos", "Cos"},     {"cosh", "Cosh"},         {"erf", "Erf"},
    {"exp", "Exp"},     {"floor", "Floor"},       {"relu", "Relu"},
    {"round", "Round"}, {"sigmoid", "Sigmoid"},   {"sign", "Sign"},
    {"sin", "Sin"},     {"sinh", "Sinh"},         {"softplus", "Softplus"},
    {"sqrt", "Sqrt"},   {"softsign", "Softsign"}, {"tan", "Tan"},
    {"tanh", "Tanh"}};
static constexpr Rename binaryOps[] = {{"add", "Add"},     {"maximum", "Max"},
                                       {"minimum", "Min"}, {"mul", "Mul"},
                                       {"pow", "Pow"},     {"sub", "Sub"}};
static constexpr Rename comparisons[] = {{"equal", "Equal"},
                                         {"greater", "Greater"},
                                         {"greater_equal", "GreaterOrEqual"},
                                         {"less", "Less"},
                                         {"less_equal", "LessOrEqual"}};
static constexpr Rename logicalOps[] = {
    {"logical_and", "And"}, {"logical_or", "Or"}, {"logical_xor", "Xor"}};
static constexpr Rename reductions[] = {
    {"reduce_l1_norm", "ReduceL1"},
    {"reduce_l2_norm", "ReduceL2"},
    {"reduce_log_sum", "ReduceLogSum"},
    {"reduce_log_sum_exp", "ReduceLogSumExp"},
    {"reduce_max", "ReduceMax"},
    {"reduce_mean", "ReduceMean"},
    {"reduce_min", "ReduceMin"},
    {"reduce_prod", "ReduceProd"},
    {"reduce_sum", "ReduceSum"},
    {"reduce_sum_square", "ReduceSumSquare"}};

static StringRef nodeOf(Site &s, ArrayRef<Rename> renames) {
  return std::ranges::find(renames, kindOf(s.op), &Rename::first)->second;
}

static Results unary(Site &s) {
  return s.computed("x").apply(nodeOf(s, unaryOps));
}

/// The `x` of an op that is `x * sigmoid_hard(x)` with the constants of a hard
/// swish, or else null.
static Value hardSwishInput(Operation *op) {
  if (!isa<MulOp>(op))
    return {};
  for (unsigned side : {0, 1}) {
    Value x = op->getOperand(side);
    auto gate = op->getOperand(1 - side).getDefiningOp<SigmoidHardOp>();
    if (gate && gate.getX() == x && gate.getBetaValue() == 0.5 &&
        gate.getAlphaValue() ==
            roundTo(*toDType(gate.getAlpha().getType()), 1.0 / 6))
      return x;
  }
  return {};
}

/// coremltools zeroes what is below -3 before a hard swish, which does so
/// itself. That would keep runtimes from fusing it into a convolution.
static bool onlyGuardsHardSwish(const Parameters &op) {
  auto isSwish = [&](Operation *user) {
    return hardSwishInput(user) == op.result();
  };
  return op.number("alpha") <= -3 &&
         llvm::all_of(op.op->getUsers(), [&](Operation *user) {
           return isa<SigmoidHardOp>(user)
                      ? llvm::all_of(user->getUsers(), isSwish)
                      : isSwish(user);
         });
}

static Results binary(Site &s) {
  if (Value x = hardSwishInput(s.op))
    return s.translator.wireOf(x).to(s.arithmetic()).apply("HardSwish");
  Wire x = s.computed("x");
  return x.apply(nodeOf(s, binaryOps), s.computed("y"));
}

static Wire compare(Site &s, StringRef kind) {
  return s.graph.add(kind, {s.computed("x"), s.computed("y")}, DType::Bool);
}

static Wire quotient(Site &s, Wire x, Wire y) {
  if (isa<ModOp>(s.op))
    return x.apply("Mod", y, {{"fmod", 1}});
  if (isa<RealDivOp>(s.op))
    return x / y;
  return isFloat(x.type) ? (x / y).apply("Floor") : (x - x % y) / y;
}

/// An integer divided by zero is 0, where a runtime would stop.
static Results divide(Site &s) {
  Wire x = s.computed("x"), y = s.computed("y");
  if (std::optional<Extents> known = matchInts(s.value("y"));
      isFloat(x.type) || (known && !llvm::is_contained(*known, 0)))
    return quotient(s, x, y);
  Wire isZero = equal(y, 0).to(y.type);
  Wire result = quotient(s, x, y + isZero);
  return result * (1 - isZero);
}

static Results select(Site &s) {
  Wires choices = {s["a"], s["b"]};
  unify(choices);
  // Runtimes choose among numbers only.
  if (choices[0].type == DType::Bool)
    for (Wire &choice : choices)
      choice = choice.to(DType::Int32);
  return s.graph.add("Where", {s["cond"], choices[0], choices[1]},
                     choices[0].type);
}

static Results convert(Site &s) {
  Wire x = s["x"];
  DType target = s.resultType();
  if (!s.translator.ownCasts.contains(s.op))
    return x.to(s.translator.widened(target));
  // A float saturates, and what ONNX does with one out of range is undefined.
  if (isFloat(x.type) && isInteger(target) && bitWidth(target) < 32)
    x = x.to(DType::Fp32)
            .apply("Clip", {s.graph.scalar(roundTo(target, -1e9), DType::Fp32),
                            s.graph.scalar(roundTo(target, 1e9), DType::Fp32)});
  return x.to(target);
}

static Wire clip(Site &s, double low, double high) {
  Wire x = s.computed("x");
  return x.apply("Clip",
                 {s.graph.scalar(low, x.type), s.graph.scalar(high, x.type)});
}

static Results logarithm(Site &s) {
  Wire x = s.computed("x");
  double epsilon = s.roundedEpsilon();
  if (roundTo(x.type, epsilon) != epsilon)
    x = x.to(DType::Fp32);
  return (x + epsilon).apply("Log");
}

static Results prelu(Site &s) {
  Shape along(s.rank("x") - 1, 1);
  along[0] = s.shape("alpha")[0];
  return s.computed("x").apply("PRelu", s.computed("alpha").reshape(along));
}

static Results reduce(Site &s) {
  Wire x = s.computed("x");
  int64_t rank = s.rank("x");
  Extents axes = s.axes(rank);
  bool keeps = s.flag("keep_dims");
  // Runtimes have their fast layouts for this spelling.
  if (isa<ReduceMeanOp>(s.op) && isFloat(x.type) && rank == 4 &&
      axes == Extents{2, 3})
    return x.apply("GlobalAveragePool").squeeze(keeps ? Ints() : Ints(axes));
  // To ONNX, no axes are all of them.
  if (axes.empty()) {
    x = x.unsqueeze(0);
    axes = {0};
    keeps = false;
  }
  if (!isFloat(x.type) &&
      isa<ReduceL2NormOp, ReduceLogSumOp, ReduceLogSumExpOp, ReduceMeanOp>(
          s.op))
    x = x.to(DType::Fp64);
  return x.apply(nodeOf(s, reductions), s.graph.ints(axes),
                 {{"keepdims", keeps}});
}

static Results reduceToIndex(Site &s) {
  return s.graph.add(isa<ReduceArgmaxOp>(s.op) ? "ArgMax" : "ArgMin",
                     s.computed("x"), DType::Int64,
                     {{"axis", s.axis("axis", s.rank("x"))},
                      {"keepdims", s.flag("keep_dims")}});
}

static Results cumsum(Site &s) {
  Wire axis = s.graph.scalar(s.number("axis"), DType::Int64);
  return s.computed("x").apply(
      "CumSum", axis,
      {{"exclusive", s.flag("exclusive")}, {"reverse", s.flag("reverse")}});
}

static void addActivations(Table &table) {
  table["clip"] = {[](Site &s) -> Results {
    return clip(s, s.number("alpha"), s.number("beta"));
  }};
  table["elu"] = {[](Site &s) -> Results {
    return s.computed("x").apply("Elu", {}, {{"alpha", s.number("alpha")}});
  }};
  table["gelu"] = {
      [](Site &s) -> Results {
        StringRef form = s.text("mode") == "EXACT" ? "none" : "tanh";
        return s.computed("x").apply("Gelu", {}, {{"approximate", form}});
      },
      [](const Parameters &op) {
        return op.text("mode") != "SIGMOID_APPROXIMATION";
      }};
  table["leaky_relu"] = {[](Site &s) -> Results {
    return s.computed("x").apply("LeakyRelu", {},
                                 {{"alpha", s.number("alpha")}});
  }};
  table["prelu"] = {prelu};
  table["relu6"] = {[](Site &s) -> Results { return clip(s, 0, 6); }};
  table["sigmoid_hard"] = {[](Site &s) -> Results {
    return s.computed("x").apply(
        "HardSigmoid", {},
        {{"alpha", s.number("alpha")}, {"beta", s.number("beta")}});
  }};
  table["thresholded_relu"] = {[](Site &s) -> Results { return s["x"]; },
                               onlyGuardsHardSwish};
  table["softmax"] = {[](Site &s) -> Results {
    return s.computed("x").apply("Softmax", {}, {{"axis", s.integer("axis")}});
  }};
}

void addElementwise(Table &table) {
  auto addAll = [&](ArrayRef<Rename> renames, Results (*translate)(Site &)) {
    for (const Rename &rename : renames)
      table[rename.first] = {translate};
  };
  addAll(unaryOps, unary);
  addAll(binaryOps, binary);
  addAll(reductions, reduce);
  addAll(comparisons,
         [](Site &s) -> Results { return compare(s, nodeOf(s, comparisons)); });
  addAll(logicalOps, [](Site &s) -> Results {
    Wire x = s["x"];
    return x.apply(nodeOf(s, logicalOps), s["y"]);
  });
  addActivations(table);
  table["cast"] = {convert};
  table["cumsum"] = {cumsum};
  table["floor_div"] = table["mod"] = table["real_div"] = {divide};
  table["log"] = {logarithm};
  table["logical_not"] = {
      [](Site &s) -> Results { return s["x"].apply("Not"); }};
  table["not_equal"] = {
      [](Site &s) -> Results { return compare(s, "Equal").apply("Not"); }};
  table["reduce_argmax"] = table["reduce_argmin"] = {reduceToIndex};
  table["select"] = {select};
}

} // namespace mil::onnx
