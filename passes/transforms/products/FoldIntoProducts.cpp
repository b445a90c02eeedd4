//===- FoldIntoProducts.cpp - Folds scales, biases and pads ---------------===//
//
// Functions share weights, and changing a weight for some of its uses would
// store it twice. So each round plans a fold for every product in the program,
// and carries out those on which all uses of a weight agree.
//
//===----------------------------------------------------------------------===//

#include "dialect/Builder.h"
#include "dialect/Canonicalize.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "dialect/ops/Checks.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Affine.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"
#include "passes/transforms/products/Dense.h"
#include "passes/transforms/products/Folds.h"
#include "passes/transforms/products/WeightChange.h"
#include "llvm/ADT/MapVector.h"

#include <cmath>

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_FOLDINTOPRODUCTSPASS
#include "passes/transforms/products/FoldIntoProducts.h.inc"

namespace {

struct Fold {
  Operation *product = nullptr;
  /// The op that goes away; null when a `matmul` becomes a `linear`.
  Operation *absorbed = nullptr;
  /// The `const` operand that `change` applies to, if any.
  OpOperand *weight = nullptr;
  WeightChange change;
  /// The product's new bias, if any.
  Tensor bias;
};

OpOperand &weightOf(Operation *product) {
  if (auto matmul = dyn_cast<MatmulOp>(product))
    return isConstant(matmul.getY()) ? matmul.getYMutable()
                                     : matmul.getXMutable();
  return getArgument(product, "weight").front();
}

/// The `const` operand that the weight is proportional to, or null.
OpOperand *findScalable(OpOperand &weight) {
  Operation *op = weight.get().getDefiningOp();
  if (isa_and_present<ConstOp>(op))
    return &weight;
  if (!isConstant(weight.get()) || !weight.get().hasOneUse())
    return nullptr;
  for (StringRef name : {"scale", "lut"})
    if (MutableArrayRef<OpOperand> found = getArgument(op, name);
        !found.empty())
      return findScalable(found.front());
  return nullptr;
}

/// Which channel of the result each part of a dense weight feeds.
WeightChange alongOutputs(Operation *product, ArrayRef<double> factors) {
  RankedTensorType type = tensorTypeOf(weightOf(product).get());
  ArrayRef<int64_t> shape = type.getShape();
  if (!isa<ConvTransposeOp>(product))
    return {factors, llvm::to_vector(llvm::seq(shape[0])),
            type.getNumElements() / shape[0]};
  WeightChange change{
      factors, {}, type.getNumElements() / (shape[0] * shape[1])};
  int64_t inputsPerGroup = shape[0] * shape[1] / std::ssize(factors);
  for (int64_t input : llvm::seq(shape[0]))
    for (int64_t output : llvm::seq(shape[1]))
      change.channels.push_back(input / inputsPerGroup * shape[1] + output);
  return change;
}

/// Plans to scale the product's weight by one factor, or by one for each
/// channel of the result. Returns whether it can.
bool planScaling(Fold &fold, ArrayRef<double> factors) {
  OpOperand &weight = weightOf(fold.product);
  fold.weight = findScalable(weight);
  if (!fold.weight || elementTypeOf(fold.weight->get()) !=
                          elementTypeOf(fold.product->getResult(0)))
    return false;
  RankedTensorType type = tensorTypeOf(fold.weight->get());
  if (type.getNumElements() == 0)
    return false;
  if (llvm::all_equal(factors)) {
    // Rows are still judged one by one, so that small ones are not lost.
    int64_t rows = type.getRank() ? type.getDimSize(0) : 1;
    fold.change = {std::vector(rows, factors.front()),
                   llvm::to_vector(llvm::seq(rows)),
                   type.getNumElements() / rows};
  } else if (fold.weight != &weight) {
    return false;
  } else {
    fold.change = alongOutputs(fold.product, factors);
  }
  return requireWeights(fold.weight->get());
}

bool isView(Operation *op) {
  return isReshape(op) || isa_and_present<TransposeOp>(op);
}

bool isScaling(Operation *op, Value x) {
  return isa_and_present<MulOp, RealDivOp>(op) && isAffine(op, x, {});
}

/// Plans to turn `x @ weight` into a `linear`, if that lets it take the next
/// op.
FailureOr<Fold> planLinear(Operation *product) {
  auto op = dyn_cast<MatmulOp>(product);
  if (!op)
    return Fold();
  Value y = op.getResult();
  Operation *user = soleUser(y);
  std::optional<bool> transposeY = op.getTransposeYValue();
  if (!isConstant(op.getY()) || rankOf(op.getY()) != 2 ||
      rankOf(op.getX()) < 2 || rankOf(op.getX()) > 3 ||
      op.getTransposeXValue() != false || !transposeY ||
      elementTypeOf(op.getY()) != elementTypeOf(op.getX()) ||
      !isAffine(user, y, rankOf(y) - 1) || isScaling(user, y))
    return Fold();
  if (*transposeY)
    return Fold{op};
  if (!op.getY().getDefiningOp<ConstOp>() || !requireWeights(op.getY()))
    return Fold();
  return Fold{op, nullptr, &op.getYMutable(), {.transposes = true}};
}

/// Plans to absorb the op that uses the product's result.
FailureOr<Fold> planResult(Operation *product) {
  Value y = product->getResult(0);
  int64_t channelAxis = isa<LinearOp>(product) ? rankOf(y) - 1 : 1;
  SmallVector<int64_t, 1> axes;
  Operation *user = soleUser(y);
  if (!isa<MatmulOp>(product) && isAffine(user, y, channelAxis)) {
    axes.push_back(channelAxis);
  } else {
    for (; isView(user); user = soleUser(y))
      y = user->getResult(0);
    if (!isScaling(user, y))
      return Fold();
  }
  Value bias = argumentOf(product, "bias");
  Type element = elementTypeOf(y);
  if ((bias &&
       (!bias.getDefiningOp<ConstOp>() || elementTypeOf(bias) != element)) ||
      elementTypeOf(weightOf(product).get()) != element ||
      !isConstant(weightOf(product).get()) || !requireConstants(user) ||
      (bias && !requireWeights(bias)))
    return Fold();

  FailureOr<Affine> affine = readAffine(user, y, axes);
  if (failed(affine))
    return failure();
  bool mayRestoreGuard = element.isF16() && !isa<BatchNormOp>(user) &&
                         llvm::all_equal(affine->scale) &&
                         std::abs(affine->scale.front()) > 1;
  Fold fold{product, user};
  if (mayRestoreGuard ||
      (affine->scales() && !planScaling(fold, affine->scale)))
    return Fold();
  if (!bias && !affine->shifts())
    return fold;
  FailureOr<Tensor> newBias = applyAffine(
      *affine, bias, 0,
      bias ? tensorTypeOf(bias)
           : RankedTensorType::get({shapeOf(y)[channelAxis]}, element));
  if (failed(newBias))
    return failure();
  fold.bias = *newBias;
  return fold.bias ? fold : Fold();
}

OpOperand &dataOf(Operation *product) {
  bool weightIsFirst = &weightOf(product) == &product->getOpOperand(0);
  return product->getOpOperand(weightIsFirst);
}

/// The operand of a scaling that is not the factor.
Value scaledBy(Operation *op) {
  return op->getOperand(isConstant(op->getOperand(0)));
}

/// Plans to absorb one factor on the product's operand. The sums stay the same.
FailureOr<Fold> planOperand(Operation *product) {
  Value scaled = dataOf(product).get();
  Operation *op = scaled.getDefiningOp();
  if (!isa_and_present<MulOp, RealDivOp>(op) || soleUser(scaled) != product ||
      !isConstant(weightOf(product).get()))
    return Fold();
  if (!isScaling(op, scaledBy(op)) || !requireConstants(op))
    return Fold();
  FailureOr<Affine> affine = readAffine(op, scaledBy(op), {});
  if (failed(affine))
    return failure();
  Fold fold{product, op};
  return planScaling(fold, affine->scale) ? fold : Fold();
}

/// Gives the product as it then is.
FailureOr<Operation *> carryOut(const Fold &fold) {
  Operation *product = fold.product;
  IRRewriter rewriter(product);
  Builder build(rewriter, product->getLoc());
  if (!fold.absorbed) {
    auto linear = build.create<LinearOp>(
        {{"x", product->getOperand(0)}, {"weight", product->getOperand(1)}},
        product->getResultTypes());
    replace(rewriter, product, linear->getResults());
    return linear.getOperation();
  }
  if (fold.absorbed == dataOf(product).get().getDefiningOp()) {
    rewriter.replaceOp(fold.absorbed, scaledBy(fold.absorbed));
    return product;
  }

  Value y = product->getResult(0);
  for (; soleUser(y) != fold.absorbed; y = soleUser(y)->getResult(0))
    forgetName(y.getDefiningOp());
  forgetName(y.getDefiningOp());
  replace(rewriter, fold.absorbed, y);
  return fold.bias ? setBias(product, fold.bias) : product;
}

using Products = std::vector<Operation *>;
using Planner = FailureOr<Fold> (*)(Operation *);

/// Carries out folds that all make the same change to one weight, or none. Adds
/// the products to `folded` if it did.
LogicalResult carryOutTogether(ArrayRef<Fold> folds, WeightUses &uses,
                               Products &folded) {
  if (OpOperand *operand = folds.front().weight) {
    auto op = operand->get().getDefiningOp<ConstOp>();
    FailureOr<Tensor> after = changeWeight(op, folds.front().change);
    if (failed(after))
      return failure();
    if (!*after)
      return success();
    FailureOr<TypedAttr> stored = storeTensor(op.getLoc(), *after);
    if (failed(stored))
      return failure();
    for (const Fold &fold : folds)
      uses.replace(*fold.weight, *stored);
  }
  for (const Fold &fold : folds) {
    FailureOr<Operation *> product = carryOut(fold);
    if (failed(product))
      return failure();
    folded.push_back(*product);
  }
  return success();
}

/// Plans a fold for each product. Gives those whose fold was carried out.
FailureOr<Products> foldOnce(const Products &products, Planner plan,
                             WeightUses &uses) {
  SmallVector<SmallVector<Fold, 1>> groups;
  llvm::MapVector<Attribute, SmallVector<Fold, 1>> byWeight;
  for (Operation *product : products) {
    FailureOr<Fold> fold = plan(product);
    if (failed(fold))
      return failure();
    auto weight =
        fold->weight ? fold->weight->get().getDefiningOp<ConstOp>() : nullptr;
    if (weight && WeightUses::isLarge(weight))
      byWeight[weight.getVal()].push_back(*fold);
    else if (fold->product)
      groups.push_back({*fold});
  }

  for (auto &folds : llvm::make_second_range(byWeight))
    if (folds.size() ==
            uses.count(folds[0].weight->get().getDefiningOp<ConstOp>()) &&
        llvm::all_equal(llvm::map_range(
            folds, [](const Fold &fold) { return fold.change; })))
      groups.push_back(std::move(folds));

  Products folded;
  for (ArrayRef<Fold> folds : groups)
    if (failed(carryOutTogether(folds, uses, folded)))
      return failure();
  return folded;
}

/// Applies one kind of fold until no product takes another. Only a product that
/// just took one is asked again. Returns whether any did.
template <Planner Plan>
FailureOr<bool> foldAll(ModuleOp program) {
  Products products;
  WeightUses uses(program);
  program.walk([&](Operation *op) {
    if (isa<LinearOp, ConvOp, ConvTransposeOp, MatmulOp>(op))
      products.push_back(op);
  });
  for (bool changed = false;; changed = true) {
    FailureOr<Products> folded = foldOnce(products, Plan, uses);
    if (failed(folded))
      return failure();
    if (folded->empty())
      return changed;
    products = std::move(*folded);
  }
}

/// Moves a `pad` of the spatial axes with zeros into the convolution. Gives the
/// new convolution, or null.
ConvOp foldPad(ConvOp conv) {
  auto pad = conv.getX().getDefiningOp<PadOp>();
  std::optional<StringRef> kind = conv.getPadTypeValue();
  if (!pad || pad.getModeValue() != "constant" ||
      pad.getConstantValValue() != 0 || (kind != "valid" && kind != "custom"))
    return nullptr;
  size_t count = 2 * (rankOf(conv.getX()) - 2);
  std::optional<SmallVector<int64_t>> added = matchInts(pad.getPad());
  std::optional<SmallVector<int64_t>> total = kind == "custom" && conv.getPad()
                                                  ? matchInts(conv.getPad())
                                                  : SmallVector<int64_t>(count);
  if (!added || !total || total->size() != count)
    return nullptr;
  for (auto [index, amount] : llvm::enumerate(llvm::reverse(*added))) {
    if (amount < 0 || (index >= count && amount != 0))
      return nullptr;
    if (index < count)
      (*total)[count - 1 - index] += amount;
  }
  IRRewriter rewriter(conv);
  Builder build(rewriter, conv.getLoc());
  Operation *padded = build.recreate(conv,
                                     {{"x", pad.getX()},
                                      {"pad_type", build.string("custom")},
                                      {"pad", build.integers(*total)}},
                                     conv.getType());
  replace(rewriter, conv, padded->getResults());
  return cast<ConvOp>(padded);
}

struct FoldIntoProductsPass
    : impl::FoldIntoProductsPassBase<FoldIntoProductsPass> {
  void runOnOperation() override {
    if (failed(foldIntoProducts(getOperation())))
      signalPassFailure();
  }
};

} // namespace

LogicalResult foldIntoProducts(ModuleOp program) {
  for (bool changed = true; changed;) {
    // A dead user would make a value look shared.
    removeDeadOps(program);
    changed = false;
    program.walk([&](ConvOp conv) {
      while ((conv = foldPad(conv)))
        changed = true;
    });
    // An op between two products goes into the first if it can.
    for (auto *fold : {foldAll<planLinear>, foldAll<planResult>,
                       foldAll<planOperand>, foldNormsForward, foldBiases}) {
      FailureOr<bool> folded = changed ? true : fold(program);
      if (failed(folded))
        return failure();
      changed = *folded;
    }
  }
  return success();
}

} // namespace mil
