//===- AppendHeads.cpp - Adds the last steps of a task --------------------===//

#include "dialect/Program.h"
#include "dialect/Types.h"
#include "passes/transforms/edits/Edit.h"
#include "passes/transforms/edits/Labels.h"

#include <cmath>

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL
#define GEN_PASS_DEF_APPENDSOFTMAXPASS
#define GEN_PASS_DEF_APPENDARGMAXPASS
#define GEN_PASS_DEF_APPENDTOPKPASS
#define GEN_PASS_DEF_APPENDNMSPASS
#define GEN_PASS_DEF_MAKECLASSIFIERPASS
#include "passes/transforms/edits/AppendHeads.h.inc"

namespace {

using Values = SmallVector<Value>;

/// New outputs that are computed from old ones.
struct Head {
  /// The outputs that it reads. An empty first one is the model's only output.
  SmallVector<std::string> sources;
  /// `{}` stands for the first source.
  SmallVector<StringRef> usualNames;
  ArrayRef<std::string> names;
  bool keepsSources;
};

LogicalResult
append(const Edit &edit, Head head,
       function_ref<FailureOr<Values>(Builder &, ArrayRef<Site>)> compute) {
  if (!head.names.empty() && head.names.size() != head.usualNames.size())
    return failAt(edit.loc, "found {} names; expected {}", head.names.size(),
                  head.usualNames.size());
  FailureOr<SmallVector<Site>> firsts = edit.findOutputs(head.sources.front());
  if (failed(firsts))
    return failure();
  for (const Site &first : *firsts) {
    func::FuncOp function = first.function;
    head.sources.front() = first.name;
    SmallVector<Site> sources;
    for (const std::string &name : head.sources) {
      if (!findOutput(function, name))
        return failAt(edit.loc, "the function with '{}' has no output '{}'",
                      first.name, name);
      const Site &site = sources.emplace_back(Site{function, name});
      auto type = dyn_cast<RankedTensorType>(site.value().getType());
      if (!type || type.getRank() == 0 ||
          !llvm::is_contained({DType::Fp16, DType::Fp32, DType::Int32},
                              toDType(type)))
        return failAt(edit.loc, "{}; expected an array of fp16, fp32 or int32",
                      site.spelled());
    }
    OpBuilder builder(function.front().getTerminator());
    Builder build(builder, first.value().getLoc());
    FailureOr<Values> results = compute(build, sources);
    if (failed(results))
      return failure();
    for (const Site &source : sources)
      if (!head.keepsSources && failed(edit.hideOutput(source)))
        return failure();
    for (auto [index, result] : llvm::enumerate(*results)) {
      std::string name =
          head.names.empty()
              ? fmt::format(fmt::runtime(head.usualNames[index].str()),
                            first.name)
              : head.names[index];
      if (failed(addOutput(function, result, name)))
        return failure();
    }
  }
  return success();
}

LogicalResult checkAxis(const Site &site, int64_t axis, Location loc) {
  int64_t rank = rankOf(site.value());
  if (axis < -rank || axis >= rank)
    return failAt(loc, "axis is {}, and {}; expected {} to {}", axis,
                  site.spelled(), -rank, rank - 1);
  return success();
}

Value asFp32(Builder &build, Value x) {
  return build.cast(x, build.getOpBuilder().getF32Type());
}

struct AppendSoftmaxPass
    : EditPass<impl::AppendSoftmaxPassBase<AppendSoftmaxPass>> {
  using EditPass::EditPass;

  LogicalResult apply(Edit &edit) override {
    return append(
        edit, {{output}, {"{}_softmax"}, *names, keep},
        [&](Builder &build, ArrayRef<Site> sites) -> FailureOr<Values> {
          if (failed(checkAxis(sites[0], axis, edit.loc)))
            return failure();
          Value x = sites[0].value();
          if (!isa<FloatType>(elementTypeOf(x)))
            x = asFp32(build, x);
          return Values{
              build.create<SoftmaxOp>({{"x", x}, {"axis", build.integer(axis)}})
                  .getResult()};
        });
  }
};

struct AppendArgmaxPass
    : EditPass<impl::AppendArgmaxPassBase<AppendArgmaxPass>> {
  using EditPass::EditPass;

  LogicalResult apply(Edit &edit) override {
    return append(
        edit, {{output}, {"{}_argmax"}, *names, keep},
        [&](Builder &build, ArrayRef<Site> sites) -> FailureOr<Values> {
          if (failed(checkAxis(sites[0], axis, edit.loc)))
            return failure();
          Value x = sites[0].value();
          return Values{build
                            .create<ReduceArgmaxOp>(
                                {{"x", x},
                                 {"axis", build.integer(axis)},
                                 {"keep_dims", build.boolean(rankOf(x) == 1)}})
                            .getResult()};
        });
  }
};

struct AppendTopkPass : EditPass<impl::AppendTopkPassBase<AppendTopkPass>> {
  using EditPass::EditPass;

