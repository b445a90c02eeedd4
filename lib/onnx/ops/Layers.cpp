//===- Layers.cpp - Products, norms and recurrent layers ------------------===//

#include "dialect/Constants.h"
#include "lib/onnx/Translator.h"

using namespace mlir;

namespace mil::onnx {

/// ONNX Runtime crashes as it fuses a transpose, through a cast, into a product
/// of unequal ranks. It casts fp16 by itself.
static bool needsEqualRanks(Wire operand) {
  return operand.type == DType::Fp16 ||
         operand.graph->casts.contains(operand.id);
}

/// The product of `x` with a matrix. Where it must, it flattens `x` to one.
static Wire onRows(Site &s, Wire x, function_ref<Wire(Wire)> multiply) {
  int64_t last = s.rank("x") - 1;
  if (!needsEqualRanks(x) || last < 2)
    return multiply(x);
  Wire product = multiply(x.apply("Flatten", {}, {{"axis", last}}));
  Shape shape = shapeOf(s.result()).vec();
  if (llvm::count(shape, dynamicExtent) <= 1 && !llvm::is_contained(shape, 0)) {
    llvm::replace(shape, dynamicExtent, int64_t{-1});
    return product.reshape(shape);
  }
  return product.reshapeTo(
      s.graph.concat({s.extents("x", 0, last), product.extent(1)}));
}

static Results linear(Site &s) {
  Wire x = s.computed("x"), weight = s.computed("weight");
  Wire bias = s.has("bias") && matchSplat(s.value("bias")) != 0
                  ? s.computed("bias")
                  : Wire();
  return onRows(s, x, [&](Wire rows) {
    bool isMatrix = s.rank("x") == 2 || rows.id != x.id;
    if (isMatrix && isFloat(x.type) && !s.graph.transposes.contains(weight.id))
      return rows.apply("Gemm", {weight, bias}, {{"transB", 1}});
    Wire product = rows.apply("MatMul", weight.transpose({1, 0}));
    return bias ? product + bias : product;
  });
}

static Results matmul(Site &s) {
  int64_t xRank = s.rank("x"), yRank = s.rank("y");
  bool raises =
      needsEqualRanks(s.computed("x")) || needsEqualRanks(s.computed("y"));
  // Its fused transposes also give wrong values beside a vector.
  auto matrices = [&](StringRef name, StringRef transposes, int64_t newAxis) {
    Wire all = s.computed(name);
    int64_t rank = s.rank(name);
    if (rank == 1)
      return all.unsqueeze(newAxis);
    return s.flag(transposes)
               ? all.transpose(movingAxis(rank, rank - 1, rank - 2))
               : all;
  };
  Wire x = matrices("x", "transpose_x", 0), y = matrices("y", "transpose_y", 1);
  if (yRank == 2 && xRank > 1 && !s.flag("transpose_x"))
    return onRows(s, x, [&](Wire rows) { return rows.apply("MatMul", y); });
  int64_t rank = std::max({xRank, yRank, int64_t{2}});
  auto raised = [&](Wire operand, int64_t own) {
    int64_t missing = raises ? rank - std::max<int64_t>(own, 2) : 0;
    return operand.unsqueeze(llvm::to_vector(llvm::seq(missing)));
  };
  x = raised(x, xRank);
  Extents vectors;
  if (xRank == 1)
    vectors.push_back(rank - 2);
  if (yRank == 1)
    vectors.push_back(rank - 1);
  return x.apply("MatMul", raised(y, yRank)).squeeze(vectors);
}

/// A norm's vector, or `fallback` along the axes of `x` from `begin` to `end`.
static Wire statistic(Site &s, StringRef name, double fallback,
                      int64_t begin = 1, int64_t end = 2) {
  if (s.has(name))
    return s.computed(name);
  return s.graph.scalar(fallback, s.arithmetic())
      .apply("Expand", s.extents("x", begin, end));
}

static Results batchNorm(Site &s) {
  return s.computed("x").apply("BatchNormalization",
                               {statistic(s, "gamma", 1),
                                statistic(s, "beta", 0), s.computed("mean"),
                                s.computed("variance")},
                               {{"epsilon", s.number("epsilon")}});
}

static Results instanceNorm(Site &s) {
  return s.computed("x").apply(
      "InstanceNormalization",
      {statistic(s, "gamma", 1), statistic(s, "beta", 0)},
      {{"epsilon", s.number("epsilon")}});
}

static Results layerNorm(Site &s) {
  int64_t rank = s.rank("x"), first = s.axes(rank).front();
  return s.computed("x").apply(
      "LayerNormalization",
      {statistic(s, "gamma", 1, first, rank), s.computed("beta")},
      {{"axis", first - rank}, {"epsilon", s.number("epsilon")}});
}

static bool hasLastAxes(const Parameters &op) {
  Extents axes = op.axes(op.rank("x"));
  return !axes.empty() && axes.front() + std::ssize(axes) == op.rank("x");
}

static Results localResponseNorm(Site &s) {
  return s.computed("x").apply("LRN", {},
                               {{"size", s.integer("size")},
                                {"alpha", s.number("alpha")},
                                {"beta", s.number("beta")},
                                {"bias", s.number("k")}});
}

/// ONNX centres an even window differently, and its runtimes take only images.
static bool isPlainResponseNorm(const Parameters &op) {
  return op.rank("x") == 4 && op.integer("size") % 2 == 1 &&
         op.number("alpha") > 0 && op.number("beta") > 0;
}

//===----------------------------------------------------------------------===//
// Recurrent layers
//===----------------------------------------------------------------------===//

/// MIL's names, in the order of ONNX.
static SmallVector<StringRef> activationsOf(const Parameters &op) {
  SmallVector<StringRef> names;
  for (StringRef parameter :
       {"recurrent_activation", "cell_activation", "activation"})
    if (StringRef name = op.text(parameter); !name.empty())
      names.push_back(name);
  return names;
}

/// ONNX clips the inputs of the gates, and MIL the cell.
static bool isPlainLayer(const Parameters &op) {
  SmallVector<StringRef> activations = activationsOf(op);
  return !op.has("clip") && !llvm::is_contained(activations, "linear") &&
         !(isa<RnnOp>(op.op) && activations[0] == "hard_sigmoid");
}

static Results recurrent(Site &s) {
  Graph &graph = s.graph;
  bool isLstm = isa<LstmOp>(s.op), isGru = isa<GruOp>(s.op);
  StringRef direction = s.text("direction");
  int64_t directions = direction == "bidirectional" ? 2 : 1;
  int64_t size = s.shape("weight_hh")[1];
  // ONNX has input, output, forget, cell; and update, reset, new.
  Shape gates = isLstm ? Shape{0, 2, 1, 3} : isGru ? Shape{2, 0, 1} : Shape{0};

  // [directions, gates * size, columns...], with zeros for what is left out.
  auto weights = [&](StringRef name, Ints order, Ints columns = {}) {
    Shape shape = {1, std::ssize(order) * size};
    llvm::append_range(shape, columns);
    Wires each;
    for (int64_t pass : llvm::seq(directions)) {
      Wire given = s.computed(name.str() + (pass ? "_back" : ""));
      each.push_back(given ? given.reshape({std::ssize(order), -1})
                                 .gather(graph.ints(order))
                                 .reshape(shape)
                           : graph.scalar(0, s.arithmetic())
                                 .apply("Expand", graph.ints(shape)));
    }
    return graph.concat(each);
  };
  auto initial = [&](StringRef name) {
    return s.computed(name)
        .slice(0, graph.ints(0), s.extent("x", 1))
        .reshape({-1, directions, size})
        .transpose({1, 0, 2});
  };
  Wires inputs = {
      s.computed("x"),
      weights("weight_ih", gates, s.shape("weight_ih")[1]),
      weights("weight_hh", gates, size),
      graph.concat({weights("input_bias", gates), weights("bias", gates)}, 1),
      Wire(),
      initial("initial_h")};
  if (isLstm)
    inputs.push_back(initial("initial_c"));
  if (s.has("peephole") || s.has("peephole_back"))
    inputs.push_back(weights("peephole", {0, 2, 1}));

  std::vector<std::string> activations;
  for (int64_t pass = 0; pass < directions; ++pass)
    for (StringRef name : activationsOf(s))
      activations.emplace_back(name == "sigmoid"        ? "Sigmoid"
                               : name == "relu"         ? "Relu"
                               : name == "hard_sigmoid" ? "HardSigmoid"
                                                        : "Tanh");
  std::vector<Setting> settings = {{"hidden_size", size},
                                   {"direction", direction},
                                   {"activations", ArrayRef(activations)}};
  if (size_t count = llvm::count(activations, "HardSigmoid")) {
    settings.emplace_back("activation_alpha", std::vector<float>(count, 0.2F));
    settings.emplace_back("activation_beta", std::vector<float>(count, 0.5F));
  }
  if (s.flag("reset_after"))
    settings.emplace_back("linear_before_reset", 1);

  Wires results = graph.addUnique(
      isLstm  ? "LSTM"
      : isGru ? "GRU"
              : "RNN",
      inputs, SmallVector<DType>(s.op->getNumResults(), s.arithmetic()),
      settings);
  for (Wire &state : llvm::drop_begin(results))
    state = state.transpose({1, 0, 2}).reshape({0, directions * size});
  Wire steps =
      results[0].transpose({0, 2, 1, 3}).reshape({0, 0, directions * size});
  // ONNX lines the outputs up with the input, and MIL with their processing.
  if (direction == "reverse")
    steps = steps.reverse(0);
  results[0] = s.flag("output_sequence") ? steps : results[1].unsqueeze(0);
  return results;
}

void addLayers(Table &table) {
  table["batch_norm"] = {batchNorm};
  table["gru"] = table["lstm"] = table["rnn"] = {recurrent, isPlainLayer};
  table["instance_norm"] = {instanceNorm};
  table["layer_norm"] = {layerNorm, hasLastAxes};
  table["linear"] = {linear};
  table["local_response_norm"] = {localResponseNorm, isPlainResponseNorm};
  table["matmul"] = {matmul};
}

} // namespace mil::onnx
