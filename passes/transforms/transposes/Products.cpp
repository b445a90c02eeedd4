//===- Products.cpp - Products that absorb transposes ---------------------===//
//
//
// A `matmul` reads either operand transposed, and gives its result transposed
// if the operands change places. `linear` and `einsum` gain the same freedom by
// becoming one. Fused attention can only reorder its batch axes.
//
//===----------------------------------------------------------------------===//

#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/transforms/ane/Kernels.h"
#include "passes/transforms/products/Dense.h"
#include "passes/transforms/transposes/Relayout.h"
#include "passes/transforms/transposes/Weights.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

/// `x @ y` with the given flags, or its transpose.
static SmallVector<Value> buildMatmul(Builder &builder, Value x, Value y,
                                      bool transposeX, bool transposeY,
                                      bool transposeResult) {
  return {transposeResult ? builder.matmul(y, x, !transposeY, !transposeX)
                          : builder.matmul(x, y, transposeX, transposeY)};
}

static std::optional<Relayout> plan(MatmulOp op, const LayoutRequest &request) {
  std::optional<bool> flagX = op.getTransposeXValue();
  std::optional<bool> flagY = op.getTransposeYValue();
  if (!flagX || !flagY || rankOf(op.getX()) < 2 || rankOf(op.getY()) < 2 ||
      elementTypeOf(op.getX()) != elementTypeOf(op.getY()))
    return std::nullopt;
  // The requested order of the batch axes, and of the matrix's.
  int64_t batchRank = std::ssize(request.layout) - 2;
  Layout wanted;
  for (bool isBatch : {true, false})
    for (int64_t axis : request.layout)
      if ((axis < batchRank) == isBatch)
        wanted.push_back(axis);
  if (!sameOrder(request.value(), wanted, request.layout))
    return std::nullopt;
  bool swaps = wanted.back() == batchRank;
  ArrayRef<int64_t> batch = ArrayRef(wanted).drop_back(2);
  bool movesBatch = movesElements(shapeOf(request.value()), batch);

  auto layoutOf = [&](Value value, bool swapped) -> std::optional<Layout> {
    Layout layout = identityLayout(rankOf(value));
    if (movesBatch && rankOf(value) == batchRank + 2)
      llvm::copy(batch, layout.begin());
    else if (movesBatch && rankOf(value) != 2)
      return std::nullopt;
    return swapped ? swapLastTwo(layout) : layout;
  };
  bool swapsX = swaps && request.operand == &op.getXMutable();
  bool swapsY = swaps && request.operand == &op.getYMutable();
  bool swapsResult = swaps && !request.operand;
  std::optional<Layout> x = layoutOf(op.getX(), swapsX);
  std::optional<Layout> y = layoutOf(op.getY(), swapsY);
  if (!x || !y)
    return std::nullopt;
  return Relayout{{{&op.getXMutable(), *x}, {&op.getYMutable(), *y}},
                  *layoutOf(op, swapsResult),
                  [=](Builder &builder, ValueRange values) {
                    return buildMatmul(builder, values[0], values[1],
                                       *flagX != swapsX, *flagY != swapsY,
                                       swapsResult);
                  }};
}

static std::optional<Relayout> planConv(LinearOp op,
                                        const LayoutRequest &request) {
  int64_t rank = rankOf(op);
  // Unlike `linear`, a `conv` refuses an empty operand.
  if (rank < 3 || rank > 4 || !matchDenseProduct(op) ||
      !Kernels::accepts(op.getWeight()) || productOf(shapeOf(op)) < 1)
    return std::nullopt;
  Layout layout = request.layout;
  llvm::erase(layout, rank - 1);
  layout.insert(layout.begin() + 1, rank - 1);
  if (!sameOrder(request.value(), layout, request.layout))
    return std::nullopt;
  return Relayout{
      {{&op.getXMutable(), layout}},
      layout,
      [=](Builder &builder, ValueRange values) mutable {
        Value kernel =
            Kernels(rank - 2).of(builder.getOpBuilder(), op.getWeight());
        Value bias = isZeroBias(op.getBias()) ? Value() : op.getBias();
        return builder
            .create<ConvOp>(
                {{"x", values[0]}, {"weight", kernel}, {"bias", bias}},
                Type(typeInLayout(op, layout)))
            ->getResults();
      }};
}

