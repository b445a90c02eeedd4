//===- SplitAttention.cpp - Splitting attention into tiles ----------------===//

#include "passes/transforms/attention/SplitAttention.h"

#include "dialect/Names.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/attention/Emitters.h"
#include "passes/transforms/attention/Matcher.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

#define GEN_PASS_DECL_SPLITATTENTIONPASS
#define GEN_PASS_DEF_SPLITATTENTIONPASS
#include "passes/transforms/attention/SplitAttention.h.inc"

namespace {

/// Fewer queries than this make poor products, so keys are tiled first.
constexpr int64_t fewestQueries = 64;
/// The sum of a row of weights, before it is normalised, can reach its length.
constexpr int64_t mostFp16Keys = 65504;

class Splitter {
public:
  explicit Splitter(const AttentionTiling &options) : options(options) {}

  LogicalResult run(func::FuncOp function);

private:
  Verdict split(Builder &builder, const Attention &attention);
  TileSizes chooseSizes(const Arrangement &arrangement, AttentionLayout layout);
  void fitScores(const Arrangement &arrangement, TileSizes &sizes,
                 const TileSizes &tileable);
  bool fits(const Attention &attention, const Tiling &tiling) const;
  void warn(const Attention &attention, StringRef reason);

  const AttentionTiling &options;
  /// For each reason, how many attentions it holds for, and the first's place.
  llvm::MapVector<StringRef, std::pair<int, LocationAttr>> warnings;
  bool tooManyTiles = false;
};

} // namespace

void Splitter::warn(const Attention &attention, StringRef reason) {
  auto &[count, place] = warnings[reason];
  ++count;
  place = sourceLoc(attention.results.front()->getLoc());
}

bool Splitter::fits(const Attention &attention, const Tiling &tiling) const {
  return options.maxScoreBytes == 0 ||
         tiling.elements * attention.elementType().getIntOrFloatBitWidth() <=
             8 * static_cast<double>(options.maxScoreBytes);
}

static bool hasDynamicScores(const Attention &attention) {
  return !isKnown(attention.keyCount()) ||
         llvm::is_contained(attention.query.shape(), dynamicExtent);
}

/// `tileable` has the extent of each axis, or 0 if it must stay whole.
void Splitter::fitScores(const Arrangement &arrangement, TileSizes &sizes,
                         const TileSizes &tileable) {
  const Attention &attention = arrangement.attention;
  if (hasDynamicScores(attention)) {
    warn(attention, "the size of dynamic scores is unknown, so they are only "
                    "split by head; run --mil-fix-shapes first");
    if (sizes.heads == 0 && tileable.heads != 0)
      sizes.heads = 1;
    return;
  }
  auto fitsNow = [&] { return fits(attention, tilingOf(arrangement, sizes)); };
  auto shrink = [&](int64_t &size, int64_t extent, int64_t least) {
    if (extent == 0 || fitsNow())
      return;
    int64_t most = size == 0 ? extent : std::min(size, extent);
    least = std::min(least, most);
    while (least < most) {
      size = (least + most + 1) / 2;
      if (fitsNow())
        least = size;
      else
        most = size - 1;
    }
    // The same number of tiles, of nearly equal sizes.
    size =
        llvm::divideCeilSigned(extent, llvm::divideCeilSigned(extent, least));
  };
  shrink(sizes.heads, tileable.heads, 1);
  shrink(sizes.queries, tileable.queries, fewestQueries);
  shrink(sizes.keys, tileable.keys, fewestQueries);
  shrink(sizes.queries, tileable.queries, 1);
  shrink(sizes.keys, tileable.keys, 1);
  if (!fitsNow())
    warn(attention, "even the smallest tile exceeds max-score-bytes");
}

TileSizes Splitter::chooseSizes(const Arrangement &arrangement,
                                AttentionLayout layout) {
  const Attention &attention = arrangement.attention;
  TileSizes sizes{options.heads, options.queryTile, options.keyTile};
  if (layout == AttentionLayout::Einsum ||
      !(sizes.heads || sizes.queries || sizes.keys || options.maxScoreBytes))
    sizes.heads = 1;
  TileSizes tileable{
      arrangement.extentOf(chain(arrangement.batch.back(), arrangement.group)),
      arrangement.extentOf(arrangement.queries), attention.keyCount()};
  auto keepWhole = [&](bool condition, int64_t &size, int64_t &extent,
                       StringRef reason) {
    if (!condition)
      return;
    if (size != 0)
      warn(attention, reason);
    size = extent = 0;
  };
  keepWhole(!isKnown(tileable.heads), sizes.heads, tileable.heads,
            "a dynamic number of heads cannot be split");
  keepWhole(!isKnown(tileable.queries), sizes.queries, tileable.queries,
            "a dynamic number of queries cannot be tiled; run --mil-fix-shapes "
            "first");
  keepWhole(!isKnown(tileable.keys), sizes.keys, tileable.keys,
            "a dynamic number of keys cannot be tiled; run --mil-fix-shapes "
            "first");
  keepWhole(attention.elementType().isF16() && tileable.keys > mostFp16Keys,
            sizes.keys, tileable.keys,
            "keys are not tiled, since a sum over more than 65504 of them can "
            "overflow fp16");
  if (options.maxScoreBytes != 0)
    fitScores(arrangement, sizes, tileable);
  return sizes;
}

