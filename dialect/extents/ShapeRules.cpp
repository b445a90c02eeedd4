//===- ShapeRules.cpp - The extents of each op's results ------------------===//

#include "dialect/extents/Rules.h"
#include "dialect/ops/Checks.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

class ShapeRules {
public:
  ShapeRules(ExtentAnalysis &analysis, Operation *op, bool learns)
      : analysis(analysis), op(op), learns(learns) {}

  SmallVector<Exprs, 1> infer();

private:
  Exprs extents(StringRef param = "x") {
    return analysis.extentsOf(argumentOf(op, param));
  }
  Exprs elements(StringRef param) {
    return analysis.elementsOf(argumentOf(op, param)).value_or(Exprs());
  }
  AffineExpr constant(int64_t value) { return analysis.constant(value); }
  /// The value of a parameter, or `fallback` if it is absent.
  std::optional<int64_t> integer(StringRef param, int64_t fallback) {
    Value value = argumentOf(op, param);
    return value ? matchInt(value) : fallback;
  }
  std::optional<int64_t> axisOf(size_t rank, int64_t fallback = 0) {
    std::optional<int64_t> axis = integer("axis", fallback);
    return axis ? std::optional(positiveAxis(*axis, rank)) : std::nullopt;
  }
  /// Notes that the op fails unless the two are equal, as far as both go.
  void demand(ArrayRef<AffineExpr> a, ArrayRef<AffineExpr> b);

  Exprs inferOne();
  Exprs broadcast(Exprs a, ArrayRef<AffineExpr> b);
  Exprs elementwise();
  Exprs reshape();
  Exprs squeeze();
  Exprs expandDims();
  Exprs flatten();
  Exprs transpose();
  Exprs tile();
  Exprs pad();
  Exprs join(ValueRange values);
  Exprs slice();
  Exprs gather();
  Exprs range();
  Exprs reduce(StringRef param);
  Exprs linear();
  Exprs matmul(MatmulOp product);
  Exprs einsum(EinsumOp product);
  Exprs attention();
  Exprs window();
  Exprs upsample();
  Exprs moveBlocks(StringRef param, bool toSpace);
  Exprs withUnknownEnd(size_t count);
  SmallVector<Exprs, 1> split(SplitOp parts);
  SmallVector<Exprs, 1> recurrent();

  ExtentAnalysis &analysis;
  Operation *op;
  bool learns;
};

void ShapeRules::demand(ArrayRef<AffineExpr> a, ArrayRef<AffineExpr> b) {
  if (learns)
    for (auto [left, right] : llvm::zip(a, b))
      analysis.assumeEqual(left, right);
}

SmallVector<Exprs, 1> ShapeRules::infer() {
  if (auto parts = dyn_cast<SplitOp>(op))
    return split(parts);
  if (isa<RnnOp, GruOp, LstmOp>(op))
    return recurrent();
  // Of the other ops, only `topk` has a rule and several results.
  return SmallVector<Exprs, 1>(op->getNumResults(), inferOne());
}