static std::optional<Relayout> plan(LinearOp op, const LayoutRequest &request) {
  int64_t rank = rankOf(op);
  Value weight = op.getWeight(), bias = op.getBias();
  Type type = elementTypeOf(op);
  if (rank < 2 || (request.operand && request.operand != &op.getXMutable()))
    return std::nullopt;
  Layout featuresLast = request.layout;
  llvm::erase(featuresLast, rank - 1);
  featuresLast.push_back(rank - 1);
  if (sameOrder(request.value(), featuresLast, request.layout))
    return Relayout{
        {{&op.getXMutable(), featuresLast}},
        featuresLast,
        [=](Builder &builder, ValueRange values) {
          return builder.recreate(op, {{"x", values[0]}})->getResults();
        }};

  if (request.form == LinearForm::Conv)
    return planConv(op, request);
  Layout featuresFirst = swapLastTwo(featuresLast);
  if (!sameOrder(request.value(), featuresFirst, request.layout) ||
      elementTypeOf(weight) != type || (bias && elementTypeOf(bias) != type))
    return std::nullopt;
  // The other end follows only if it is transposed in the same way.
  Transposed input = stripTransposes(op.getX());
  bool swapsResult = !request.operand;
  bool swapsX =
      !swapsResult || sameOrder(op.getX(), featuresFirst,
                                invertPermutationVector(input.layout));
  bool hasBias = !isZeroBias(bias);
  return Relayout{
      {{&op.getXMutable(), swapsX ? featuresFirst : featuresLast}},
      swapsResult ? featuresFirst : featuresLast,
      [=](Builder &builder, ValueRange values) {
        SmallVector<Value> product =
            buildMatmul(builder, values[0], weight, swapsX, true, swapsResult);
        if (!hasBias)
          return product;
        Value addend = swapsResult
                           ? withUnitAxes(builder, bias, {shapeOf(bias)[0], 1})
                           : bias;
        return SmallVector{builder.binary<AddOp>(product[0], addend)};
      },
      hasBias ? Cost::ofElementwise(op) : Cost()};
}

static std::optional<Relayout> plan(ScaledDotProductAttentionOp op,
                                    const LayoutRequest &request) {
  int64_t rank = rankOf(op);
  Layout layout = llvm::filter_to_vector(
      request.layout, [&](int64_t axis) { return axis < rank - 2; });
  layout.append({rank - 2, rank - 1});
  if (rankOf(request.value()) != rank ||
      !sameOrder(request.value(), layout, request.layout))
    return std::nullopt;
  Relayout plan{{}, layout};
  for (OpOperand &operand : op->getOpOperands()) {
    if (rankOf(operand.get()) == rank)
      plan.operands.emplace_back(&operand, layout);
    else if (rankOf(operand.get()) > 2)
      return std::nullopt;
  }
  plan.build = [=](Builder &builder, ValueRange values) mutable {
    SmallVector<Argument> changes;
    for (auto [operand, value] : llvm::zip(op->getOpOperands(), values))
      changes.emplace_back(getParam(operand).name, value);
    return builder.recreate(op, changes, Type(typeInLayout(op, layout)))
        ->getResults();
  };
  return plan;
}

/// MIL's only equation is `nchw,nwhu->nchu`, with or without `n`.
static std::optional<Relayout> plan(EinsumOp op, const LayoutRequest &request) {
  int64_t rank = rankOf(op);
  OpOperand *x = &op->getOpOperand(0), *y = &op->getOpOperand(1);
  Layout mirrored = identityLayout(rank), plain = mirrored;
  std::swap(mirrored[rank - 3], mirrored[rank - 1]);
  std::swap(plain[rank - 3], plain[rank - 2]);
  Layout swapped = swapLastTwo(plain);
  auto isAtHand = [](OpOperand *operand, ArrayRef<int64_t> layout) {
    return sameOrder(
        operand->get(), layout,
        invertPermutationVector(stripTransposes(operand->get()).layout));
  };

  // A per-head einsum, whose transposes are further off, is a layout that was
  // chosen for the Neural Engine. It is not given up.
  bool adjoins =
      request.operand
          ? isa_and_present<TransposeOp>(request.value().getDefiningOp())
          : llvm::any_of(op->getUsers(), llvm::IsaPred<TransposeOp>);
  if (!adjoins)
    return std::nullopt;
  bool wantsPlain = sameOrder(request.value(), plain, request.layout);
  bool fitsMatmul =
      wantsPlain || sameOrder(request.value(), swapped, request.layout);
  if (sameOrder(request.value(), mirrored, request.layout) &&
      (!fitsMatmul ||
       (isAtHand(x, mirrored) && isAtHand(y, mirrored) && !request.operand)))
    return Relayout{
        {{y, mirrored}, {x, mirrored}},
        mirrored,
        [=](Builder &builder, ValueRange values) {
          return builder.recreate(op, {{"values", values}})->getResults();
        }};
  if (!fitsMatmul)
    return std::nullopt;

  auto swaps = [&](OpOperand *operand) {
    if (operand == request.operand)
      return !wantsPlain;
    return operand && isAtHand(operand, swapped) && !isAtHand(operand, plain);
  };
  bool swapsX = swaps(x), swapsY = swaps(y), swapsResult = swaps(nullptr);
  return Relayout{
      {{x, swapsX ? swapped : plain}, {y, swapsY ? swapped : plain}},
      swapsResult ? swapped : plain,
      [=](Builder &builder, ValueRange values) {
        return buildMatmul(builder, values[0], values[1], swapsX, swapsY,
                           swapsResult);
      }};
}

std::optional<Relayout> planProductRelayout(const LayoutRequest &request) {
  if (auto matmul = dyn_cast<MatmulOp>(request.op))
    return plan(matmul, request);
  if (auto linear = dyn_cast<LinearOp>(request.op))
    return plan(linear, request);
  if (auto attention = dyn_cast<ScaledDotProductAttentionOp>(request.op))
    return plan(attention, request);
  return plan(cast<EinsumOp>(request.op), request);
}

} // namespace mil