Verdict Splitter::split(Builder &builder, const Attention &attention) {
  bool keepsEinsum =
      attention.layout == AttentionLayout::Einsum && options.heads <= 1;
  AttentionLayout layout = options.layout.value_or(
      keepsEinsum ? AttentionLayout::Einsum : AttentionLayout::Matmul);
  bool layoutWillDo = !options.layout || attention.layout == layout;
  if (options.maxScoreBytes && !options.heads && !options.queryTile &&
      !options.keyTile && layoutWillDo && !hasDynamicScores(attention) &&
      fits(attention, attention.tiling))
    return {};

  Arrangement arrangement(attention);
  TileSizes sizes = chooseSizes(arrangement, layout);
  if (layout == AttentionLayout::Einsum && sizes.heads != 1)
    return {};
  Tiling tiling = tilingOf(arrangement, sizes);
  if (tiling == attention.tiling &&
      (attention.layout == layout || (layoutWillDo && tiling.count == 1)))
    return {};
  if (layout == AttentionLayout::Einsum && !einsumTakesBatch(arrangement)) {
    warn(attention, "each head gets matmul in place of einsum, whose dynamic "
                    "batch coremltools refuses; run --mil-fix-shapes first");
    layout = AttentionLayout::Matmul;
    if (tiling == attention.tiling && attention.layout == layout)
      return {};
  }
  if (!isKnown(tiling.count) || tiling.count > mostTiles) {
    if (!std::exchange(tooManyTiles, true))
      emitOpError(attention.results.front(),
                  fmt::format("these sizes split one attention into more than "
                              "{} tiles; expected larger ones",
                              mostTiles));
    return {};
  }
  Value result = emitTiles(builder, arrangement, layout, sizes);
  if (!result)
    warn(attention, "attention is left as it is, since its operands cannot be "
                    "put in this layout");
  return {result};
}

LogicalResult Splitter::run(func::FuncOp function) {
  rewriteAttentions(function, /*mayCopyKeys=*/true,
                    [&](Builder &builder, const Attention &attention) {
                      return split(builder, attention);
                    });
  for (const auto &[reason, where] : warnings)
    emitWarning(where.second,
                fmt::format("{} (in {} attention{} of '{}')", reason,
                            where.first, where.first == 1 ? "" : "s",
                            function.getName()));
  return failure(tooManyTiles);
}

static std::optional<std::string> findFault(const AttentionTiling &options) {
  for (auto [name, size] : {std::pair("heads", options.heads),
                            {"query-tile", options.queryTile},
                            {"key-tile", options.keyTile},
                            {"max-score-bytes", options.maxScoreBytes}})
    if (size < 0)
      return fmt::format("{} is {}; expected a positive number", name, size);
  if (options.layout == AttentionLayout::Einsum && options.heads > 1)
    return fmt::format("heads is {}; expected 1, since layout=einsum takes one "
                       "head at a time",
                       options.heads);
  return std::nullopt;
}

static LogicalResult reportOption(MLIRContext *context, StringRef fault) {
  return emitError(UnknownLoc::get(context),
                   fmt::format("--mil-split-attention: {}", fault));
}

LogicalResult splitAttention(func::FuncOp function,
                             const AttentionTiling &options) {
  if (std::optional<std::string> fault = findFault(options))
    return reportOption(function.getContext(), *fault);
  return Splitter(options).run(function);
}

namespace {
struct SplitAttentionPass : impl::SplitAttentionPassBase<SplitAttentionPass> {
  using Base::Base;

  LogicalResult split() {
    AttentionTiling options{heads, queryTile, keyTile, maxScoreBytes};
    if (layout == "matmul")
      options.layout = AttentionLayout::Matmul;
    else if (layout == "einsum")
      options.layout = AttentionLayout::Einsum;
    else if (!layout.empty())
      return reportOption(
          &getContext(),
          fmt::format("layout is '{}'; expected matmul or einsum",
                      layout.getValue()));
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(splitAttention(function, options)))
        return failure();
    return success();
  }

  void runOnOperation() override {
    if (failed(split()))
      signalPassFailure();
  }
};
} // namespace

} // namespace mil
