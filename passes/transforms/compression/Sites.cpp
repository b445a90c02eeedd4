//===- Sites.cpp - Where weights meet data --------------------------------===//

#include "passes/transforms/compression/Sites.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "lib/tensor/Agreement.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/transforms/Rewriting.h"

using namespace mlir;

namespace mil {

static Value residualOf(Value result) {
  while (result.hasOneUse()) {
    auto add = dyn_cast<AddOp>(*result.user_begin());
    if (!add || add.getType() != result.getType())
      break;
    Value other = add.getX() == result ? add.getY() : add.getX();
    if (!isConstant(other))
      return other.getType() == result.getType() ? other : nullptr;
    result = add.getResult();
  }
  return nullptr;
}

static std::optional<Site> matchConvolution(ConvOp conv) {
  ArrayRef<int64_t> shape = shapeOf(conv.getWeight());
  int64_t groups = *conv.getGroupsValue(), outputs = shape[0] / groups;
  Site site{conv, conv.getX(), /*outputAxis=*/0, /*inputAxis=*/1};
  for (int64_t group : llvm::seq(groups))
    site.parts.push_back({.inputs = productOf(shape.drop_front()),
                          .firstOutput = group * outputs,
                          .outputs = outputs});
  site.summedAxis = site.channelAxis = 1;
  return site;
}

/// A `linear` or a `matmul`, in the axes of the weight as it is used.
static std::optional<Site> matchMatrixProduct(OpOperand &use) {
  Operation *op = use.getOwner();
  auto matmul = dyn_cast<MatmulOp>(op);
  bool isRight = use.getOperandNumber() == 1;
  if (!isRight && (!matmul || use.getOperandNumber() != 0))
    return std::nullopt;
  bool swapsLeft = matmul && *matmul.getTransposeXValue();
  bool swapsRight = !matmul || *matmul.getTransposeYValue();
  // The axis that is summed, in an operand on one side.
  auto summed = [&](Value operand, bool onRight) {
    bool isLast = onRight ? swapsRight : !swapsLeft;
    return std::max<int64_t>(rankOf(operand) - (isLast ? 1 : 2), 0);
  };
  ArrayRef<int64_t> shape = shapeOf(use.get());
  Site site{op, op->getOperand(isRight ? 0 : 1)};
  site.inputAxis = summed(use.get(), isRight);
  site.outputAxis = 2 * std::ssize(shape) - 3 - site.inputAxis;
  site.summedAxis = summed(site.data, !isRight);
  site.channelAxis =
      rankOf(op->getResult(0)) - (isRight || rankOf(site.data) == 1 ? 1 : 2);
  site.batch = shape.drop_back(2);
  int64_t matrices = productOf(site.batch);
  for (int64_t matrix : llvm::seq(matrices))
    site.parts.push_back({.firstInput = matrix,
                          .inputStep = matrices,
                          .inputs = shape[site.inputAxis],
                          .outputs = shape[site.outputAxis]});
  return site;
}

/// `axes` are those of the stored weight, for each of the value that is used.
static std::optional<Site> matchSite(OpOperand &use, ArrayRef<int64_t> axes) {
  Operation *op = use.getOwner();
  if (!isa<GatherOp, ConvOp, LinearOp, MatmulOp>(op) || !hasKnownParameters(op))
    return std::nullopt;
  if (auto gather = dyn_cast<GatherOp>(op)) {
    if (use.get() != gather.getX() || axes.size() != 2 ||
        gather.getBatchDimsValue().value_or(0) != 0)
      return std::nullopt;
    int64_t axis = axes[positiveAxis(*gather.getAxisValue(), 2)];
    return Site{op, gather.getIndices(), axis, 1 - axis};
  }
  std::optional<Site> site;
  if (auto conv = dyn_cast<ConvOp>(op)) {
    if (use.getOperandNumber() == 1 && llvm::is_sorted(axes.drop_front(2)))
      site = matchConvolution(conv);
  } else if (llvm::is_sorted(axes.drop_back(2))) {
    site = matchMatrixProduct(use);
  }
  if (site) {
    site->outputAxis = axes[site->outputAxis];
    site->inputAxis = axes[site->inputAxis];
    site->residual = residualOf(op->getResult(0));
  }
  return site;
}

static void collectSites(Value constant, WeightSites &found) {
  SmallVector<std::pair<Value, Extents>> views = {
      {constant, llvm::to_vector(llvm::seq(rankOf(constant)))}};
  while (!views.empty()) {
    auto [value, axes] = views.pop_back_val();
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      auto transpose = dyn_cast<TransposeOp>(user);
      if (isa<CastOp, IdentityOp>(user) &&
          isa<FloatType>(elementTypeOf(user->getResult(0)))) {
        views.emplace_back(user->getResult(0), axes);
      } else if (transpose && hasKnownParameters(transpose)) {
        Extents permutation = *transpose.getPermValue(), moved;
        for (int64_t axis : permutation)
          moved.push_back(axes[positiveAxis(axis, std::ssize(axes))]);
        views.emplace_back(transpose.getResult(), moved);
      } else if (std::optional<Site> site = matchSite(use, axes);
                 site && isa<func::FuncOp>(user->getParentOp())) {
        found.sites.push_back(*std::move(site));
      } else if (!isa<ShapeOp>(user)) {
        found.hasOtherReaders = true;
      }
    }
  }
}

