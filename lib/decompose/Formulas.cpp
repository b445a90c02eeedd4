//===- Formulas.cpp - Activations, norms, products and draws --------------===//
//
// A formula is computed in fp32 where fp16 would lose one of its constants, or
// could overflow on the way to a result that it holds.
//
//===----------------------------------------------------------------------===//

#include "lib/decompose/Speller.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace mil::spelling {

/// `Formula(x, alpha, beta)`
template <auto Formula>
static Results parametric(Speller &s) {
  double alpha = s.number("alpha"), beta = s.number("beta");
  return Formula(s.holding(s["x"], {alpha, beta}), alpha, beta);
}

static Term clampedRelu(Term x, double alpha, double beta) {
  Speller &s = *x.speller;
  return minimum(s.make<LeakyReluOp>(
                     {{"x", x}, {"alpha", s.typed(alpha, elementTypeOf(x))}}),
                 beta);
}

static Results gelu(Speller &s) {
  Term x = s.floats("x");
  if (s.text("mode") == "SIGMOID_APPROXIMATION")
    return x * s.apply<SigmoidOp>(x * 1.702);
  if (s.text("mode") == "EXACT")
    return x * (s.apply<ErfOp>(x / std::numbers::sqrt2) + 1) * 0.5;
  Term inner = (x * x * 0.044715 + 1) * x;
  return x * s.apply<SigmoidOp>(inner * (2 * std::sqrt(2 / std::numbers::pi)));
}

static Results parametricSoftplus(Speller &s) {
  Term x = s.floats("x");
  Term alpha = s.along(s.floats("alpha"), 1, rankOf(x));
  Term beta = s.along(s.floats("beta"), 1, rankOf(x));
  return s.apply<SoftplusOp>(x * beta) * alpha;
}

static Term plusEpsilon(Speller &s) {
  double epsilon = s.roundedEpsilon();
  return s.holding(s["x"], epsilon) + epsilon;
}

static Term power(Term x, Term y) {
  return x.speller->make<PowOp>({{"x", x}, {"y", y}});
}

static Results l2Norm(Speller &s) {
  Term x = s.floats("x");
  int64_t rank = rankOf(x);
  Term sum = s.reduce<ReduceSumSquareOp>(x, {rank - 3, rank - 2, rank - 1});
  return x / s.apply<SqrtOp>(sum + s.number("epsilon"));
}

static Results layerNorm(Speller &s) {
  Term x = s.floats("x");
  Extents axes = s.axes(rankOf(x)), others;
  for (int64_t axis : llvm::seq(rankOf(x)))
    if (!llvm::is_contained(axes, axis))
      others.push_back(axis);
  Term centred = x - s.reduce<ReduceMeanOp>(x, axes);
  Term variance = s.reduce<ReduceMeanOp>(centred * centred, axes);
  Term y = centred / s.apply<SqrtOp>(variance + s.number("epsilon"));
  if (s.has("gamma"))
    y = y * s.expand(s.floats("gamma"), others);
  return s.has("beta") ? y + s.expand(s.floats("beta"), others) : y;
}

static Results localResponseNorm(Speller &s) {
  Term x = s.floats("x");
  int64_t size = s.integer("size");
  Term squares = s.reshape(x * x, {s.extent(x, 0), 1, s.extent(x, 1), -1});
  Term mean = s.make<AvgPoolOp>(
      {{"x", squares},
       {"kernel_sizes", s.builder.integers({size, 1})},
       {"pad_type", s.builder.string("custom")},
       {"pad", s.builder.integers({size / 2, (size - 1) / 2, 0, 0})}});
  Term base = s.reshape(mean, s.extents(x)) * s.number("alpha") + s.number("k");
  return x / power(base, s.typed(s.number("beta"), elementTypeOf(x)));
}

static Results einsum(Speller &s) {
  SmallVector<Value> values = s.values("values");
  Extents order =
      rankOf(values[0]) == 3 ? Extents{1, 0, 2} : Extents{0, 2, 1, 3};
  Term x = s.transpose(s.term(values[0]), order);
  Term y = s.transpose(s.term(values[1]), order);
  return s.transpose(s.matmul(x, y), order);
}

