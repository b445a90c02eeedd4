//===- Compressor.cpp - The frame of a compressing pass -------------------===//

#include "passes/transforms/compression/Compressor.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Notices.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/compression/Compression.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/analysis/Weights.h"
#include "passes/numerics/Host.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/transposes/Heads.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace mil {

/// The axes of the output and the input channels, as the first product that
/// uses the weight sees them. Other constants are taken as tables of rows.
static std::pair<int64_t, int64_t> channelAxes(Value weight) {
  int64_t rows = rankOf(weight) - 2, columns = rows + 1;
  for (Operation *user : weight.getUsers()) {
    if (isa<ConvOp, LinearOp>(user))
      return {0, 1};
    if (isa<ConvTransposeOp>(user))
      return {1, 0};
    if (auto matmul = dyn_cast<MatmulOp>(user)) {
      bool rowsAreOutputs = matmul.getY() == weight
                                ? matmul.getTransposeYValue() == true
                                : matmul.getTransposeXValue() != true;
      return rowsAreOutputs ? std::pair(rows, columns)
                            : std::pair(columns, rows);
    }
  }
  return {rows, columns};
}

ChannelLayout::ChannelLayout(Value weight) {
  auto [output, input] = channelAxes(weight);
  axes = {output, input};
  for (int64_t axis : llvm::seq(rankOf(weight)))
    if (axis != output && axis != input)
      axes.push_back(axis);
  for (int64_t axis : axes)
    shape.push_back(shapeOf(weight)[axis]);
}

static Tensor permuted(const Tensor &tensor, ArrayRef<int64_t> axes) {
  return isIdentityPermutation(axes) ? tensor : tensor.transposed(axes);
}

Tensor ChannelLayout::arrange(const Tensor &weight, int64_t rows) const {
  return permuted(weight, axes).reshaped({rows, weight.size() / rows});
}

Tensor ChannelLayout::restore(const Tensor &rows) const {
  return permuted(rows.reshaped(shape), invertPermutationVector(axes));
}

Tensor ChannelLayout::restore(const Tensor &numbers, int64_t groups,
                              int64_t blocks) const {
  Shape counts = {groups, blocks};
  counts.resize(shape.size(), 1);
  return permuted(numbers.reshaped(counts), invertPermutationVector(axes));
}

namespace {

bool isCompressible(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return value.getDefiningOp<ConstOp>() && type && type.getRank() >= 2 &&
         type.hasStaticShape() && type.getNumElements() > 0 &&
         (type.getElementType().isF16() || type.getElementType().isF32());
}

int64_t byteSizeOf(const Encoding &encoding) {
  int64_t bytes = 0;
  for (const auto &[name, tensor] : encoding.arguments)
    bytes += tensor.byteSize();
  return bytes;
}

FailureOr<Encoding> encode(Value weight, const CompressionMethod &method) {
  auto op = weight.getDefiningOp<ConstOp>();
  FailureOr<Tensor> dense = readTensor(op);
  if (failed(dense))
    return failure();
  Encoding encoding =
      isFinite(*dense)
          ? method.encode(*dense, ChannelLayout(weight), opsetOf(op))
          : Encoding{.objection = "it is not finite"};
  releaseStorage(weight);
  if (encoding.op && !std::isfinite(encoding.error))
    return Encoding{.objection = "it would overflow"};
  if (byteSizeOf(encoding) >= dense->byteSize())
    return Encoding{.objection = "it would not shrink"};
  return encoding;
}

/// Replaces constants that all hold one weight.
LogicalResult replaceAll(ArrayRef<Value> weights, const Encoding &encoding) {
  SmallVector<TypedAttr> stored;
  for (const auto &[name, tensor] : encoding.arguments) {
    FailureOr<TypedAttr> value = storeTensor(weights.front().getLoc(), tensor);
    if (failed(value))
      return failure();
    stored.push_back(*value);
  }
  for (Value weight : weights) {
    IRRewriter rewriter(weight.getDefiningOp());
    SmallVector<Argument> arguments;
    for (auto [argument, value] : llvm::zip(encoding.arguments, stored))
      arguments.emplace_back(
          argument.first,
          ConstOp::create(rewriter, literalLoc(weight.getLoc()), value)
              .getResult());
    replace(rewriter, weight.getDefiningOp(),
            Builder(rewriter, weight.getLoc())
                .create(*encoding.op, arguments)
                ->getResults());
  }
  return success();
}

} // namespace

LogicalResult compressWeights(ModuleOp program, const Selection &selection,
                              const CompressionMethod &method) {
  // Scales and palettes are chosen by the rows of a matrix.
  DenseSet<Value> selected(llvm::from_range,
                           selectWeights(program, selection, isCompressible));
  unfoldHeadProducts(program,
                     [&](Value weight) { return selected.contains(weight); });

  // Functions that share a weight go on sharing it, if they have the same
  // forms.
  llvm::MapVector<std::pair<Attribute, unsigned>, SmallVector<Value>> groups;
  for (Value weight : selectWeights(program, selection, isCompressible)) {
    auto op = weight.getDefiningOp<ConstOp>();
    if (opsetOf(op) < method.needs)
      return emitError(sourceLoc(op->getParentOfType<func::FuncOp>().getLoc()))
             << needsOpset(op, method.description, method.needs);
    // Parameters of the older compressed forms cannot be compressed themselves.
    if (llvm::none_of(weight.getUsers(), [](Operation *user) {
          return user->hasTrait<Constexpr>();
        }))
      groups[{op.getVal(), opsetOf(op) >= Opset::ios18}].push_back(weight);
  }

  raw_ostream &report = *Notices::of(program.getContext()).reports;
  if (!groups.empty())
    report << fmt::format("{:>10} {:>10} {:>9}  weight\n", "before", "after",
                          "error");
  int64_t before = 0, after = 0, count = 0;
  auto progress = Host::of(program.getContext()).progressOf("Compressing");
  int64_t done = 0, total = std::ssize(groups);
  // The report's rows show the progress, if they go to a terminal.
  bool isWatched = report.is_displayed();
  llvm::scope_exit finish([&] { progress(total, total); });
  for (ArrayRef<Value> weights : llvm::make_second_range(groups)) {
    if (!isWatched)
      progress(done++, total);
    FailureOr<Encoding> encoding =
        selection.names.empty() && !llvm::all_of(weights, isWeight)
            ? Encoding{.objection = "it is not only read by products or "
                                    "embedding lookups; names= takes it"}
            : encode(weights.front(), method);
    if (failed(encoding))
      return failure();
    int64_t dense = mil::byteSizeOf(weights.front());
    std::string name = describe(weights.front());
    if (!encoding->op) {
      report << fmt::format("{:>10} {:>10} {:>9}  {} stays dense: {}\n",
                            spellBytes(dense), "-", "-", name,
                            encoding->objection);
      continue;
    }
    if (failed(replaceAll(weights, *encoding)))
      return failure();
    report << fmt::format("{:>10} {:>10} {:>9.2e}  {}\n", spellBytes(dense),
                          spellBytes(byteSizeOf(*encoding)), encoding->error,
                          name);
    before += dense;
    after += byteSizeOf(*encoding);
    ++count;
  }
  report << fmt::format(
      "compressed {} of {} weights from {} to {}: {} bytes saved\n", count,
      groups.size(), spellBytes(before), spellBytes(after), before - after);
  return success();
}

} // namespace mil
