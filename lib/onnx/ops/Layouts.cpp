//===- Layouts.cpp - Ops that rearrange or make elements ------------------===//

#include "dialect/Names.h"
#include "lib/onnx/Translator.h"

#include <cmath>

using namespace mlir;

namespace mil::onnx {

/// Whether a vector of extents is certain to hold no 0.
static bool lacksZeros(ExtentAnalysis &extents, Value shape) {
  std::optional<Exprs> elements = extents.elementsOf(shape);
  return elements && llvm::none_of(*elements, [&](AffineExpr element) {
           return extents.rangeOf(element).contains(0);
         });
}

static Results reshape(Site &s) {
  Wire x = s["x"];
  Shape result = shapeOf(s.result()).vec();
  if (llvm::count(result, dynamicExtent) <= 1 &&
      !llvm::is_contained(result, 0)) {
    llvm::replace(result, dynamicExtent, int64_t{-1});
    return x.reshape(result);
  }
  Wire shape = s["shape"].to(DType::Int64);
  int64_t added = std::ssize(result) - s.rank("x");
  if (added == 0 || lacksZeros(s.translator.extents, s.value("shape")))
    return x.apply("Reshape", shape);
  // A 0 copies an extent. ONNX aligns the shapes at their starts for that, and
  // MIL at their ends.
  Wires copied;
  for (int64_t axis : llvm::seq(std::ssize(result)))
    copied.push_back(axis < added ? s.graph.ints(1)
                                  : s.extent("x", axis - added));
  Wire isZero = equal(shape, 0);
  return x.reshapeTo(where(isZero, s.graph.concat(copied), shape));
}

static Results squeeze(Site &s) {
  ArrayRef<int64_t> shape = s.shape("x");
  Extents ones, flexible;
  for (int64_t axis : s.axes(s.rank("x")))
    if (shape[axis] == 1 || !isKnown(shape[axis]))
      (shape[axis] == 1 ? ones : flexible).push_back(axis);
  int64_t more = std::ssize(shape) - rankOf(s.result()) - std::ssize(ones);
  if (more > 0 && more == std::ssize(flexible))
    ones.append(flexible);
  if (more <= 0 || more == std::ssize(flexible))
    return s["x"].squeeze(ones);
  // The first flexible axes that turn out to be 1 go.
  Shape mayGo(shape.size()), goes(shape.size());
  for (int64_t axis : flexible)
    mayGo[axis] = 1;
  for (int64_t axis : ones)
    goes[axis] = 1;
  Wire extents = s["x"].shape();
  Wire isOne = equal(extents, 1).to(DType::Int64) * s.graph.ints(mayGo);
  Wire count = isOne.apply("CumSum", s.graph.scalar(0, DType::Int64));
  Wire dropped =
      less(count, static_cast<double>(more + 1)).to(DType::Int64) * isOne;
  Wire stays = equal(dropped + s.graph.ints(goes), 0);
  return s["x"].reshapeTo(extents.apply("Compress", stays, {{"axis", 0}})
                              .reshape(rankOf(s.result())));
}

static Results join(Site &s) {
  SmallVector<Value> values = s.values("values");
  Wires parts;
  for (Value value : values)
    parts.push_back(s.translator.wireOf(value));
  unify(parts);
  int64_t rank = rankOf(values.front());
  int64_t axis = rank == 0 ? 0 : s.axis("axis", rankOf(s.result()));
  if (rank == 0 || isa<StackOp>(s.op))
    for (Wire &part : parts)
      part = rank == 0 ? part.reshape(1) : part.unsqueeze(axis);
  return s.graph.concat(parts, axis);
}

static Results transpose(Site &s) {
  Extents order = s.integers("perm");
  for (int64_t &axis : order)
    axis = positiveAxis(axis, s.rank("x"));
  return s["x"].transpose(order);
}

static Results reverse(Site &s) {
  Wire x = s["x"];
  for (int64_t axis : s.axes(s.rank("x")))
    x = x.reverse(axis);
  return x;
}

/// ONNX wants the two axes to be the first.
static Results reverseSequence(Site &s) {
  int64_t rank = s.rank("x");
  Shape order = {s.axis("batch_axis", rank), s.axis("seq_axis", rank)};
  if (order[0] == order[1])
    return s.refuse("seq_axis and batch_axis are both {}", order[0]);
  for (int64_t axis : llvm::seq(rank))
    if (!llvm::is_contained(order, axis))
      order.push_back(axis);
  Shape back(rank);
  for (int64_t axis : llvm::seq(rank))
    back[order[axis]] = axis;
  return s["x"]
      .transpose(order)
      .apply("ReverseSequence", s["lengths"].to(DType::Int64),
             {{"batch_axis", 0}, {"time_axis", 1}})
      .transpose(back);
}

static Results bandPart(Site &s) {
  Wire x = s["x"];
  if (double lower = s.number("lower"); lower >= 0)
    x = x.apply("Trilu", s.graph.scalar(-lower, DType::Int64), {{"upper", 1}});
  if (double upper = s.number("upper"); upper >= 0)
    x = x.apply("Trilu", s.graph.scalar(upper, DType::Int64), {{"upper", 0}});
  return x;
}

static Wire requestedShape(Site &s) {
  return tensorTypeOf(s.result()).hasStaticShape()
             ? s.graph.ints(shapeOf(s.result()))
             : s["shape"].to(DType::Int64);
}

static Results fill(Site &s) {
  DType type = s.translator.widened(s.resultType());
  return s.graph.scalar(s.number("value"), type)
      .apply("Expand", requestedShape(s));
}

static Results range(Site &s) {
  bool isReal = isFloat(s.resultType());
  auto bound = [&](StringRef name) {
    Wire wire = s[name].to(isReal ? DType::Fp64 : DType::Int32);
    return s.rank(name) == 0 ? wire : wire.reshape({});
  };
  Wire start = bound("start"), end = bound("end"), step = bound("step");
  if (!isReal)
    return start.apply("Range", {end, step});
  // `Range` would add up its steps, and their errors with them.
  int64_t length = shapeOf(s.result())[0];
  Wire count = isKnown(length)
                   ? s.graph.ints(length)
                   : ((end - start) / step).apply("Ceil").to(DType::Int64);
  return (iota(count).to(DType::Fp64) * step + start).to(DType::Fp32);
}

static Results nonZero(Site &s) {
  bool isScalar = s.rank("x") == 0;
  Wire x = s["x"].to(DType::Bool);
  Wire found = s.graph.add("NonZero", isScalar ? x.reshape(1) : x, DType::Int64)
                   .transpose({1, 0});
  return isScalar ? found.slice(1, s.graph.ints(0), s.graph.ints(0)) : found;
}

static Results draw(Site &s) {
  bool isNormal = isa<RandomNormalOp>(s.op);
  std::vector<Setting> settings;
  if (isNormal)
    settings = {{"mean", s.number("mean")}, {"scale", s.number("stddev")}};
  else
    settings = {{"low", s.number("low")}, {"high", s.number("high")}};
  if (s.integer("seed") != -1)
    settings.emplace_back("seed", s.number("seed"));
  Wire like = s.graph.scalar(0, DType::Fp32).apply("Expand", requestedShape(s));
  return s.graph.addUnique(isNormal ? "RandomNormalLike" : "RandomUniformLike",
                           like, DType::Fp32, settings);
}

void addLayouts(Table &table) {
  table["band_part"] = {bandPart};
  table["concat"] = {join, [](const Parameters &op) {
                       return !op.flag("interleave") || op.rank("values") == 0;
                     }};
  table["depth_to_space"] = {[](Site &s) -> Results {
    return s["x"].apply("DepthToSpace", {},
                        {{"blocksize", s.integer("block_size")}});
  }};
  table["expand_dims"] = {[](Site &s) -> Results {
    return s["x"].unsqueeze(s.axes(rankOf(s.result())));
  }};
  table["fill"] = {fill};
  table["flatten2d"] = {[](Site &s) -> Results {
    return s["x"].apply("Flatten", {}, {{"axis", s.axis("axis", s.rank("x"))}});
  }};
  table["identity"] = {[](Site &s) -> Results { return s["x"]; }};
  table["non_zero"] = {nonZero};
  table["pixel_shuffle"] = {[](Site &s) -> Results {
    return s["x"].apply(
        "DepthToSpace", {},
        {{"blocksize", s.integer("upscale_factor")}, {"mode", "CRD"}});
  }};
  table["random_normal"] = table["random_uniform"] = {draw};
  table["range_1d"] = {range};
  table["reshape"] = {reshape};
  table["reverse"] = {reverse};
  table["reverse_sequence"] = {reverseSequence};
  table["shape"] = {[](Site &s) -> Results {
    return tensorTypeOf(s.value("x")).hasStaticShape()
               ? s.graph.ints(s.shape("x"))
               : s["x"].shape();
  }};
  table["space_to_depth"] = {[](Site &s) -> Results {
    return s["x"].apply("SpaceToDepth", {},
                        {{"blocksize", s.integer("block_size")}});
  }};
  table["squeeze"] = {squeeze};
  table["stack"] = {join};
  table["tile"] = {[](Site &s) -> Results {
    Wire x = s["x"];
    return s.rank("x") == 0 ? x : x.apply("Tile", s["reps"].to(DType::Int64));
  }};
  table["transpose"] = {transpose};
}

} // namespace mil::onnx
