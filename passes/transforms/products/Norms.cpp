//===- Norms.cpp - Folds a norm's scale and shift into what follows -------===//
//
// One norm feeds several products, such as those of queries, keys and values.
// Its scale goes away only if all of them take it, in every function that
// shares their weights.
//
//===----------------------------------------------------------------------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/transforms/Affine.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/products/Dense.h"
#include "passes/transforms/products/Folds.h"
#include "passes/transforms/products/WeightChange.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

/// The constants that a scaling or a `layer_norm` scales and shifts by.
static SmallVector<Value, 2> parametersOf(Operation *op) {
  if (auto norm = dyn_cast<LayerNormOp>(op))
    return llvm::filter_to_vector<2>(
        SmallVector<Value, 2>{norm.getGamma(), norm.getBeta()},
        [](Value parameter) { return parameter != nullptr; });
  return llvm::filter_to_vector<2>(op->getOperands(), isConstant);
}

static Value dataOf(Operation *op) {
  return op->getOperand(!isa<LayerNormOp>(op) && isConstant(op->getOperand(0)));
}

static bool actsAlong(Operation *op, int64_t axis) {
  auto norm = dyn_cast<LayerNormOp>(op);
  if (!norm)
    return isAffine(op, dataOf(op), axis);
  std::optional<SmallVector<int64_t>> axes = matchInts(norm.getAxes());
  return axes && axes->size() == 1 &&
         positiveAxis(axes->front(), rankOf(norm)) == axis &&
         llvm::all_of(parametersOf(op), [](Value parameter) {
           return parameter.getDefiningOp<ConstOp>();
         });
}

static ConstOp weightOf(const DenseProduct &product) {
  return product.weight.getDefiningOp<ConstOp>();
}

/// The users of `op`, if all can take its scale.
static SmallVector<DenseProduct> productsAfter(Operation *op) {
  SmallVector<DenseProduct> products;
  for (Operation *user : op->getUsers()) {
    std::optional<DenseProduct> product = matchDenseProduct(user);
    if (!product || !weightOf(*product) || product->x != op->getResult(0) ||
        !actsAlong(op, product->axis) ||
        (!products.empty() && product->axis != products.front().axis))
      return {};
    products.push_back(*product);
  }
  return products;
}

/// Ops with equal keys make the same change to the same weights.
static Attribute keyOf(Operation *op, ArrayRef<DenseProduct> products) {
  SmallVector<Attribute> parts;
  for (const DenseProduct &product : products)
    parts.push_back(weightOf(product).getVal());
  llvm::sort(parts, [](Attribute a, Attribute b) {
    return a.getAsOpaquePointer() < b.getAsOpaquePointer();
  });
  parts.push_back(op->getName().getIdentifier());
  for (Value parameter : parametersOf(op))
    parts.push_back(constantKey(parameter.getDefiningOp()));
  if (auto norm = dyn_cast<LayerNormOp>(op))
    parts.push_back(BoolAttr::get(op->getContext(), !norm.getGamma()));
  return ArrayAttr::get(op->getContext(), parts);
}

/// Whether `op` scales the result of a norm, whose channels are all bounded.
static bool followsNorm(Operation *op) {
  Value x = dataOf(op);
  if (auto cast = x.getDefiningOp<CastOp>())
    x = cast.getX();
  auto product = x.getDefiningOp<MulOp>();
  return isa<LayerNormOp>(op) ||
         (product && llvm::any_of(product->getOperands(), [](Value factor) {
            return factor.getDefiningOp<RsqrtOp>();
          }));
}

static FailureOr<Affine> readScaleAndShift(Operation *op, int64_t axis) {
  auto norm = dyn_cast<LayerNormOp>(op);
  if (!norm)
    return readAffine(op, dataOf(op), axis);
  auto scale = readNumbers(norm.getGamma(), shapeOf(norm)[axis], 1),
       shift = readNumbers(norm.getBeta(), shapeOf(norm)[axis]);
  if (failed(scale) || failed(shift))
    return failure();
  return Affine{*scale, *shift};
}