Exprs ShapeRules::inferOne() {
  if (op->hasTrait<Elementwise>())
    return elementwise();
  return llvm::TypeSwitch<Operation *, Exprs>(op)
      .Case<SoftmaxOp, PreluOp, SoftplusParametricOp, BatchNormOp,
            InstanceNormOp, L2NormOp, LayerNormOp, LocalResponseNormOp,
            BandPartOp, CumsumOp, ReverseOp, ReverseSequenceOp, ArgsortOp>(
          [&](auto) { return extents(); })
      .Case([&](IdentityOp same) {
        return isa<RankedTensorType>(same.getX().getType()) ? extents()
                                                            : Exprs();
      })
      .Case<QuantizeOp, DequantizeOp>([&](auto) { return extents("input"); })
      .Case<ScatterOp, ScatterAlongAxisOp, ScatterNdOp>(
          [&](auto) { return extents("data"); })
      .Case([&](FillLikeOp) { return extents("ref_tensor"); })
      .Case<FillOp, RandomBernoulliOp, RandomNormalOp, RandomUniformOp>(
          [&](auto) { return elements("shape"); })
      .Case([&](Range1dOp) { return range(); })
      .Case([&](NonZeroOp) {
        int64_t most = analysis.rangeOf(analysis.product(extents())).upper;
        return Exprs{analysis.unknown({0, most}), nullptr};
      })
      .Case([&](OneHotOp) {
        Exprs shape = extents("indices"),
              size = elements("one_hot_vector_size");
        std::optional<int64_t> axis = axisOf(shape.size() + 1, -1);
        if (axis)
          shape.insert(shape.begin() + *axis, size.begin(), size.end());
        return shape;
      })
      .Case([&](ReshapeOp) { return reshape(); })
      .Case([&](SqueezeOp) { return squeeze(); })
      .Case([&](ExpandDimsOp) { return expandDims(); })
      .Case([&](Flatten2dOp) { return flatten(); })
      .Case([&](TransposeOp) { return transpose(); })
      .Case([&](TileOp) { return tile(); })
      .Case([&](PadOp) { return pad(); })
      .Case<ConcatOp, StackOp>([&](auto all) { return join(all.getValues()); })
      .Case<SliceByIndexOp, SliceBySizeOp>([&](auto) { return slice(); })
      .Case([&](SliceUpdateOp) {
        demand(slice(), extents("update"));
        return extents();
      })
      .Case<GatherOp, GatherNdOp>([&](auto) { return gather(); })
      .Case([&](GatherAlongAxisOp) { return extents("indices"); })
      .Case<ReduceL1NormOp, ReduceL2NormOp, ReduceLogSumOp, ReduceLogSumExpOp,
            ReduceMaxOp, ReduceMeanOp, ReduceMinOp, ReduceProdOp, ReduceSumOp,
            ReduceSumSquareOp>([&](auto) { return reduce("axes"); })
      .Case<ReduceArgmaxOp, ReduceArgminOp>(
          [&](auto) { return reduce("axis"); })
      .Case([&](TopkOp top) {
        Exprs shape = extents();
        std::optional<int64_t> axis = axisOf(shape.size(), -1);
        if (axis && top.getKValue() != -1)
          shape[*axis] = nullptr;
        return axis ? shape : Exprs();
      })
      .Case([&](LinearOp) { return linear(); })
      .Case([&](MatmulOp product) { return matmul(product); })
      .Case([&](EinsumOp product) { return einsum(product); })
      .Case([&](ScaledDotProductAttentionOp) { return attention(); })
      .Case<ConvOp, ConvQuantizedOp, ConvTransposeOp, AvgPoolOp, L2PoolOp,
            MaxPoolOp>([&](auto) { return window(); })
      .Case<UpsampleBilinearOp, UpsampleNearestNeighborOp>(
          [&](auto) { return upsample(); })
      .Case<ResizeBilinearOp, ResizeNearestNeighborOp, ResampleOp, CropOp>(
          [&](auto) { return withUnknownEnd(2); })
      .Case([&](ResizeOp resize) {
        return withUnknownEnd(resize.getResizedDimsValue().value_or(anyRank));
      })
      .Case([&](DepthToSpaceOp) { return moveBlocks("block_size", true); })
      .Case([&](PixelShuffleOp) { return moveBlocks("upscale_factor", true); })
      .Case([&](SpaceToDepthOp) { return moveBlocks("block_size", false); })
      .Case([&](PixelUnshuffleOp) {
        return moveBlocks("downscale_factor", false);
      })
      .Default([](Operation *) { return Exprs(); });
}

//===----------------------------------------------------------------------===//
// Broadcasting
//===----------------------------------------------------------------------===//

Exprs ShapeRules::broadcast(Exprs a, ArrayRef<AffineExpr> b) {
  if (a.size() < b.size())
    a.insert(a.begin(), b.size() - a.size(), constant(1));
  auto isNeverOne = [&](AffineExpr extent) {
    return !analysis.rangeOf(extent).contains(1);
  };
  for (auto [extent, other] : llvm::zip(llvm::reverse(a), llvm::reverse(b))) {
    if (extent != other && isNeverOne(extent) && isNeverOne(other))
      demand(extent, other);
    extent = analysis.broadcast(extent, other);
  }
  return a;
}

Exprs ShapeRules::elementwise() {
  Exprs shape;
  for (OpOperand &operand : op->getOpOperands())
    if (getParam(operand).kind == ParamKind::Tensor)
      shape = broadcast(shape, analysis.extentsOf(operand.get()));
  return shape;
}

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

