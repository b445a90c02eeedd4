//===- Attribution.cpp - Whose rounding an output's error is --------------===//

#include "passes/numerics/Attribution.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "lib/support/Ranking.h"
#include "passes/numerics/Runner.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

/// Keeps infinite errors out of the arithmetic.
static double squared(double error) {
  constexpr double largest = 1e3;
  return std::pow(std::min(error, largest), 2);
}

static bool isHalf(Value value) {
  return isa<RankedTensorType>(value.getType()) &&
         toDType(value.getType()) == DType::Fp16;
}

/// In these ops relative errors add up, and in others absolute ones.
static bool multiplies(Operation *op) {
  return isa<MulOp, RealDivOp, PowOp, MatmulOp, EinsumOp, LinearOp, ConvOp,
             ScaledDotProductAttentionOp>(op);
}

namespace {

class Attribution {
public:
  Attribution(func::FuncOp function, const Drift &drift);

  void blame(Value result, double share) { whole[contentsOf(result)] += share; }
  std::vector<Contribution> finish();

private:
  /// For a state, what was last written to it.
  Value contentsOf(Value value) const {
    return written.lookup_or(value, value);
  }
  void handBack(Value value, ArrayRef<Value> sources);
  /// Gives false if none of the sources has any error.
  bool divide(double share, Operation *op, ArrayRef<Value> sources,
              bool pastRounding);

  DenseMap<Value, OpDrift> measured;
  DenseMap<Value, Value> written;
  /// Each op, with the computed values that its results come from.
  std::vector<std::pair<Operation *, SmallVector<Value>>> ops;
  /// The shares that have come back to a value: of all its error, and of what
  /// it inherited alone.
  DenseMap<Value, double> whole, inherited;
  llvm::MapVector<Value, double> kept;
};

} // namespace

Attribution::Attribution(func::FuncOp function, const Drift &drift) {
  for (const OpDrift &op : drift.ops) {
    measured[op.value] = op;
    kept[op.value] = 0;
  }
  function.getBody().walk([&](Operation *op) {
    if (auto write = dyn_cast<WriteStateOp>(op))
      written[write.getInput()] = write.getData();
    if (isa<ShapeOp, ConstOp>(op) || op->hasTrait<Constexpr>())
      return;
    SmallVector<Value> sources(op->getOperands());
    for (Region &region : op->getRegions())
      llvm::append_range(sources,
                         region.front().getTerminator()->getOperands());
    llvm::erase_if(sources, isConstant);
    double error = 0;
    for (Value &source : sources) {
      source = contentsOf(source);
      error = std::max(error, measured.lookup(source).error);
    }
    // Indices and lists are not measured, but pass on what went into them.
    for (Value result : op->getResults())
      measured.try_emplace(
          result, OpDrift{.inheritedError = error, .error = error, .norm = 1});
    ops.emplace_back(op, std::move(sources));
  });
}

bool Attribution::divide(double share, Operation *op, ArrayRef<Value> sources,
                         bool pastRounding) {
  auto weightOf = [&](Value source) {
    OpDrift drift = measured.lookup(source);
    return squared(pastRounding ? drift.inheritedError : drift.error) *
           (multiplies(op) ? 1 : drift.norm * drift.norm);
  };
  double sum = 0;
  for (Value source : sources)
    sum += weightOf(source);
  if (sum == 0)
    return false;
  for (Value source : sources)
    (pastRounding ? inherited : whole)[source] +=
        share * weightOf(source) / sum;
  return true;
}

void Attribution::handBack(Value value, ArrayRef<Value> sources) {
  OpDrift drift = measured.lookup(value);
  double rounding = squared(drift.roundingError),
         incoming = squared(drift.inheritedError);
  double own =
      rounding > 0 ? whole.lookup(value) * rounding / (rounding + incoming) : 0;
  double rest = whole.lookup(value) - own + inherited.lookup(value);

  // Where an op was seen to magnify the rounding of its operands, that is the
  // better measure: a norm hides what happens to the small elements.
  bool magnifies = drift.ownError > drift.roundingError && incoming > 0;
  if (magnifies) {
    double part =
        rest * std::min(1.0, (squared(drift.ownError) - rounding) / incoming);
    SmallVector<Value> rounded = llvm::filter_to_vector(sources, isHalf);
    for (Value operand : rounded)
      kept[operand] += part / static_cast<double>(rounded.size());
    own += rounded.empty() ? part : 0;
    rest -= part;
  }
  Operation *op = value.getDefiningOp();
  bool skipsRounding = magnifies && llvm::all_of(sources, isHalf);
  if (!divide(rest, op, sources, skipsRounding) &&
      !divide(rest, op, sources, /*pastRounding=*/false))
    own += rest;
  kept[value] += own;
}

std::vector<Contribution> Attribution::finish() {
  for (const auto &[op, sources] : llvm::reverse(ops))
    for (Value result : op->getResults())
      handBack(result, sources);
  std::vector<Contribution> all;
  for (auto [value, share] : kept)
    if (isHalf(value))
      all.push_back({value, share});
  rankBy(all, &Contribution::share);
  return all;
}

std::vector<Contribution> attributeError(func::FuncOp function,
                                         const Drift &drift, double ignored) {
  auto weightOf = [&](const OutputDrift &output) {
    return output.error > ignored ? squared(output.error) : 0;
  };
  double sum = 0;
  for (const OutputDrift &output : drift.outputs)
    sum += weightOf(output);
  Attribution attribution(function, drift);
  for (auto [result, output] : llvm::zip(resultsOf(function), drift.outputs))
    if (weightOf(output) > 0)
      attribution.blame(result.first, weightOf(output) / sum);
  return attribution.finish();
}

} // namespace mil