WeightSites findSites(const ChosenWeight &weight) {
  WeightSites found;
  for (Value constant : weight.constants)
    collectSites(constant, found);
  if (found.sites.empty())
    return found;
  auto product = llvm::find_if_not(found.sites, std::mem_fn(&Site::isLookup));
  Site first = product == found.sites.end() ? found.sites.front() : *product;
  size_t count = found.sites.size();
  llvm::erase_if(found.sites, [&](const Site &site) {
    return site.outputAxis != first.outputAxis ||
           site.inputAxis != first.inputAxis ||
           (!site.isLookup() && site.parts != first.parts);
  });
  found.hasOtherReaders |=
      found.sites.size() < count ||
      llvm::any_of(found.sites, std::mem_fn(&Site::isLookup));
  return found;
}

bool Site::sharesVectorsWith(const Site &other) const {
  if (data != other.data || parts.size() != 1 || other.parts.size() != 1 ||
      summedAxis != other.summedAxis ||
      isa<ConvOp>(op) != isa<ConvOp>(other.op))
    return false;
  auto conv = dyn_cast<ConvOp>(op), twin = dyn_cast<ConvOp>(other.op);
  return !conv || (shapeOf(conv.getWeight()).drop_front() ==
                       shapeOf(twin.getWeight()).drop_front() &&
                   conv.getStridesValue() == twin.getStridesValue() &&
                   conv.getDilationsValue() == twin.getDilationsValue() &&
                   conv.getPadTypeValue() == twin.getPadTypeValue() &&
                   conv.getPadValue() == twin.getPadValue());
}

/// Reads part of one of the vectors that lie along `axis`.
static void readAlong(const Tensor &tensor, int64_t axis, int64_t vector,
                      int64_t first, int64_t count, float *to) {
  int64_t step = productOf(ArrayRef(tensor.shape()).drop_front(axis + 1));
  readFloats(tensor,
             (vector / step * tensor.shape()[axis] + first) * step +
                 vector % step,
             step, count, to);
}

VectorReader::VectorReader(const Site &site, const Shape &data)
    : site(site), shape(data) {
  // An operand that does not fit fails when its product runs.
  if (!isa<ConvOp>(site.op)) {
    if (shape[site.summedAxis] == site.parts.front().inputs)
      vectors = elementCount(shape) / shape[site.summedAxis];
    return;
  }
  absl::StatusOr<Window> resolved = resolveWindow(site.op, shape);
  channels.resize(shapeOf(site.op->getOperand(1))[1]);
  if (!resolved.ok() ||
      shape[1] != std::ssize(channels) * std::ssize(site.parts))
    return;
  window = resolved->axes;
  vectors = shape[0];
  for (const WindowAxis &axis : window)
    vectors *= axis.output;
}

bool VectorReader::feeds(int64_t vector, size_t part) const {
  if (site.batch.empty() || shape.size() <= 2)
    return true;
  ArrayRef<int64_t> leading = ArrayRef(shape).drop_back(2);
  int64_t own = vector / (vectors / productOf(leading));
  auto matrix = static_cast<int64_t>(part);
  for (auto [mine, theirs] :
       llvm::zip(llvm::reverse(leading), llvm::reverse(site.batch))) {
    if (mine > 1 && theirs > 1 && own % mine != matrix % theirs)
      return false;
    own /= mine;
    matrix /= theirs;
  }
  return true;
}

void VectorReader::readPatch(const Tensor &data, int64_t vector, size_t group,
                             float *to) {
  int64_t taps = 1, plane = 1, image = vector;
  for (const WindowAxis &axis : window) {
    taps *= axis.kernel;
    plane *= axis.input;
    image /= axis.output;
  }
  int64_t count = std::ssize(channels);
  int64_t start =
      (image * shape[1] + static_cast<int64_t>(group) * count) * plane;
  for (int64_t tap = 0; tap < taps; ++tap) {
    int64_t offset = 0, stride = 1, outputs = vector, within = tap;
    bool isPadding = false;
    for (const WindowAxis &axis : llvm::reverse(window)) {
      int64_t place = outputs % axis.output * axis.stride +
                      within % axis.kernel * axis.dilation - axis.padBefore;
      isPadding |= place < 0 || place >= axis.input;
      offset += place * stride;
      stride *= axis.input;
      outputs /= axis.output;
      within /= axis.kernel;
    }
    if (!isPadding)
      readFloats(data, start + offset, plane, count, channels.data());
    for (int64_t channel = 0; channel < count; ++channel)
      to[channel * taps + tap] = isPadding ? 0 : channels[channel];
  }
}

void VectorReader::read(const Tensor &data, int64_t vector, size_t part,
                        float *to) {
  if (window.empty())
    readAlong(data, site.summedAxis, vector, 0, shape[site.summedAxis], to);
  else
    readPatch(data, vector, part, to);
}

bool VectorReader::matches(const Tensor &residual) const {
  int64_t outputs = site.parts.back().firstOutput + site.parts.back().outputs;
  return residual && residual.size() == vectors * outputs &&
         residual.shape()[site.channelAxis] == outputs;
}

void VectorReader::readResidual(const Tensor &residual, int64_t vector,
                                size_t part, float *to) const {
  readAlong(residual, site.channelAxis, vector, site.parts[part].firstOutput,
            site.parts[part].outputs, to);
}

} // namespace mil
