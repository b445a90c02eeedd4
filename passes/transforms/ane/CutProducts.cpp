//===- CutProducts.cpp - Wide products, in pieces -------------------------===//

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "dialect/ops/Checks.h"
#include "passes/lint/Checks.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/WeightRows.h"
#include "passes/transforms/ane/Repairs.h"
#include "passes/transforms/transposes/Weights.h"

#include <numeric>

using namespace mlir;

namespace mil {

LogicalResult cutProduct(RewriterBase &rewriter, Operation *op,
                         lint::Chip chip) {
  Value weight = op->getOperand(1);
  std::optional<int64_t> granule = rowGranule(weight);
  if (!granule || !requireWeights(weight))
    return success();
  Builder b(rewriter, op->getLoc());
  auto matmul = dyn_cast<MatmulOp>(op);
  if (matmul && !*matmul.getTransposeYValue()) {
    WeightTransposer transposer(op->getParentOfType<ModuleOp>());
    FailureOr<Value> rows = transposer.transpose(b, weight, {1, 0});
    if (failed(rows))
      return failure();
    weight = *rows;
    granule = rowGranule(weight);
  }
  Value bias = matmul ? Value() : argumentOf(op, "bias");
  if (bias) {
    std::optional<int64_t> own = rowGranule(bias);
    if (!own || !requireWeights(bias))
      return success();
    granule = std::lcm(*granule, *own);
  }
  int64_t rows = shapeOf(weight).front();
  int64_t widest = lint::longestSide(chip) / *granule * *granule;
  if (widest == 0)
    return success();
  auto step = static_cast<int64_t>(llvm::alignTo(
      llvm::divideCeilSigned(rows, llvm::divideCeilSigned(rows, widest)),
      *granule));

  SmallVector<Value> pieces;
  for (int64_t begin = 0; begin < rows; begin += step) {
    int64_t end = std::min(begin + step, rows);
    FailureOr<Value> factor = takeRows(b, weight, begin, end);
    FailureOr<Value> term = bias ? takeRows(b, bias, begin, end) : bias;
    if (failed(factor) || failed(term))
      return failure();
    Operation *piece =
        matmul
            ? b.recreate(op, {{"y", *factor}, {"transpose_y", b.boolean(true)}})
            : b.recreate(op, {{"weight", *factor}, {"bias", *term}});
    pieces.push_back(piece->getResult(0));
  }
  substitute(rewriter, op, b.concat(pieces, isa<ConvOp>(op) ? 1 : -1));
  return success();
}

} // namespace mil