Exprs ShapeRules::reshape() {
  Exprs input = extents(), shape = elements("shape"), given;
  AffineExpr *rest = nullptr;
  bool isComplete = std::ssize(shape) == rankOf(op->getResult(0));
  for (auto [back, extent] : llvm::enumerate(llvm::reverse(shape))) {
    // A 0 copies an extent, counted from the back.
    AffineExpr copied =
        back < input.size() ? input.rbegin()[back] : constant(1);
    Interval range = analysis.rangeOf(extent);
    if (extent == -1 && !rest) {
      rest = &(extent = nullptr);
      continue;
    }
    if (range.lower < 0) {
      extent = nullptr;
      isComplete = false;
    } else if (extent == 0) {
      extent = copied;
    } else if (range.lower == 0 && extent != copied) {
      extent = analysis.apply("or_else", {extent, copied},
                              range.hull(analysis.rangeOf(copied)));
    }
    given.push_back(extent);
  }
  if (!isComplete)
    return shape;
  AffineExpr count = analysis.product(input), others = analysis.product(given);
  if (rest)
    *rest = analysis.exactQuotient(count, others);
  else
    demand(count, others);
  return shape;
}

Exprs ShapeRules::squeeze() {
  auto squeeze = cast<SqueezeOp>(op);
  if (squeeze.getAxes() && !squeeze.getAxesValue())
    return {};
  Exprs input = extents(), shape;
  ArrayRef<int64_t> declared = shapeOf(squeeze.getX());
  Extents axes = sortedAxes(squeeze.getAxesValue(), input.size());
  llvm::erase_if(axes,
                 [&](int64_t axis) { return !mayEqual(declared[axis], 1); });
  // The declared rank says whether flexible axes go.
  if (rankOf(squeeze.getResult()) + axes.size() != input.size())
    llvm::erase_if(axes, [&](int64_t axis) { return declared[axis] != 1; });
  for (auto [axis, extent] : llvm::enumerate(input)) {
    if (llvm::is_contained(axes, static_cast<int64_t>(axis)))
      demand(extent, constant(1));
    else
      shape.push_back(extent);
  }
  return shape;
}

Exprs ShapeRules::expandDims() {
  std::optional<Extents> axes = matchInts(argumentOf(op, "axes"));
  if (!axes)
    return {};
  Exprs shape = extents();
  for (int64_t axis : sortedAxes(axes, shape.size() + axes->size()))
    shape.insert(shape.begin() + axis, constant(1));
  return shape;
}

Exprs ShapeRules::flatten() {
  Exprs input = extents();
  std::optional<int64_t> axis = axisOf(input.size(), 1);
  if (!axis)
    return {};
  return {analysis.product(ArrayRef(input).take_front(*axis)),
          analysis.product(ArrayRef(input).drop_front(*axis))};
}

Exprs ShapeRules::transpose() {
  Exprs input = extents(), shape;
  for (int64_t axis : matchInts(argumentOf(op, "perm")).value_or(Extents()))
    // Type inference may get here before the verifier does.
    if (size_t index = positiveAxis(axis, input.size()); index < input.size())
      shape.push_back(input[index]);
  return shape;
}

Exprs ShapeRules::tile() {
  Exprs shape;
  for (auto [extent, count] : llvm::zip(extents(), elements("reps"))) {
    if (learns)
      analysis.assumeWithin(count, {1, Interval::infinity});
    shape.push_back(analysis.product({extent, count}));
  }
  return shape;
}

Exprs ShapeRules::pad() {
  Exprs shape = extents(), pads = elements("pad");
  if (pads.empty())
    return {};
  for (auto [index, extent] :
       llvm::enumerate(MutableArrayRef(shape).take_back(pads.size() / 2)))
    extent = analysis.sum({extent, pads[2 * index], pads[2 * index + 1]});
  return shape;
}

Exprs ShapeRules::join(ValueRange values) {
  Exprs shape = analysis.extentsOf(values.front());
  bool addsAxis = isa<StackOp>(op) || shape.empty();
  std::optional<int64_t> axis = axisOf(shape.size() + addsAxis);
  if (!axis)
    return {};
  Exprs lengths;
  for (Value value : values) {
    Exprs other = analysis.extentsOf(value);
    if (!addsAxis)
      lengths.push_back(std::exchange(other[*axis], shape[*axis]));
    demand(shape, other);
  }
  if (addsAxis)
    shape.insert(shape.begin() + *axis, constant(std::ssize(values)));
  else
    shape[*axis] = analysis.sum(lengths);
  return shape;
}

SmallVector<Exprs, 1> ShapeRules::split(SplitOp parts) {
  Exprs shape = extents();
  std::optional<int64_t> axis = axisOf(shape.size());
  if (!axis)
    return {};
  Exprs sizes = elements("split_sizes");
  if (!parts.getSplitSizes())
    sizes.assign(
        op->getNumResults(),
        analysis.exactQuotient(shape[*axis], constant(op->getNumResults())));
  else if (!sizes.empty())
    demand(shape[*axis], analysis.sum(sizes));
  sizes.resize(op->getNumResults());
  return llvm::map_to_vector<1>(sizes, [&](AffineExpr size) {
    shape[*axis] = size;
    return shape;
  });
}

