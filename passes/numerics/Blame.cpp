//===- Blame.cpp - Traces damage back to the op that did it ---------------===//

#include "passes/numerics/Blame.h"

#include "dialect/Constants.h"

using namespace mlir;

namespace mil {

/// Ops that can turn the loss of a tiny number into a large error.
static bool magnifiesZeros(Operation *op) {
  return isa<RsqrtOp, InverseOp, LogOp, SqrtOp, PowOp, RealDivOp, MulOp,
             ReduceLogSumOp, L2NormOp, LayerNormOp, InstanceNormOp>(op);
}

/// Ops in which a row of -inf makes a NaN; `sub` is in a softmax spelled out.
static bool takesMasks(Operation *op) {
  return isa<SoftmaxOp, ScaledDotProductAttentionOp, SubOp>(op);
}

/// Whether each element depends on one element of one computed operand.
static bool isUnary(Operation *op) {
  return op->hasTrait<Elementwise>() &&
         llvm::count_if(op->getOperands(), std::not_fn(isConstant)) <= 1;
}

void Blame::Trail::merge(const Trail &other) {
  bool isWorse = other.error > error;
  if (other.zeros && (!zeros || isWorse))
    zeros = other.zeros;
  if (other.damage && (!damage || std::pair(other.isBroken, isWorse) >
                                      std::pair(isBroken, false)))
    damage = other.damage;
  isBroken |= other.isBroken;
  error = std::max(error, other.error);
}

void Blame::startSample(unsigned index) {
  sample = index;
  trails.clear();
}

Blame::Trail Blame::trailOf(Value value) const {
  Trail trail = trails.lookup(value);
  auto argument = dyn_cast<BlockArgument>(value);
  if (auto loop = dyn_cast_if_present<WhileLoopOp>(
          argument ? argument.getOwner()->getParentOp() : nullptr)) {
    unsigned index = argument.getArgNumber();
    trail = trailOf(loop->getOperand(index));
    trail.merge(trails.lookup(
        loop.getBodyRegion().front().getTerminator()->getOperand(index)));
  }
  return trail;
}

Blame::Trail Blame::trailInto(Operation *op) const {
  Trail trail;
  for (Value operand : op->getOperands())
    trail.merge(trailOf(operand));
  for (Region &region : op->getRegions())
    trail.merge(trailInto(region.front().getTerminator()));
  return trail;
}

double Blame::operandError(Operation *op) const { return trailInto(op).error; }

const Failure *Blame::failureOf(Value value) const {
  return failures.lookup(value).get();
}

void Blame::convict(const Suspect &suspect) {
  if (suspect)
    failures.try_emplace(suspect->value, suspect);
}

Blame::Suspect Blame::suspect(FailureKind kind, const reference::Step &step,
                              unsigned index, int64_t count) const {
  const Tensor &result = step.unrounded[index];
  auto failure =
      std::make_shared<Failure>(Failure{.kind = kind,
                                        .value = step.op->getResult(index),
                                        .sample = sample,
                                        .count = count,
                                        .size = result.size(),
                                        .range = rangeOf(result)});
  for (auto [value, tensor] :
       llvm::zip(step.op->getOperands(), step.operands)) {
    bool isListed =
        llvm::is_contained(llvm::make_first_range(failure->operands), value);
    if (tensor && isFloat(tensor.dtype()) && !isListed)
      failure->operands.emplace_back(value, rangeOf(tensor));
  }
  return failure;
}

Blame::Suspect Blame::explainNonFinite(const reference::Step &step,
                                       unsigned index,
                                       const Deviation &deviation,
                                       const Trail &before) {
  // Once a failure is known, what follows from it is not another.
  Suspect cause = before.isBroken ? before.damage : nullptr;
  if (cause && failureOf(cause->value))
    return cause;
  if (deviation.overflows() > 0) {
    cause = suspect(FailureKind::Overflow, step, index, deviation.overflows());
    if (deviation.overflowsUp > 0)
      convict(cause);
    if (deviation.nans == 0)
      return cause;
  }
  if (cause && (deviation.nans == 0 || !takesMasks(step.op))) {
    if (deviation.nans + deviation.positiveInfinities > 0)
      convict(cause);
    return cause;
  }
  // These ops only hand on values from elsewhere.
  if (step.op->getNumRegions() > 0 ||
      llvm::any_of(step.operands, std::logical_not<>()))
    return cause;

  bool makesNaN = deviation.nans > 0;
  cause = makesNaN ? suspect(FailureKind::NaN, step, index, deviation.nans)
                   : suspect(FailureKind::Overflow, step, index,
                             deviation.infinities());
  // An infinity that the model was given is deliberate. A NaN never is.
  auto ranges = llvm::make_second_range(cause->operands);
  if (!makesNaN && !llvm::all_of(ranges, std::mem_fn(&NumberRange::isFinite)))
    return nullptr;
  cause->alsoInFp32 =
      deviation.shared == deviation.nans + deviation.infinities();
  if (before.zeros && !cause->alsoInFp32 && magnifiesZeros(step.op)) {
    cause = before.zeros;
    cause->victim = step.op;
  }
  if (makesNaN || deviation.positiveInfinities > 0)
    convict(cause);
  return cause;
}

void Blame::observe(const reference::Step &step, unsigned index,
                    const Deviation &deviation) {
  Trail before = trailInto(step.op);
  Trail trail{.error = deviation.total, .isBroken = !deviation.isFinite()};

  bool isAlreadyHarmed =
      before.zeros == before.damage && deviation.inherited > tolerance;
  if (before.zeros &&
      (isAlreadyHarmed || deviation.inheritedZeros > deviation.underflows ||
       (deviation.underflows == 0 && isUnary(step.op))))
    trail.zeros = before.zeros;
  else if (deviation.underflows > 0)
    trail.zeros =
        suspect(FailureKind::Underflow, step, index, deviation.underflows);

  if (trail.isBroken) {
    trail.damage = explainNonFinite(step, index, deviation, before);
  } else if (deviation.total > tolerance) {
    if (before.damage && deviation.inherited > tolerance) {
      trail.damage = before.damage;
    } else if (deviation.rounding > tolerance) {
      trail.damage = trail.zeros;
    } else if (before.zeros && magnifiesZeros(step.op) &&
               deviation.inherited > 8 * before.error) {
      trail.damage = before.zeros;
      trail.damage->victim = step.op;
    }
  }
  trails[step.op->getResult(index)] = std::move(trail);
}

void Blame::pass(Operation *op) {
  if (auto write = dyn_cast<WriteStateOp>(op)) {
    Trail trail = trailOf(write.getData());
    trails[write.getInput()] = trail;
  }
  for (Value result : op->getResults()) {
    if (!isa<ListType>(result.getType()))
      continue;
    Trail trail = trailInto(op);
    trails[result] = trail;
  }
}

bool Blame::settle(Value value, double error) {
  Trail trail = trailOf(value);
  if (trail.isBroken || error > tolerance)
    convict(trail.damage);
  return trail.isBroken && trail.damage;
}

} // namespace mil