  LogicalResult apply(Edit &edit) override {
    return append(
        edit, {{output}, {"{}_values", "{}_indices"}, *names, keep},
        [&](Builder &build, ArrayRef<Site> sites) -> FailureOr<Values> {
          if (failed(checkAxis(sites[0], axis, edit.loc)))
            return failure();
          Value x = sites[0].value();
          int64_t most = shapeOf(x)[positiveAxis(axis, rankOf(x))];
          if (ShapedType::isDynamic(most))
            most = INT32_MAX;
          if (k < 1 || k > most)
            return failAt(edit.loc, "k is {}, and {}; expected 1 to {}",
                          k.getValue(), sites[0].spelled(), most);
          return Values(build
                            .create<TopkOp>({{"x", x},
                                             {"k", build.integer(k)},
                                             {"axis", build.integer(axis)}})
                            ->getResults());
        });
  }
};

Value swapLastAxes(Builder &build, Value x) {
  return build.transpose(x, {0, 2, 1});
}

/// Multiplies each box's four numbers by a matrix.
Value mixCoordinates(Builder &build, Value boxes, ArrayRef<float> matrix) {
  auto type = RankedTensorType::get({4, 4}, elementTypeOf(boxes));
  return build.matmul(boxes,
                      build.constant(DenseElementsAttr::get(type, matrix)));
}

constexpr float cornersToCentres[] = {0.5, 0, -1, 0, 0, 0.5, 0, -1,
                                      0.5, 0, 1,  0, 0, 0.5, 0, 1};
constexpr float centresToCorners[] = {1,    0, 1,   0, 0, 1,    0, 1,
                                      -0.5, 0, 0.5, 0, 0, -0.5, 0, 0.5};

/// fp32 `[N, B, 4]` and `[N, B, Classes]`. Areas overflow fp16.
struct Detections {
  Value boxes, scores;
};

FailureOr<Detections> readDetections(Builder &build, ArrayRef<Site> sites,
                                     Location loc) {
  Values tables;
  for (const Site &site : sites) {
    Value x = asFp32(build, site.value());
    if (rankOf(x) == 2)
      x = build.create<ExpandDimsOp>({{"x", x}, {"axes", build.integers({0})}});
    if (rankOf(x) != 3)
      return failAt(loc, "{}; expected two or three axes", site.spelled());
    tables.push_back(x);
  }
  Value boxes = tables.front(), scores = tables.back();
  if (sites.size() == 1) {
    // A flexible extent is the number of boxes, and so counts as the longer.
    if (static_cast<uint64_t>(shapeOf(boxes)[1]) <
        static_cast<uint64_t>(shapeOf(boxes)[2]))
      boxes = swapLastAxes(build, boxes);
    int64_t fields = shapeOf(boxes)[2];
    if (fields < 5)
      return failAt(loc,
                    "{}; expected four numbers and then scores for each box, "
                    "or scores=NAME",
                    sites[0].spelled());
    return Detections{build.slice(boxes, 2, 0, 4),
                      build.slice(boxes, 2, 4, fields)};
  }
  bool boxesLast = shapeOf(boxes)[2] != 4;
  if (boxesLast)
    boxes = swapLastAxes(build, boxes);
  if (shapeOf(boxes)[2] != 4)
    return failAt(loc, "{}; expected four numbers for each box",
                  sites[0].spelled());
  // Where both axes could count the boxes, the scores lie as the boxes do.
  int64_t count = shapeOf(boxes)[1];
  if (shapeOf(scores)[1] != count || (boxesLast && shapeOf(scores)[2] == count))
    scores = swapLastAxes(build, scores);
  if (shapeOf(scores).take_front(2) != shapeOf(boxes).take_front(2))
    return failAt(loc, "{} and {}; expected scores for each box",
                  sites[0].spelled(), sites[1].spelled());
  return Detections{boxes, scores};
}

struct AppendNmsPass : EditPass<impl::AppendNmsPassBase<AppendNmsPass>> {
  using EditPass::EditPass;

