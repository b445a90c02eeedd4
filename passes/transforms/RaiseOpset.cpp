//===- RaiseOpset.cpp - Moves a model to a later opset --------------------===//

#include "passes/transforms/RaiseOpset.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/weights/WeightStore.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Rewriting.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_RAISEOPSETPASS
#define GEN_PASS_DEF_RAISEOPSETPASS
#include "passes/transforms/RaiseOpset.h.inc"

namespace {

/// `count` extents of `x` from axis `first` on, as a vector of int32.
Value extentsOf(Builder &build, Value x, int64_t first, int64_t count) {
  ArrayRef<int64_t> extents = shapeOf(x).slice(first, count);
  if (ShapedType::isStaticShape(extents))
    return build.integers(extents);
  return build.slice(build.unary<ShapeOp>(x), 0, first, first + count);
}

Value select(Builder &build, Value condition, Value a, Value b) {
  return build.create<SelectOp>({{"cond", condition}, {"a", a}, {"b", b}})
      .getResult();
}

Value expandDims(Builder &build, Value x, int64_t axis) {
  return build.create<ExpandDimsOp>({{"x", x}, {"axes", build.integers(axis)}})
      .getResult();
}

/// From ios17 a negative index is out of range; before, it counts from the end.
LogicalResult wrapIndices(Operation *op, Builder &build) {
  OpOperand &operand = getArgument(op, "indices").front();
  std::optional<SmallVector<int64_t>> known = matchInts(operand.get());
  if (elementTypeOf(operand.get()).isUnsignedInteger() ||
      (known && llvm::all_of(*known, [](int64_t index) { return index >= 0; })))
    return success();
  if (!hasKnownParameters(op))
    return emitOpError(op, "ios17 needs negative indices wrapped, but the axis "
                           "is not known; expected a plain constant");
  auto parameter = [&](StringRef name) {
    MutableArrayRef<OpOperand> found = getArgument(op, name);
    return found.empty() ? 0 : matchInt(found.front().get()).value_or(0);
  };
  Value x = op->getOperand(0);
  Value indices = build.cast(operand.get(), build.getOpBuilder().getI32Type());
  Value extents;
  if (isa<GatherNdOp, ScatterNdOp>(op)) {
    // The ranks tell how long an index is, even if its type does not.
    Value slices = isa<GatherNdOp>(op) ? op->getResult(0) : op->getOperand(2);
    int64_t batch = parameter("batch_dims");
    extents =
        extentsOf(build, x, batch,
                  rankOf(x) - batch + rankOf(indices) - 1 - rankOf(slices));
  } else {
    extents =
        extentsOf(build, x, positiveAxis(parameter("axis"), rankOf(x)), 1);
    if (rankOf(indices) == 0)
      extents = build.create<SqueezeOp>({{"x", extents}}).getResult();
  }
  Value isNegative = build.binary<LessOp>(indices, build.integer(0));
  operand.set(select(build, isNegative, build.binary<AddOp>(indices, extents),
                     indices));
  return success();
}

/// Replaces `op` with what `build` made, keeping the declared types, which
/// callers and later ops rely on.
void replaceKeepingTypes(Operation *op, ValueRange values) {
  for (auto [value, type] : llvm::zip(values, op->getResultTypes()))
    value.setType(type);
  IRRewriter rewriter(op);
  replace(rewriter, op, values);
}

/// 0, 1, ... for each image of `x`.
Value imageNumbers(Builder &build, Value x) {
  constexpr int64_t mostListed = 1024;
  int64_t images = shapeOf(x)[0];
  if (ShapedType::isStatic(images) && images <= mostListed)
    return build.integers(llvm::to_vector(llvm::seq(images)));
  Value end = ShapedType::isStatic(images)
                  ? build.integer(images)
                  : build.create<SqueezeOp>({{"x", extentsOf(build, x, 0, 1)}});
  return build.create<Range1dOp>(
      {{"start", build.integer(0)}, {"end", end}, {"step", build.integer(1)}});
}

LogicalResult raiseCropResize(CropResizeOp op, Builder &build) {
  int64_t width = shapeOf(op.getRoi())[2], images = shapeOf(op.getX())[0];
  if (ShapedType::isDynamic(width))
    return emitOpError(op,
                       "ios17 needs to know which image each box applies to; "
                       "run --mil-fix-shapes first");
  auto aroundImages = [&](ArrayRef<int64_t> before, ArrayRef<int64_t> after) {
    SmallVector<int64_t> all(before);
    all.push_back(images);
    llvm::append_range(all, after);
    if (ShapedType::isStatic(images))
      return build.integers(all);
    SmallVector<Value> parts{build.integers(before),
                             extentsOf(build, op.getX(), 0, 1)};
    if (!after.empty())
      parts.push_back(build.integers(after));
    return build.concat(parts, 0);
  };
  Value boxes, indices;
  if (width == 5) {
    Value rows = build.reshape(op.getRoi(), {-1, 5});
    boxes = build.slice(rows, 1, 1, 5);
    indices = build.cast(build.reshape(build.slice(rows, 1, 0, 1), {-1}),
                         build.getOpBuilder().getI32Type());
  } else {
    auto tile = [&](Value x, Value reps) {
      return build.create<TileOp>({{"x", x}, {"reps", reps}}).getResult();
    };
    boxes =
        build.reshape(tile(op.getRoi(), aroundImages({1}, {1, 1, 1})), {-1, 4});
    indices = tile(imageNumbers(build, op.getX()),
                   extentsOf(build, op.getRoi(), 0, 1));
  }
  Value crops = build
                    .recreate(op, {{"roi", Value()},
                                   {"boxes", boxes},
                                   {"box_indices", indices}})
                    ->getResult(0);
  Value result;
  if (width == 5 || images == 1) {
    result = expandDims(build, crops, 1);
  } else {
    Value shape = build.concat(
        {aroundImages({-1}, {}), extentsOf(build, crops, 1, 3)}, 0);
    result =
        build.create<ReshapeOp>({{"x", crops}, {"shape", shape}}, op.getType())
            .getResult();
  }
  replaceKeepingTypes(op, result);
  return success();
}

/// Boxes are taken best first, so those below the threshold suppress none above
/// it, and blanking them afterwards gives the same as dropping them before.
void raiseSuppression(NonMaximumSuppressionOp op, Builder &build) {
  auto swap = [&](Value x) { return build.transpose(x, {0, 2, 1}); };
  Operation *raised = build.recreate(op, {{"boxes", swap(op.getBoxes())},
                                          {"scores", swap(op.getScores())},
                                          {"score_threshold", Value()}});
  Value boxes = swap(raised->getResult(0)), scores = swap(raised->getResult(1));
  Value indices = raised->getResult(2);
  Value kept = build.binary<GreaterEqualOp>(indices, build.integer(0));
  if (Value threshold = op.getScoreThreshold()) {
    Value best = build.cast(build.reduce<ReduceMaxOp>(scores, {2}, false),
                            elementTypeOf(threshold));
    kept = build.binary<LogicalAndOp>(
        kept, build.binary<GreaterEqualOp>(best, threshold));
  }
  Value keptRows = expandDims(build, kept, 2);
  Value zero = build.scalar(0, elementTypeOf(boxes));
  replaceKeepingTypes(
      op, {select(build, keptRows, boxes, zero),
           select(build, keptRows, scores, zero),
           select(build, kept, indices, build.integer(-1)),
           build.reduce<ReduceSumOp>(build.cast(kept, elementTypeOf(indices)),
                                     {1}, false)});
}

/// The operand whose bytes pack the elements of an older compressed weight, and
/// their width.
std::pair<OpOperand *, unsigned> packedOperand(Operation *op) {
  if (auto palette = dyn_cast<ConstexprLutToDenseOp>(op))
    return {&palette.getIndicesMutable(),
            llvm::Log2_64(shapeOf(palette.getLut())[0])};
  if (auto sparse = dyn_cast<ConstexprSparseToDenseOp>(op))
    return {&sparse.getMaskMutable(), 1};
  return {};
}

/// Makes the operand read the same bytes as another type.
LogicalResult reinterpret(OpOperand &operand, RankedTensorType type) {
  Value old = operand.get();
  auto constant = old.getDefiningOp<ConstOp>();
  FailureOr<TypedAttr> value = failure();
  // A record has an element type but no shape, so a new shape needs no copy.
  if (auto blob = constant ? dyn_cast<BlobAttr>(constant.getVal()) : BlobAttr();
      blob && type.getElementType() == elementTypeOf(old)) {
    value = cast<TypedAttr>(BlobAttr::get(old.getContext(), type,
                                          blob.getPath(), blob.getOffset()));
  } else if (!constant) {
    return emitOpError(operand.getOwner(),
                       fmt::format("{} is {}; expected a dense constant",
                                   getParam(operand).name, describe(old)));
  } else if (FailureOr<Tensor> bytes = readTensor(constant); succeeded(bytes)) {
    value =
        storeTensor(old.getLoc(), Tensor::view(*toDType(type), type.getShape(),
                                               bytes->bytes(), nullptr));
    weightsOf(old.getContext()).release(*bytes);
  }
  if (failed(value))
    return failure();
  OpBuilder builder(operand.getOwner());
  operand.set(ConstOp::create(builder, literalLoc(old.getLoc()), *value));
  return success();
}

LogicalResult raisePacked(Operation *op, Builder &build) {
  auto [packed, bits] = packedOperand(op);
  RankedTensorType type = tensorTypeOf(op->getResult(0));
  if (!type.hasStaticShape())
    return emitOpError(
        op, "has extents that are not declared; expected a fixed shape");
  if (auto palette = dyn_cast<ConstexprLutToDenseOp>(op)) {
    SmallVector<int64_t> shape(type.getRank(), 1);
    shape.append({int64_t{1} << bits, 1});
    if (failed(reinterpret(palette.getLutMutable(), type.clone(shape))))
      return failure();
  }
  if (failed(reinterpret(
          *packed,
          type.clone(build.getOpBuilder().getIntegerType(bits, false)))))
    return failure();
  replaceKeepingTypes(
      op, build.recreate(op, {{"shape", Value()}}, type)->getResults());
  return success();
}

LogicalResult raiseOp(Operation *op, Opset from, Opset to) {
  OpBuilder builder(op);
  Builder build(builder, op->getLoc());
  if (isa<OpaqueOp>(op))
    emitWarning(sourceLoc(op->getLoc())) << fmt::format(
        "{} is not a known op, and may mean something else in {}", describe(op),
        nameOf(to));
  if (from < Opset::ios18 && to >= Opset::ios18 && packedOperand(op).first)
    return raisePacked(op, build);
  if (from >= Opset::ios17 || to < Opset::ios17)
    return success();
  if (auto crop = dyn_cast<CropResizeOp>(op))
    return raiseCropResize(crop, build);
  if (auto suppression = dyn_cast<NonMaximumSuppressionOp>(op))
    raiseSuppression(suppression, build);
  else if (isa<GatherOp, GatherAlongAxisOp, GatherNdOp, ScatterOp,
               ScatterAlongAxisOp, ScatterNdOp>(op))
    return wrapIndices(op, build);
  return success();
}

LogicalResult raiseFunction(func::FuncOp function, Opset to) {
  Opset from = opsetOf(function);
  function->setAttr(opsetAttrName,
                    StringAttr::get(function.getContext(), nameOf(to)));
  if (function
          .walk([&](Operation *op) -> WalkResult {
            return raiseOp(op, from, to);
          })
          .wasInterrupted())
    return failure();
  function.walk([&](MILOp op) {
    writeDefaults(op,
                  [&](const ParamSchema &param) { return param.since > from; });
  });
  removeDeadOps(function);
  return success();
}

/// Indices below 8 bits move to records of their own type, so they are read.
bool canRepack(func::FuncOp function) {
  return !function
              .walk([](Operation *op) {
                auto [packed, bits] = packedOperand(op);
                return packed && bits < 8 && !requireWeights(packed->get())
                           ? WalkResult::interrupt()
                           : WalkResult::advance();
              })
              .wasInterrupted();
}

SmallVector<func::FuncOp> functionsBefore(ModuleOp program, Opset opset) {
  return llvm::filter_to_vector(
      program.getOps<func::FuncOp>(),
      [&](func::FuncOp function) { return opsetOf(function) < opset; });
}

/// The keys of enumerated shapes depend on the version.
void raiseTextVersion(ModuleOp program) {
  program->setAttr(versionAttrName,
                   StringAttr::get(program.getContext(), "1.3"));
  for (auto function : program.getOps<func::FuncOp>())
    if (FlexibleShapes shapes = getFlexibleShapes(function); !shapes.empty())
      setFlexibleShapes(function, shapes);
}

/// Leaves the program as it is if that takes weights which are absent.
LogicalResult raiseProgram(ModuleOp program, Opset to) {
  SmallVector<func::FuncOp> functions = functionsBefore(program, to);
  if (to == Opset::ios18 && !llvm::all_of(functions, canRepack))
    return success();
  for (func::FuncOp function : functions)
    if (failed(raiseFunction(function, to)))
      return failure();
  if (to == Opset::ios18 && !functions.empty())
    raiseTextVersion(program);
  return success();
}

struct RaiseOpsetPass : impl::RaiseOpsetPassBase<RaiseOpsetPass> {
  using Base::Base;

  void runOnOperation() override {
    Opset to = parseOpset(opset);
    if (to == Opset::Future) {
      emitError(UnknownLoc::get(&getContext())) << fmt::format(
          "found the opset '{}'; expected ios15, ios16, ios17 or ios18",
          opset.getValue());
      return signalPassFailure();
    }
    if (failed(raiseProgram(getOperation(), to)))
      signalPassFailure();
  }
};

} // namespace

LogicalResult requireOpset(ModuleOp program, Opset opset, StringRef what) {
  SmallVector<func::FuncOp> older = functionsBefore(program, opset);
  if (older.empty())
    return success();
  Location loc = sourceLoc(older.front().getLoc());
  if (opset == Opset::ios18 && !llvm::all_of(older, canRepack))
    return emitError(loc, fmt::format("Core ML needs ios18 for {}, and "
                                      "--mil-raise-opset needs the weights",
                                      what));
  emitRemark(loc,
             fmt::format("the opset rises from {} to {}, which Core ML "
                         "needs for {}",
                         nameOf(opsetOf(older.front())), nameOf(opset), what));
  return raiseProgram(program, opset);
}

} // namespace mil