static Results attention(Speller &s) {
  Term query = s["query"], mask = s["attn_mask"];
  Type type = elementTypeOf(query);
  // Scaling first keeps the scores of fp16 from overflowing.
  if (int64_t depth = shapeOf(query).back(); isKnown(depth)) {
    double scale = 1 / std::sqrt(static_cast<double>(depth));
    query = s.holding(query, scale) * scale;
  } else {
    Term root = s.apply<SqrtOp>(s.toFloat(s.extent(query, -1)));
    query = s.toFloat(query) / root;
  }
  Term scores = s.matmul(s.convert(query, type), s["key"], /*transposeY=*/true);
  if (mask && elementTypeOf(mask).isInteger(1))
    scores = select(mask, scores, -INFINITY);
  else if (mask && elementTypeOf(mask).isF32())
    scores = s.toFloat(scores) + mask;
  else if (mask)
    scores = scores + s.convert(mask, elementTypeOf(scores));
  return s.matmul(s.convert(s.apply<SoftmaxOp>(scores), type), s["value"]);
}

static Term uniform(Speller &s, Term shape) {
  return s.make<RandomUniformOp>({{"shape", shape}, {"seed", s["seed"]}});
}

/// A draw is the number of running sums that a uniform point has passed.
static Results categorical(Speller &s) {
  Term x = s.floats("x"), classes = s.extent(x, -1);
  Term size = s.term(s.builder.integer(s.integer("size")));
  Term weights = s.reshape(x, {-1, 1, classes});
  if (s.text("mode") == "logits")
    weights = s.apply<SoftmaxOp>(weights);
  Term sums =
      s.make<CumsumOp>({{"x", weights}, {"axis", s.builder.integer(2)}});
  Term unit = uniform(s, s.vector({s.extent(weights, 0), size, 1}));
  Term points = unit * s.reduce<ReduceSumOp>(weights, 2);
  Term passed = s.toInt(s.make<LessEqualOp>({{"x", sums}, {"y", points}}));
  // The last class takes what is left, even where rounding passes its bound.
  Term last = s.gather(passed, s.vector({classes - 1}), 2);
  SmallVector<Operand> shape = s.extents(x);
  shape.back() = size;
  return s.reshape(s.reduce<ReduceSumOp>(passed, 2) - last, shape);
}

void addFormulas(Table &table) {
  table["clamped_relu"] = parametric<clampedRelu>;
  table["linear_activation"] =
      parametric<[](Term x, double alpha, double beta) {
        return x * alpha + beta;
      }>;
  table["scaled_tanh"] = parametric<[](Term x, double alpha, double beta) {
    return x.speller->apply<TanhOp>(x * beta) * alpha;
  }>;
  table["thresholded_relu"] = parametric<[](Term x, double alpha, double) {
    return select(less(x, alpha), 0, x);
  }>;
  table["gelu"] = gelu;
  table["silu"] = [](Speller &s) -> Results {
    return s["x"] * s.apply<SigmoidOp>(s["x"]);
  };
  table["softplus_parametric"] = parametricSoftplus;

  table["exp2"] = [](Speller &s) -> Results {
    return power(s.typed(2, elementTypeOf(s["x"])), s["x"]);
  };
  table["inverse"] = [](Speller &s) -> Results { return 1 / plusEpsilon(s); };
  table["rsqrt"] = [](Speller &s) -> Results {
    return 1 / s.apply<SqrtOp>(plusEpsilon(s));
  };
  table["square"] = [](Speller &s) -> Results { return s["x"] * s["x"]; };
  table["threshold"] = [](Speller &s) -> Results {
    return maximum(s["x"], s.number("alpha"));
  };

  table["l2_norm"] = l2Norm;
  table["layer_norm"] = layerNorm;
  table["local_response_norm"] = localResponseNorm;
  table["einsum"] = einsum;
  table["scaled_dot_product_attention"] = attention;

  table["random_bernoulli"] = [](Speller &s) -> Results {
    if (!isKnown(s.shape("shape")[0]))
      return {};
    return less(uniform(s, s["shape"]), s.number("prob"));
  };
  table["random_categorical"] = categorical;
}

} // namespace mil::spelling
