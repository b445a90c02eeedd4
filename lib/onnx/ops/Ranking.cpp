//===- Ranking.cpp - Ordering and choosing by score -----------------------===//

#include "lib/onnx/ops/Ranking.h"

#include "dialect/Classes.h"
#include "dialect/Program.h"
#include "lib/onnx/Translator.h"

using namespace mlir;

namespace mil::onnx {

/// The values and their positions. Of equal ones, the first comes first.
static Wires best(Wire x, Wire count, int64_t axis, bool ascending) {
  return x.graph->addUnique("TopK", {x, count}, {x.type, DType::Int64},
                            {{"axis", axis}, {"largest", !ascending}});
}

static Wires sort(Site &s, int64_t count) {
  int64_t axis = s.axis("axis", s.rank("x"));
  Wire x = s.computed("x");
  return best(x, count == -1 ? s.extent("x", axis) : s.graph.ints(count), axis,
              s.flag("ascending"));
}

/// `NonMaxSuppression` takes each class apart, and only scores above its
/// threshold. So it is given ranks, which are 0 for a box that takes no part.
Wire survivors(Wire boxes, Wire scores, Wire mostOverlap, Wire leastScore,
               bool perClass) {
  Graph &graph = *boxes.graph;
  Wire count = scores.extent(0);
  Wires sorted =
      best(scores.apply("ReduceMax", graph.ints(1), {{"keepdims", 0}}), count,
           0, /*ascending=*/false);
  Wire order = sorted[1];
  Wire ranks = (count - iota(count)).to(DType::Fp32);
  if (leastScore)
    ranks =
        where(graph.add("GreaterOrEqual", {sorted[0], leastScore}, DType::Bool),
              ranks, 0);
  ranks = ranks.unsqueeze(0);
  if (perClass) {
    Wire classes =
        graph
            .add("ArgMax", scores, DType::Int64, {{"axis", 1}, {"keepdims", 0}})
            .gather(order);
    ranks =
        where(equal(iota(scores.extent(1)).unsqueeze(1), classes), ranks, 0);
  }
  Wire kept = graph
                  .add("NonMaxSuppression",
                       {boxes.gather(order).unsqueeze(0), ranks.unsqueeze(0),
                        count, minimum(mostOverlap, 1).reshape(1),
                        graph.scalar(0.5, DType::Fp32).reshape(1)},
                       DType::Int64, {{"center_point_box", 1}})
                  .gather(graph.scalar(2, DType::Int64), 1);
  if (perClass)
    kept = best(kept, kept.extent(0), 0, /*ascending=*/true)[0];
  return order.gather(kept);
}

Wire withRows(Wire matrix, Wire count, double value) {
  Wire zero = matrix.graph->ints(0);
  return matrix.pad({zero, zero, count, zero}, value).slice(0, zero, count);
}

static Results suppress(Site &s) {
  if (s.number("iou_threshold") < 0)
    return s.refuse("iou_threshold is negative");
  // From ios17 the boxes lie along the last axis.
  bool boxesLast = opsetOf(s.op) >= Opset::ios17;
  auto arrange = [&](Wire x) { return boxesLast ? x.transpose({0, 2, 1}) : x; };
  Graph &graph = s.graph;
  Wire allBoxes = arrange(s["boxes"].to(DType::Fp32));
  Wire allScores = arrange(s["scores"].to(DType::Fp32));
  Wire limit = graph.ints(s.integer("max_boxes"));
  auto threshold = [&](StringRef name) {
    return s.has(name) ? graph.scalar(s.number(name), DType::Fp32) : Wire();
  };
  auto inImage = [&](Wire image, ArrayRef<Wire>) -> std::vector<Port> {
    Wire boxes = allBoxes.gather(image), scores = allScores.gather(image);
    Wire kept = survivors(boxes, scores, threshold("iou_threshold"),
                          threshold("score_threshold"),
                          s.flag("per_class_suppression"));
    return {{withRows(boxes.gather(kept), limit)},
            {withRows(scores.gather(kept), limit)},
            {withRows(kept.unsqueeze(1), limit, -1).squeeze(1)},
            {minimum(kept.extent(0), limit).reshape({})}};
  };
  Wires results;
  if (s.shape("boxes")[0] == 1)
    for (const Port &port : inImage(graph.scalar(0, DType::Int64), {}))
      results.push_back(port.wire.unsqueeze(0));
  else
    results = graph.loop(s.extent("boxes", 0), {}, {}, inImage);
  return Wires{arrange(results[0]), arrange(results[1]), results[2],
               results[3]};
}

static Results classify(Site &s) {
  Tensor classes = classesOf(cast<ClassifyOp>(s.op)).value_or(Tensor());
  if (!classes)
    return s.refuse("its classes are not a constant list");
  Wire scores = s["probabilities"].reshape(-1);
  Wire likeliest =
      s.graph.add("ArgMax", scores, DType::Int64, {{"keepdims", 0}});
  Wire label = s.graph.constant(classes).gather(likeliest);
  return Wires{label.unsqueeze(llvm::to_vector(llvm::seq(rankOf(s.result())))),
               scores};
}

void addRanking(Table &table) {
  table["argsort"] = {[](Site &s) -> Results { return sort(s, -1)[1]; }};
  table["classify"] = {classify};
  table["non_maximum_suppression"] = {suppress};
  table["topk"] = {[](Site &s) -> Results { return sort(s, s.integer("k")); }};
}

} // namespace mil::onnx
