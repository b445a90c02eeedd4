//===- StaticCache.cpp - A language model with fixed shapes ---------------===//

#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "mlir/Pass/Pass.h"
#include "passes/analysis/MovingCache.h"
#include "passes/transforms/FixShapes.h"
#include "passes/transforms/FoldConstants.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/cache/Padding.h"
#include "passes/transforms/cache/Positions.h"
#include "passes/transforms/extents/FoldExtents.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_STATICCACHEPASS
#define GEN_PASS_DEF_STATICCACHEPASS
#include "passes/transforms/cache/StaticCache.h.inc"

static constexpr StringLiteral positionName = "position";

template <typename... Args>
static LogicalResult refuse(Operation *op, fmt::format_string<Args...> format,
                            Args &&...args) {
  return emitError(sourceLoc(op->getLoc()),
                   "--mil-static-cache: " +
                       fmt::format(format, std::forward<Args>(args)...));
}

/// The flexible inputs' shapes for `tokens` new tokens of `total`. Other
/// extents, such as a batch, take their defaults.
static FailureOr<InputShapes> shapesFor(func::FuncOp function,
                                        const MovingCache &cache,
                                        int64_t tokens, int64_t total) {
  FlexibleShapes flexible = getFlexibleShapes(function);
  auto rangeOf = [&](InputAxis place) -> std::optional<ExtentRange> {
    const Shapes &shapes = flexible[inputName(function, place.input)];
    if (shapes.ranges.empty())
      return std::nullopt;
    return shapes.ranges[place.axis];
  };
  // An axis that only broadcasts against the tokens need not have their extent,
  // so the program cannot tell that it counts them.
  auto countsTokens = [&](InputAxis place) {
    return llvm::is_contained(cache.tokens, place) ||
           (place.axis > 0 &&
            (llvm::is_contained(cache.total,
                                InputAxis{place.input, place.axis + 1}) ||
             (!cache.tokens.empty() &&
              rangeOf(place) == rangeOf(cache.tokens.front()))));
  };
  InputShapes shapes;
  for (BlockArgument input : function.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(input.getType());
    if (!type || type.hasStaticShape())
      continue;
    std::string name = inputName(function, input.getArgNumber());
    Shape &shape = shapes[name] = type.getShape();
    for (int64_t axis : llvm::seq(type.getRank())) {
      InputAxis place{input.getArgNumber(), axis};
      if (isKnown(shape[axis]))
        continue;
      if (llvm::is_contained(cache.total, place))
        shape[axis] = total;
      else if (countsTokens(place))
        shape[axis] = tokens;
      else if (!flexible[name].usual.empty())
        shape[axis] = flexible[name].usual[axis];
      else
        return refuse(function, "axis {} of {} has no default extent", axis,
                      describe(input));
    }
  }
  return shapes;
}

/// Tells the analysis that the one flexible extent covers the new tokens.
static void boundTotal(func::FuncOp function, const InputShapes &shapes,
                       int64_t tokens, int64_t capacity) {
  FlexibleShapes flexible;
  for (const auto &[name, shape] : shapes) {
    if (llvm::all_of(shape, isKnown))
      continue;
    for (int64_t extent : shape) {
      ExtentRange range = isKnown(extent) ? ExtentRange{extent, extent}
                                          : ExtentRange{tokens, capacity};
      flexible[name].usual.push_back(range.upper);
      flexible[name].ranges.push_back(range);
    }
  }
  setFlexibleShapes(function, flexible);
}

static Value addPosition(func::FuncOp function) {
  mlir::Builder builder(function.getContext());
  unsigned index = function.getNumArguments();
  (void)function.insertArgument(
      index,
      RankedTensorType::get({1},
                            toElementType(function.getContext(), DType::Int32)),
      builder.getDictionaryAttr(builder.getNamedAttr(
          nameAttrName, builder.getStringAttr(positionName))),
      namedLoc(sourceLoc(function.getLoc()), {positionName}));
  return function.getArgument(index);
}

