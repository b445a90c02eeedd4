//===- EditImages.cpp - Turns arrays into images, and back ----------------===//

#include "dialect/FlexibleShapes.h"
#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/transforms/RaiseOpset.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/edits/Edit.h"

#include <cmath>

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL
#define GEN_PASS_DEF_MAKEIMAGEPASS
#define GEN_PASS_DEF_MAKEARRAYPASS
#include "passes/transforms/edits/EditImages.h.inc"

namespace {

/// `scale * x + bias`, for each channel of `[1, C, H, W]`.
struct Levels {
  ArrayRef<double> scale, bias;

  LogicalResult check(int64_t channels, Location loc) const {
    for (auto [name, values] : {std::pair("scale", scale), {"bias", bias}}) {
      if (values.size() > 1 && std::ssize(values) != channels)
        return failAt(loc,
                      "{} has {} numbers; expected one, or one for each of the "
                      "image's channels, which are {}",
                      name, values.size(), channels);
      for (double value : values)
        if (!std::isfinite(roundTo(DType::Fp32, value)))
          return failAt(loc, "{} holds {}; expected finite numbers", name,
                        value);
    }
    return success();
  }

  /// It computes in fp32, and gives elements of `type`.
  Value apply(Builder &build, Value x, Type type) const {
    auto isAll = [](ArrayRef<double> values, double wanted) {
      return llvm::all_of(values, [&](double one) { return one == wanted; });
    };
    Type fp32 = build.getOpBuilder().getF32Type();
    auto constant = [&](ArrayRef<double> values) {
      if (llvm::all_equal(values))
        return build.scalar(values.front(), fp32);
      SmallVector<float> narrow(values.begin(), values.end());
      return build.constant(DenseElementsAttr::get(
          RankedTensorType::get({1, std::ssize(values), 1, 1}, fp32),
          ArrayRef<float>(narrow)));
    };
    if (!isAll(scale, 1)) {
      x = build.cast(x, fp32);
      x = build.binary<MulOp>(x, constant(scale));
    }
    if (!isAll(bias, 0)) {
      x = build.cast(x, fp32);
      x = build.binary<AddOp>(x, constant(bias));
    }
    return build.cast(x, type);
  }
};

/// Where an array's axes lie in an image's `[1, C, H, W]`.
class Placement {
public:
  static std::optional<Placement> of(ArrayRef<int64_t> shape,
                                     bool channelsLast) {
    static const SmallVector<int64_t> candidates[] = {
        {0, 1, 2, 3}, {0, 2, 3, 1}, {1, 2, 3}, {2, 3, 1}, {2, 3}};
    for (ArrayRef<int64_t> axes : candidates) {
      if (axes.size() != shape.size() || (channelsLast && axes.back() != 1))
        continue;
      Placement placement(axes);
      Shape image = placement.toImage(shape.vec(), int64_t{1});
      if (image[0] == 1 && (image[1] == 1 || image[1] == 3))
        return placement;
    }
    return std::nullopt;
  }

  template <typename T>
  std::vector<T> toImage(const std::vector<T> &byAxis, T absent) const {
    std::vector<T> placed(4, absent);
    for (auto [axis, value] : llvm::zip(axes, byAxis))
      placed[axis] = value;
    return placed;
  }

  Shapes toImage(Shapes shapes) const {
    shapes.usual = toImage(shapes.usual, int64_t{1});
    for (Shape &shape : shapes.enumerated)
      shape = toImage(shape, int64_t{1});
    if (!shapes.ranges.empty())
      shapes.ranges = toImage(shapes.ranges, ExtentRange{1, 1});
    return shapes;
  }

  Value toImage(Builder &build, Value array) const {
    return withAxes<ExpandDimsOp>(
        build, build.transpose(array, invertPermutationVector(permutation())));
  }

  Value toArray(Builder &build, Value image) const {
    return build.transpose(withAxes<SqueezeOp>(build, image), permutation());
  }

private:
  explicit Placement(ArrayRef<int64_t> axes) : axes(axes) {}

  int64_t missing() const { return 4 - std::ssize(axes); }
  SmallVector<int64_t> permutation() const {
    return llvm::map_to_vector(axes,
                               [&](int64_t axis) { return axis - missing(); });
  }
  template <typename Op>
  Value withAxes(Builder &build, Value x) const {
    if (missing() == 0)
      return x;
    Value leading = build.integers(llvm::to_vector(llvm::seq(missing())));
    return build.create<Op>({{"x", x}, {"axes", leading}}).getResult();
  }