static void removeScaleAndShift(Operation *op) {
  IRRewriter rewriter(op);
  if (!isa<LayerNormOp>(op))
    return rewriter.replaceOp(op, dataOf(op));
  rewriter.replaceOp(op,
                     Builder(rewriter, op->getLoc())
                         .recreate(op, {{"gamma", Value()}, {"beta", Value()}},
                                   op->getResultTypes()));
}

/// Folds ops that have one key, or none of them. Returns whether it did.
static FailureOr<bool> foldTogether(ArrayRef<Operation *> ops,
                                    WeightUses &uses) {
  SmallVector<DenseProduct> products;
  for (Operation *op : ops)
    llvm::append_range(products, productsAfter(op));
  llvm::MapVector<Attribute, SmallVector<DenseProduct>> byWeight;
  for (const DenseProduct &product : products)
    byWeight[weightOf(product).getVal()].push_back(product);
  for (ArrayRef<DenseProduct> users : llvm::make_second_range(byWeight))
    if (ConstOp weight = weightOf(users.front());
        WeightUses::isLarge(weight) && uses.count(weight) != users.size())
      return false;
  if (!requireConstants(ops.front()) ||
      !llvm::all_of(products, [](auto &p) { return requireConstants(p.op); }))
    return false;

  FailureOr<Affine> affine =
      readScaleAndShift(ops.front(), productsAfter(ops.front()).front().axis);
  if (failed(affine))
    return failure();
  SmallVector<std::pair<Operation *, Tensor>> biases;
  for (const DenseProduct &product : products) {
    if (!affine->shifts())
      break;
    FailureOr<Tensor> bias = product.biasWithout(affine->shift);
    if (failed(bias))
      return failure();
    if (!*bias)
      return false;
    biases.emplace_back(product.op, *bias);
  }
  WeightChange change{.factors = affine->scale,
                      .channels = llvm::to_vector(
                          llvm::seq<int64_t>(std::ssize(affine->scale))),
                      .judgesChannels = !llvm::all_of(ops, followsNorm)};
  SmallVector<Tensor> weights;
  for (ArrayRef<DenseProduct> users : llvm::make_second_range(byWeight)) {
    if (!affine->scales())
      break;
    FailureOr<Tensor> weight = changeWeight(weightOf(users.front()), change);
    if (failed(weight))
      return failure();
    if (!*weight)
      return false;
    weights.push_back(*weight);
  }

  for (auto [weight, users] :
       llvm::zip(weights, llvm::make_second_range(byWeight))) {
    FailureOr<TypedAttr> stored = storeTensor(users[0].weight.getLoc(), weight);
    if (failed(stored))
      return failure();
    for (const DenseProduct &product : users)
      uses.replace(getArgument(product.op, "weight").front(), *stored);
  }
  for (const auto &[product, bias] : biases) {
    markFolded(getArgument(product, "weight").front().get());
    if (failed(setBias(product, bias)))
      return failure();
  }
  llvm::for_each(ops, removeScaleAndShift);
  return true;
}

FailureOr<bool> foldNormsForward(ModuleOp program) {
  llvm::MapVector<Attribute, SmallVector<Operation *>> groups;
  program.walk([&](Operation *op) {
    if (!isa<LayerNormOp, MulOp, RealDivOp>(op) || parametersOf(op).empty())
      return;
    if (SmallVector<DenseProduct> products = productsAfter(op);
        !products.empty())
      groups[keyOf(op, products)].push_back(op);
  });
  if (groups.empty())
    return false;
  WeightUses uses(program);
  bool changed = false;
  for (ArrayRef<Operation *> ops : llvm::make_second_range(groups)) {
    FailureOr<bool> folded = foldTogether(ops, uses);
    if (failed(folded))
      return failure();
    changed |= *folded;
  }
  return changed;
}

} // namespace mil