static LogicalResult makeStatic(func::FuncOp function, const MovingCache &cache,
                                int64_t tokens) {
  FailureOr<InputShapes> open =
      shapesFor(function, cache, tokens, dynamicExtent);
  FailureOr<InputShapes> fixed =
      failed(open) ? open : shapesFor(function, cache, tokens, cache.capacity);
  if (failed(fixed) || failed(setInputShapes(function, *open)))
    return failure();
  boundTotal(function, *open, tokens, cache.capacity);
  if (failed(foldConstants(function)))
    return failure();

  Value position = addPosition(function);
  ExtentAnalysis extents(function);
  auto [mask, axis] = cache.total.front();
  AffineExpr total = extents.extentOf(function.getArgument(mask), axis);
  // The analysis bounds the total by what each op needs to run.
  if (int64_t most = extents.rangeOf(total).upper; most < cache.capacity)
    return refuse(
        function,
        "the states hold {} tokens, but the function takes at most {}",
        cache.capacity, most);
  // Tokens that fill the cache have only one place to go.
  if (!constantOf(total) &&
      (failed(checkPadding(function, extents, total)) ||
       failed(movePositions(function, extents, total, position, tokens,
                            cache.capacity))))
    return failure();
  if (failed(setInputShapes(function, *fixed)) ||
      failed(foldConstants(function)) || failed(foldExtents(function)))
    return failure();
  auto checkFixed = [](Operation *op) -> WalkResult {
    for (Value result : op->getResults())
      if (auto type = dyn_cast<RankedTensorType>(result.getType());
          type && !type.hasStaticShape())
        return refuse(op, "the shape of {} stays flexible", describe(result));
    return success();
  };
  return failure(function.walk(checkFixed).wasInterrupted());
}

static LogicalResult checkRequest(func::FuncOp source, const MovingCache &cache,
                                  ArrayRef<int64_t> counts) {
  for (unsigned index : llvm::seq(source.getNumArguments()))
    if (inputName(source, index) == positionName)
      return refuse(source, "function '{}' already has an input '{}'",
                    source.getName(), positionName);
  for (int64_t count : counts) {
    if (count < 1 || count > cache.capacity)
      return refuse(source,
                    "found tokens={}; expected 1 to {}, which the states hold",
                    count, cache.capacity);
    if (cache.fixedTokens.value_or(count) != count)
      return refuse(source,
                    "found tokens={}; expected {}, the only count that "
                    "function '{}' takes",
                    count, *cache.fixedTokens, source.getName());
  }
  return success();
}

static LogicalResult makeCacheStatic(ModuleOp program,
                                     ArrayRef<int64_t> requested) {
  func::FuncOp source = defaultFunction(program);
  std::optional<MovingCache> cache =
      source ? findMovingCache(source) : std::nullopt;
  if (!cache)
    return refuse(
        source ? source : program.getOperation(),
        "found no state that is written at a position that follows "
        "from an input's length; --mil-fix-shapes fixes other models");
  SetVector<int64_t> counts(requested.begin(), requested.end());
  if (counts.empty())
    counts.insert(cache->fixedTokens.value_or(1));
  if (failed(checkRequest(source, *cache, counts.getArrayRef())))
    return failure();

  OpBuilder builder(source);
  for (int64_t count : counts) {
    std::string name = fmt::format("tokens_{}", count);
    if (Operation *other = program.lookupSymbol(name); other && other != source)
      return refuse(other, "the model already has a function '{}'", name);
    auto copy = cast<func::FuncOp>(builder.clone(*source));
    copy.setName(name);
    if (failed(makeStatic(copy, *cache, count)))
      return failure();
    if (count == counts.front())
      program->setAttr(defaultFunctionAttrName, copy.getNameAttr());
  }
  source.erase();
  return success();
}

namespace {
struct StaticCachePass : impl::StaticCachePassBase<StaticCachePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(makeCacheStatic(getOperation(), *tokens)))
      signalPassFailure();
  }
};
} // namespace

} // namespace mil