Exprs ShapeRules::slice() {
  Exprs shape;
  for (const SymbolicSliceAxis &axis :
       analysis.sliceOf(op).value_or(SymbolicSlice()))
    if (!axis.squeezed)
      shape.push_back(axis.size);
  return shape;
}

Exprs ShapeRules::gather() {
  Exprs input = extents(), indices = extents("indices");
  std::optional<int64_t> axis = axisOf(input.size());
  std::optional<int64_t> batch = integer("batch_dims", 0);
  if (!axis || !batch)
    return {};
  demand(ArrayRef(input).take_front(*batch), indices);
  if (isa<GatherOp>(op)) {
    input.insert(input.erase(input.begin() + *axis), indices.begin() + *batch,
                 indices.end());
    return input;
  }
  int64_t length = shapeOf(argumentOf(op, "indices")).back();
  if (!isKnown(length))
    return {};
  indices.pop_back();
  indices.append(input.begin() + *batch + length, input.end());
  return indices;
}

Exprs ShapeRules::range() {
  Exprs start = elements("start"), end = elements("end");
  Exprs step = elements("step");
  int64_t stride = step.empty() ? 0 : constantOf(step[0]).value_or(0);
  if (start.empty() || end.empty() || stride == 0)
    return {};
  if (stride < 0)
    std::swap(start, end);
  AffineExpr distance =
      analysis.maximum(analysis.difference(end[0], start[0]), constant(0));
  return {analysis.quotient(
      analysis.sum({distance, constant(std::abs(stride) - 1)}),
      constant(std::abs(stride)))};
}

