//===- SuppressionStep.cpp - The NonMaximumSuppression stage --------------===//
//
// A box's score is its best class confidence. Boxes are taken in falling order
// of score, and each suppresses the later ones that overlap it too much.
//
//===----------------------------------------------------------------------===//

#include "lib/engine/Step.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"

namespace mil {
namespace {

constexpr int64_t dynamic = mlir::ShapedType::kDynamic;

struct Box {
  int64_t row;
  int64_t label;
  double score;
  double x, y, width, height;
};

double intersectionOverUnion(const Box &a, const Box &b) {
  auto overlap = [](double p, double pSize, double q, double qSize) {
    return std::max(0.0, std::min(p + pSize / 2, q + qSize / 2) -
                             std::max(p - pSize / 2, q - qSize / 2));
  };
  double shared = overlap(a.x, a.width, b.x, b.width) *
                  overlap(a.y, a.height, b.y, b.height);
  double total = a.width * a.height + b.width * b.height - shared;
  return total > 0 ? shared / total : 0;
}

/// The rows that both outputs have when `found` boxes are left: a size that
/// either describes cuts them off, or pads them with zeros.
int64_t rowsOf(llvm::ArrayRef<Port> outputs, int64_t found) {
  int64_t rows = found;
  for (const Port &output : outputs) {
    const Shapes &shapes = output.feature.shapes;
    if (!shapes.ranges.empty()) {
      auto [lower, upper] = shapes.ranges.front();
      rows = std::max(lower, upper < 0 ? rows : std::min(rows, upper));
    } else if (shapes.usual.size() == 2 && shapes.usual[0] > 0) {
      return shapes.usual[0];
    }
  }
  return rows;
}

class SuppressionStep : public Step {
public:
  explicit SuppressionStep(const Stage &stage) : parameters(*stage.nms) {
    for (const std::string &name :
         {parameters.confidenceInput, parameters.coordinatesInput})
      arguments.push_back({{.name = name}, DType::Fp64, {dynamic, dynamic}});
    arguments.back().shape[1] = 4;
    addThreshold(parameters.iouThresholdInput, parameters.iouThreshold);
    addThreshold(parameters.confidenceThresholdInput,
                 parameters.confidenceThreshold);
    for (const std::string &name :
         {parameters.confidenceOutput, parameters.coordinatesOutput}) {
      const std::vector<Feature> &outputs = stage.interface.outputs;
      auto found = std::ranges::find(outputs, name, &Feature::name);
      Feature feature = found != outputs.end() ? *found : Feature{.name = name};
      results.push_back({feature, feature.dtype.value_or(DType::Fp64),
                         arguments[results.size()].shape});
    }
  }

  absl::StatusOr<std::vector<Tensor>>
  run(llvm::ArrayRef<Tensor> values) override {
    if (values[0].shape()[0] != values[1].shape()[0])
      return invalid("non-maximum suppression: '{}' has {} boxes and '{}' has "
                     "{}; expected as many",
                     arguments[0].name(), values[0].shape()[0],
                     arguments[1].name(), values[1].shape()[0]);
    size_t next = 2;
    auto threshold = [&](const std::string &input, double fixed) {
      return input.empty() ? fixed : values[next++].getFloat(0);
    };
    double iou =
        threshold(parameters.iouThresholdInput, parameters.iouThreshold);
    double confidence = threshold(parameters.confidenceThresholdInput,
                                  parameters.confidenceThreshold);
    std::vector<Box> kept;
    for (const Box &box : candidates(values[0], values[1], confidence))
      if (llvm::none_of(kept, [&](const Box &better) {
            return (!parameters.perClass || better.label == box.label) &&
                   intersectionOverUnion(better, box) > iou;
          }))
        kept.push_back(box);

    std::vector<Tensor> outputs;
    int64_t rows = rowsOf(results, std::ssize(kept));
    for (auto [port, source] : llvm::zip(results, values)) {
      int64_t columns = source.shape()[1];
      std::optional<int64_t> count = checkedElementCount({rows, columns});
      MIL_RETURN_IF_ERROR(checkAllocation(
          port.name(), count ? byteSize(port.dtype, *count) : INT64_MAX));
      Tensor &output = outputs.emplace_back(port.dtype, Shape{rows, columns});
      for (int64_t i = 0;
           i < std::min<int64_t>(rows, std::ssize(kept)) * columns; ++i)
        output.setFloat(
            i, source.getFloat(kept[i / columns].row * columns + i % columns));
    }
    return outputs;
  }

private:
  void addThreshold(const std::string &name, double fixed) {
    if (!name.empty())
      arguments.push_back(
          {{.name = name, .optional = true, .defaultValue = fixed},
           DType::Fp64});
  }

  /// The boxes that reach `threshold`, best first.
  static std::vector<Box> candidates(const Tensor &confidences,
                                     const Tensor &coordinates,
                                     double threshold) {
    std::vector<Box> boxes;
    int64_t classes = confidences.shape()[1];
    for (int64_t row = 0; classes && row < confidences.shape()[0]; ++row) {
      const double *scores = &confidences.as<double>()[row * classes];
      const double *best = std::max_element(scores, scores + classes);
      const double *at = &coordinates.as<double>()[row * 4];
      if (*best >= threshold)
        boxes.push_back(
            {row, best - scores, *best, at[0], at[1], at[2], at[3]});
    }
    std::ranges::sort(boxes, {}, [](const Box &box) {
      return std::pair(-box.score, box.row);
    });
    return boxes;
  }

  NmsParameters parameters;
};

} // namespace

std::unique_ptr<Step> makeSuppressionStep(const Stage &stage) {
  return std::make_unique<SuppressionStep>(stage);
}

} // namespace mil