  ArrayRef<int64_t> axes;
};

/// The sites of a feature that only the model's callers give or take.
FailureOr<SmallVector<Site>> findOuter(const Edit &edit, StringRef name) {
  if (name.empty())
    return failAt(edit.loc, "expected feature=NAME, an input or an output");
  FailureOr<SmallVector<Site>> sites = edit.findRetypable(name);
  if (succeeded(sites) && edit.model.isPipeline() && sites->size() > 1 &&
      !llvm::all_of(*sites, std::mem_fn(&Site::isInput)))
    return failAt(edit.loc, "'{}' passes between the pipeline's stages", name);
  return sites;
}

void describeColors(const Edit &edit, ArrayRef<Site> sites,
                    ArrayRef<ColorSpace> colors) {
  for (size_t index : llvm::seq(sites.size())) {
    func::FuncOp function = sites[index].function;
    updateResultTypes(function);
    DescribedFeature(edit.model, function.getName(), sites[index].name)
        .setColors(colors[index]);
  }
  settleDescriptions(edit.model, edit.loc);
}

struct MakeImagePass : EditPass<impl::MakeImagePassBase<MakeImagePass>> {
  using EditPass::EditPass;

  FailureOr<ColorSpace> chooseColors(int64_t channels, const Feature &before,
                                     Location loc) {
    if (colors.empty() && before.kind == FeatureKind::Image)
      return before.colorSpace;
    if (channels == 3 && (colors.empty() || colors == "rgb"))
      return ColorSpace::Rgb;
    if (channels == 3 && colors == "bgr")
      return ColorSpace::Bgr;
    if (channels == 1 && (colors.empty() || colors == "gray"))
      return ColorSpace::Gray;
    if (channels == 1 && colors == "gray-fp16")
      return ColorSpace::GrayFp16;
    return failAt(loc, "found colors={}; expected {}", colors.getValue(),
                  channels == 3 ? "rgb or bgr for three channels"
                                : "gray or gray-fp16 for one channel");
  }

  FailureOr<ColorSpace> makeImage(const Edit &edit, const Site &site) {
    RankedTensorType array = tensorTypeOf(site.value());
    std::optional<Placement> placement =
        Placement::of(array.getShape(), channelsLast);
    if (!placement)
      return failAt(edit.loc,
                    "{}; an image needs [1, C, H, W], [C, H, W], the same with "
                    "the channels last, or [H, W], where C is 1 or 3",
                    site.spelled());
    Shape shape = placement->toImage(array.getShape().vec(), int64_t{1});
    Levels levels{*scale, *bias};
    FailureOr<ColorSpace> space =
        chooseColors(shape[1], edit.described(site), edit.loc);
    if (failed(space) || failed(levels.check(shape[1], edit.loc)))
      return failure();
    bool isHalf = *space == ColorSpace::GrayFp16;
    if (isHalf &&
        failed(requireOpset(site.program(), Opset::ios16, "fp16 images")))
      return failure();
    Type pixels =
        toElementType(&getContext(), isHalf ? DType::Fp16 : DType::Fp32);

    if (!site.isInput()) {
      site.adaptOutput([&](Builder &build, Value output) {
        return levels.apply(build, placement->toImage(build, output), pixels);
      });
      return space;
    }
    FlexibleShapes flexible = getFlexibleShapes(site.function);
    site.retypeInput(
        RankedTensorType::get(shape, pixels), [&](Builder &build, Value image) {
          return placement->toArray(
              build, levels.apply(build, image, array.getElementType()));
        });
    updateResultTypes(site.function);
    if (auto listed = flexible.find(site.name); listed != flexible.end()) {
      listed->second = placement->toImage(listed->second);
      setFlexibleShapes(site.function, flexible);
    }
    return space;
  }

  LogicalResult apply(Edit &edit) override {
    FailureOr<SmallVector<Site>> sites = findOuter(edit, feature);
    if (failed(sites))
      return failure();
    SmallVector<ColorSpace> spaces;
    for (const Site &site : *sites) {
      FailureOr<ColorSpace> space = makeImage(edit, site);
      if (failed(space))
        return failure();
      spaces.push_back(*space);
    }
    describeColors(edit, *sites, spaces);
    return success();
  }
};

struct MakeArrayPass : EditPass<impl::MakeArrayPassBase<MakeArrayPass>> {
  using EditPass::EditPass;

  LogicalResult apply(Edit &edit) override {
    FailureOr<SmallVector<Site>> sites = findOuter(edit, feature);
    if (failed(sites))
      return failure();
    Levels levels{*scale, *bias};
    for (const Site &site : *sites) {
      RankedTensorType type = tensorTypeOf(site.value());
      if (edit.described(site).kind != FeatureKind::Image ||
          type.getRank() != 4)
        return failAt(edit.loc, "'{}' is not an image", site.name);
      if (failed(levels.check(type.getDimSize(1), edit.loc)))
        return failure();
      auto adapt = [&](Builder &build, Value x) {
        return levels.apply(build, x, type.getElementType());
      };
      if (site.isInput())
        site.retypeInput(type, adapt);
      else
        site.adaptOutput(adapt);
    }
    describeColors(edit, *sites,
                   SmallVector<ColorSpace>(sites->size(), ColorSpace::None));
    return success();
  }
};

} // namespace
} // namespace mil