  Values suppress(Builder &build, Detections found, Opset opset) {
    Type fp32 = elementTypeOf(found.boxes);
    bool isOld = opset < Opset::ios17;
    Value least = build.scalar(scoreThreshold, fp32);
    auto turn = [&](Value x) { return isOld ? x : swapLastAxes(build, x); };
    Operation *op = build.create<NonMaximumSuppressionOp>(
        {{"boxes", turn(found.boxes)},
         {"scores", turn(found.scores)},
         {"iou_threshold", build.scalar(iouThreshold, fp32)},
         {"score_threshold", isOld ? least : Value()},
         {"max_boxes", build.integer(maxBoxes)},
         {"per_class_suppression", build.boolean(perClass)}});
    Values kept = {turn(op->getResult(0)), turn(op->getResult(1)),
                   op->getResult(2)};
    if (isOld)
      return kept;
    // The op has lost its threshold. Boxes are taken best first, so those below
    // it have suppressed none above it.
    Value best = build.reduce<ReduceMaxOp>(kept[1], {2}, false);
    Value passes = build.binary<GreaterEqualOp>(best, least);
    Value rows = build.create<ExpandDimsOp>(
        {{"x", passes}, {"axes", build.integers({2})}});
    auto mask = [&](Value condition, Value x, double unused) -> Value {
      return build.create<SelectOp>(
          {{"cond", condition},
           {"a", x},
           {"b", build.scalar(unused, elementTypeOf(x))}});
    };
    return {mask(rows, kept[0], 0), mask(rows, kept[1], 0),
            mask(passes, kept[2], -1)};
  }

  LogicalResult apply(Edit &edit) override {
    if (!(iouThreshold >= 0 && iouThreshold <= 1))
      return failAt(edit.loc, "iou-threshold is {}; expected 0 to 1",
                    iouThreshold.getValue());
    if (std::isnan(scoreThreshold.getValue()))
      return failAt(edit.loc, "score-threshold is not a number");
    if (maxBoxes < 1 || maxBoxes > INT32_MAX)
      return failAt(edit.loc, "max-boxes is {}; expected 1 to {}",
                    maxBoxes.getValue(), INT32_MAX);
    Head head{
        {boxes}, {"kept_boxes", "kept_scores", "kept_indices"}, *names, keep};
    if (!scores.empty())
      head.sources.push_back(scores);
    return append(
        edit, head,
        [&](Builder &build, ArrayRef<Site> sites) -> FailureOr<Values> {
          FailureOr<Detections> found = readDetections(build, sites, edit.loc);
          if (failed(found))
            return failure();
          if (corners)
            found->boxes =
                mixCoordinates(build, found->boxes, cornersToCentres);
          Values kept = suppress(build, *found, opsetOf(sites[0].function));
          if (corners)
            kept[0] = mixCoordinates(build, kept[0], centresToCorners);
          return kept;
        });
  }
};

struct MakeClassifierPass
    : EditPass<impl::MakeClassifierPassBase<MakeClassifierPass>> {
  using EditPass::EditPass;

  LogicalResult apply(Edit &edit) override {
    if (labels.empty() == file.empty())
      return failAt(edit.loc, "expected either labels=A,B or file=PATH");
    FailureOr<AggregateAttr> classes =
        file.empty() ? makeLabels(*labels, edit.loc)
                     : readLabels(file.getValue(), &getContext());
    if (failed(classes))
      return failure();
    int64_t count = std::ssize(classes->getElements());
    return append(
        edit, {{output}, {"classLabel", "classLabel_probs"}, *names, keep},
        [&](Builder &build, ArrayRef<Site> sites) -> FailureOr<Values> {
          RankedTensorType type = tensorTypeOf(sites[0].value());
          if (!type.hasStaticShape() || type.getNumElements() != count ||
              !llvm::is_contained(type.getShape(), count))
            return failAt(edit.loc,
                          "{}; expected one number for each of the {} labels",
                          sites[0].spelled(), count);
          return Values(
              build
                  .create<ClassifyOp>(
                      {{"probabilities", asFp32(build, sites[0].value())},
                       {"classes", build.constant(TypedAttr(*classes))}})
                  ->getResults());
        });
  }
};

} // namespace
} // namespace mil