Exprs ShapeRules::reduce(StringRef param) {
  Value given = argumentOf(op, param);
  std::optional<Extents> axes = matchInts(given);
  if (!given && param == "axis")
    axes = Extents{-1};
  if (given && !axes)
    return {};
  Exprs shape = extents();
  bool keepsDims = rankOf(op->getResult(0)) == std::ssize(shape);
  Extents sorted = sortedAxes(axes, shape.size());
  for (int64_t axis : llvm::reverse(sorted)) {
    if (keepsDims)
      shape[axis] = constant(1);
    else
      shape.erase(shape.begin() + axis);
  }
  return shape;
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

Exprs ShapeRules::linear() {
  Exprs shape = extents(), weight = extents("weight");
  demand(shape.back(), weight[1]);
  shape.back() = weight[0];
  return shape;
}

Exprs ShapeRules::matmul(MatmulOp product) {
  std::optional<bool> transposeX = product.getTransposeXValue();
  std::optional<bool> transposeY = product.getTransposeYValue();
  if (!transposeX || !transposeY)
    return {};
  // Taking the matrices' extents off the shapes leaves the batch axes.
  Exprs x = extents("x"), y = extents("y"), matrix;
  if (*transposeX)
    std::swap(x.end()[-1], x.end()[-2]);
  if (y.size() > 1 && !*transposeY)
    std::swap(y.end()[-1], y.end()[-2]);
  demand(x.pop_back_val(), y.pop_back_val());
  for (Exprs *operand : {&x, &y})
    if (!operand->empty())
      matrix.push_back(operand->pop_back_val());
  Exprs shape = broadcast(x, y);
  shape.append(matrix);
  return shape;
}

Exprs ShapeRules::einsum(EinsumOp product) {
  Exprs x = analysis.extentsOf(product.getValues()[0]);
  Exprs y = analysis.extentsOf(product.getValues()[1]);
  x.back() = y.end()[-3] = constant(1);
  return broadcast(x, y);
}

Exprs ShapeRules::attention() {
  Exprs query = extents("query"), key = extents("key");
  Exprs value = extents("value"), scores = query;
  demand(ArrayRef(query).drop_back(2), key);
  demand(query.back(), key.back());
  demand(ArrayRef(key).drop_back(), value);
  scores.back() = key.end()[-2];
  if (argumentOf(op, "attn_mask"))
    demand(broadcast(scores, extents("attn_mask")), scores);
  query.back() = value.back();
  return query;
}

SmallVector<Exprs, 1> ShapeRules::recurrent() {
  Exprs input = extents();
  SmallVector<Exprs, 1> shapes(op->getNumResults(), Exprs{input[1], nullptr});
  bool allSteps = matchBool(argumentOf(op, "output_sequence")) == true;
  shapes[0].insert(shapes[0].begin(), allSteps ? input[0] : nullptr);
  return shapes;
}

//===----------------------------------------------------------------------===//
// Images
//===----------------------------------------------------------------------===//

Exprs ShapeRules::withUnknownEnd(size_t count) {
  Exprs shape = extents();
  llvm::fill(MutableArrayRef(shape).take_back(count), nullptr);
  return shape;
}

/// The number of windows of a convolution or a pool in an axis.
static AffineExpr countWindows(ExtentAlgebra &algebra, AffineExpr input,
                               const WindowAxis &axis, const Window &window) {
  auto count = [&](AffineExpr room, int64_t offset) {
    return algebra.quotient(algebra.sum({room, algebra.constant(offset)}),
                            algebra.constant(axis.stride));
  };
  if (window.padType == PadType::Same || window.padType == PadType::SameLower)
    return count(input, axis.stride - 1);
  int64_t padding = axis.padBefore + axis.padAfter;
  int64_t offset = padding - axis.span() + axis.stride;
  if (!window.ceilMode)
    return count(input, offset);
  AffineExpr most = count(input, offset + axis.stride - 1);
  if (padding == 0)
    return most;
  // One window goes if it would start in the padding.
  return algebra.maximum(
      algebra.minimum(most, count(input, axis.padBefore + axis.stride - 1)),
      algebra.sum({most, algebra.constant(-1)}));
}

Exprs ShapeRules::window() {
  Exprs shape = extents();
  absl::StatusOr<Window> window =
      resolveWindow(op, Extents(shape.size(), dynamicExtent));
  if (!window.ok())
    return {};
  if (argumentOf(op, "weight"))
    shape[1] = nullptr;
  bool isSame =
      window->padType == PadType::Same || window->padType == PadType::SameLower;
  for (auto [extent, axis] :
       llvm::zip(llvm::drop_begin(shape, 2), window->axes)) {
    if (!isKnown(axis.stride) || !isKnown(axis.span()) ||
        argumentOf(op, "output_shape") ||
        (!isSame && !isKnown(addExtents(axis.padBefore, axis.padAfter)))) {
      extent = nullptr;
      continue;
    }
    if (isa<ConvTransposeOp>(op))
      extent =
          analysis.sum({analysis.product({extent, constant(axis.stride)}),
                        constant(isSame ? 0
                                        : axis.span() - axis.stride -
                                              axis.padBefore - axis.padAfter)});
    else
      extent = countWindows(analysis, extent, axis, *window);
    if (learns)
      analysis.assumeWithin(extent, {1, Interval::infinity});
  }
  return shape;
}

Exprs ShapeRules::upsample() {
  Exprs shape = extents();
  const StringRef params[] = {"scale_factor_height", "scale_factor_width"};
  for (auto [param, extent] :
       llvm::zip(params, MutableArrayRef(shape).take_back(2))) {
    Value value = argumentOf(op, param);
    std::optional<double> factor = value ? matchFloat(value) : 1.0;
    if (!factor) {
      extent = nullptr;
      continue;
    }
    // The product is rounded to fp32, which only a whole factor survives.
    if (*factor == std::floor(*factor) && *factor <= INT32_MAX) {
      AffineExpr exact =
          analysis.product({extent, constant(static_cast<int64_t>(*factor))});
      if (analysis.fits(exact, exactRange(DType::Fp32))) {
        extent = exact;
        continue;
      }
    }
    Interval range = analysis.rangeOf(extent);
    int64_t least = scaleExtent(range.lower, *factor);
    int64_t most = range.upper == Interval::infinity
                       ? dynamicExtent
                       : scaleExtent(range.upper, *factor);
    extent = analysis.apply(
        fmt::format("scale_by_{}", *factor), extent,
        {eitherExtent(least, 0), eitherExtent(most, Interval::infinity)});
  }
  return shape;
}

Exprs ShapeRules::moveBlocks(StringRef param, bool toSpace) {
  std::optional<int64_t> size = matchInt(argumentOf(op, param));
  if (!size)
    return {};
  Exprs shape = extents();
  auto scale = [&](int64_t axis, AffineExpr factor, bool grows) {
    shape[axis] = grows ? analysis.product({shape[axis], factor})
                        : analysis.exactQuotient(shape[axis], factor);
  };
  AffineExpr side = constant(*size);
  scale(1, analysis.product({side, side}), !toSpace);
  scale(2, side, toSpace);
  scale(3, side, toSpace);
  return shape;
}

SmallVector<Exprs, 1> inferExtents(ExtentAnalysis &analysis, Operation *op,
                                   bool learns) {
  return ShapeRules(analysis, op, learns).infer();
}

} // namespace mil
