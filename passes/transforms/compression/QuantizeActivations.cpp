//===- QuantizeActivations.cpp - W8A8 -------------------------------------===//
//
// Core ML runs an op in 8 bits when `dequantize` ops give its operands, and a
// `quantize` takes its result or that of the activation after it. So each value
// at the edge of such an op gets one pair, through which all its users read it.
//
//===----------------------------------------------------------------------===//

#include "absl/cleanup/cleanup.h"
#include "dialect/Constants.h"
#include "dialect/NamePatterns.h"
#include "dialect/Names.h"
#include "dialect/Notices.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "mlir/Pass/Pass.h"
#include "passes/numerics/Host.h"
#include "passes/numerics/Logits.h"
#include "passes/numerics/Masks.h"
#include "passes/numerics/Probe.h"
#include "passes/numerics/Runner.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/compression/Outcome.h"
#include "passes/transforms/compression/SampleSets.h"
#include "passes/transforms/transposes/Heads.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_QUANTIZEACTIVATIONSPASS
#define GEN_PASS_DEF_QUANTIZEACTIVATIONSPASS
#include "passes/transforms/compression/Compression.h.inc"

namespace {

constexpr StringRef usualKinds[] = {"conv", "linear", "add", "avg_pool",
                                    "max_pool"};
constexpr StringRef furtherKinds[] = {"conv_transpose", "matmul"};

bool isFloats(Value value) {
  return isa<RankedTensorType>(value.getType()) &&
         (elementTypeOf(value).isF16() || elementTypeOf(value).isF32());
}

/// The value after the activation that follows `op`, or else its result.
Value lastValueOf(Operation *op) {
  Value result = op->getResult(0);
  if (result.hasOneUse() &&
      isa<ReluOp, Relu6Op, LeakyReluOp, TanhOp, ScaledTanhOp, SigmoidOp,
          SigmoidHardOp>(*result.user_begin()))
    return result.user_begin()->getResult(0);
  return result;
}

/// The uses that a pair would come before. Outputs and states keep all their
/// bits.
bool takesRounded(OpOperand &use) {
  return !isa<func::ReturnOp, WriteStateOp, ShapeOp>(use.getOwner());
}

/// The values at the edges of `op`, or none if it cannot run in 8 bits.
SmallVector<Value> edgesOf(Operation *op) {
  SmallVector<Value> edges;
  for (OpOperand &operand :
       op->getOpOperands().take_front(isa<AddOp, MatmulOp>(op) ? 2 : 1)) {
    // A mask's range has nothing to do with that of the scores.
    if (!isFloats(operand.get()) ||
        (isa<AddOp>(op) && (isConstant(operand.get()) || onlyMasks(operand))))
      return {};
    if (!isConstant(operand.get()))
      edges.push_back(operand.get());
  }
  if (!edges.empty())
    edges.push_back(lastValueOf(op));
  return edges;
}

bool needsPair(Value value) {
  return !value.getDefiningOp<DequantizeOp>() &&
         llvm::any_of(value.getUses(), [](OpOperand &use) {
           return takesRounded(use) && !isa<QuantizeOp>(use.getOwner());
         });
}

using Ranges = llvm::MapVector<Value, NumberRange>;

/// The extremes are found inside the model, so a run keeps no value for long.
LogicalResult measureExtremes(const FunctionSamples &samples, Ranges &ranges) {
  Probe probe(samples.function,
              llvm::to_vector(llvm::make_first_range(ranges)));
  Operation *end = probe.function().front().getTerminator();
  OpBuilder builder(end);
  SmallVector<Value> extremes;
  for (Value value : end->getOperands()) {
    builder.setInsertionPointAfterValue(value);
    Builder build(builder, value.getLoc());
    Value flat = build.reshape(value, {-1});
    extremes.push_back(build.reduce<ReduceMinOp>(flat, {0}, true));
    extremes.push_back(build.reduce<ReduceMaxOp>(flat, {0}, true));
  }
  end->setOperands(extremes);
  updateResultTypes(probe.function());
  FailureOr<Runner> run = makeRunner(probe.function(), Precision::Fp32);
  if (failed(run))
    return failure();

  auto progress = Host::of(end->getContext()).progressOf("Measuring ranges");
  int64_t count = std::ssize(samples);
  absl::Cleanup finished = [&] { progress(count, count); };
  for (int64_t sample : llvm::seq(count)) {
    progress(sample, count);
    FailureOr<Arguments> arguments = samples.read(sample);
    if (failed(arguments))
      return failure();
    FailureOr<std::vector<Tensor>> results = (*run)(*arguments);
    if (failed(results))
      return failure();
    for (auto [index, entry] : llvm::enumerate(ranges)) {
      entry.second.merge(rangeOf((*results)[2 * index]));
      entry.second.merge(rangeOf((*results)[2 * index + 1]));
      if (entry.second.hasNaN)
        return emitError(sourceLoc(entry.first.getLoc()),
                         fmt::format("on {}, {} is NaN; leave that sample out, "
                                     "or find the cause with mil-run --drift",
                                     samples.name(sample),
                                     describe(entry.first)));
    }
  }
  return success();
}

void insertPair(Value value, const NumberRange &range, bool symmetric) {
  double low = std::min(range.low, 0.0), high = std::max(range.high, 0.0);
  double exact = symmetric ? range.magnitude() / 127 : (high - low) / 255;
  double scale =
      exact == 0
          ? 1
          : std::max(roundTo(*toDType(value.getType()), exact),
                     elementTypeOf(value).isF16() ? smallestFp16 : 0x1p-126);
  double zero =
      symmetric ? 0
                : std::clamp(std::nearbyint(-128 - low / scale), -128.0, 127.0);

  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Builder build(builder, value.getLoc());
  Type int8 = toElementType(value.getContext(), DType::Int8);
  auto quantize = build.create<QuantizeOp>(
      {{"input", value},
       {"scale", build.scalar(scale, elementTypeOf(value))},
       {"zero_point", build.scalar(zero, int8)},
       {"output_dtype", build.string("int8")}});
  auto dequantize = build.create<DequantizeOp>(
      {{"input", quantize.getResult()},
       {"scale", build.scalar(scale, elementTypeOf(value))},
       {"zero_point", build.scalar(zero, int8)}});
  if (std::string name = nameOf(value).str(); !name.empty()) {
    quantize->setLoc(namedLoc(build.getLoc(), {name + "_quantized"}));
    dequantize->setLoc(namedLoc(build.getLoc(), {name + "_dequantized"}));
  }
  value.replaceUsesWithIf(dequantize.getResult(), [&](OpOperand &use) {
    return use.getOwner() != quantize && takesRounded(use);
  });
}

FailureOr<Damage> compareOn(const FunctionSamples &samples,
                            func::FuncOp source) {
  FailureOr<Runner> before = makeRunner(source, Precision::Fp32);
  FailureOr<Runner> after = makeRunner(samples.function, Precision::Fp32);
  if (failed(before) || failed(after))
    return failure();
  Damage damage;
  for (unsigned output : llvm::seq(source.getNumResults()))
    damage.push_back({outputName(source, output)});
  constexpr size_t mostSamples = 8;
  for (size_t sample : llvm::seq(std::min(samples.size(), mostSamples))) {
    FailureOr<Arguments> arguments = samples.read(sample);
    if (failed(arguments))
      return failure();
    FailureOr<std::vector<Tensor>> want = (*before)(*arguments);
    FailureOr<std::vector<Tensor>> got = (*after)(*arguments);
    if (failed(want) || failed(got))
      return failure();
    for (auto [output, entry] : llvm::enumerate(damage))
      if (const Tensor &value = (*got)[output];
          isFloat(value.dtype()) && value.shape() == (*want)[output].shape())
        entry.agreement.add(value, (*want)[output],
                            givesLogits(source, output));
  }
  llvm::erase_if(damage, [](const OutputDamage &output) {
    return output.agreement.distance().squaredNorm == 0;
  });
  return damage;
}

struct QuantizeActivationsPass
    : impl::QuantizeActivationsPassBase<QuantizeActivationsPass> {
  using Base::Base;

  void runOnOperation() override {
    for (const std::string &kind : ops)
      if (!llvm::is_contained(usualKinds, kind) &&
          !llvm::is_contained(furtherKinds, kind)) {
        emitError(UnknownLoc::get(&getContext()),
                  fmt::format("--{}: ops has '{}'; expected {}, {}",
                              getArgument(), kind, fmt::join(usualKinds, ", "),
                              fmt::join(furtherKinds, ", ")));
        return signalPassFailure();
      }
    FailureOr<Samples> samples =
        openSamples(getArgument(), getOperation(), inputs);
    if (failed(samples))
      return signalPassFailure();
    for (const FunctionSamples &own : samples->functions())
      if (!own.empty() && failed(quantize(own)))
        return signalPassFailure();
  }

  bool isChosen(Operation *op, const NamePatterns &unwanted) {
    bool isWanted = ops.empty() ? llvm::is_contained(usualKinds, kindOf(op))
                                : llvm::is_contained(ops, kindOf(op));
    auto isNamed = [&](Value value) { return unwanted.matches(nameOf(value)); };
    return isWanted && isa<MILOp>(op) && !isNamed(op->getResult(0)) &&
           llvm::none_of(op->getOperands(), [&](Value operand) {
             return isConstant(operand) && isNamed(operand);
           });
  }

  LogicalResult quantize(const FunctionSamples &samples) {
    func::FuncOp function = samples.function;
    if (!opsetHas<QuantizeOp>(function))
      return emitError(sourceLoc(function.getLoc()))
             << needsOpset(function, "a quantized activation", Opset::ios17);
    if (ops.empty() || llvm::is_contained(ops, "linear"))
      unfoldHeadProducts(function);
    NamePatterns unwanted(exclude);
    std::vector<SmallVector<Value>> edges;
    Ranges ranges;
    for (Operation &op : function.getOps())
      if (isChosen(&op, unwanted))
        for (Value value : edges.emplace_back(edgesOf(&op)))
          if (needsPair(value))
            ranges[value];
    if (!ranges.empty() && failed(measureExtremes(samples, ranges)))
      return failure();

    SetVector<Value> rounded;
    int64_t count = 0;
    for (ArrayRef<Value> values : edges)
      if (!values.empty() && llvm::all_of(values, [&](Value value) {
            return ranges.lookup(value).isFinite();
          })) {
        rounded.insert_range(values);
        ++count;
      }
    rounded.remove_if([&](Value value) { return !ranges.contains(value); });
    Probe source(function);
    for (Value value : rounded)
      insertPair(value, ranges[value], symmetric);

    FailureOr<Damage> damage = compareOn(samples, source.function());
    if (failed(damage))
      return failure();
    raw_ostream &report = *Notices::of(&getContext()).reports;
    report << fmt::format("function '{}': {} values around {} ops are int8\n",
                          function.getName(), rounded.size(), count);
    for (const OutputDamage &output : *damage)
      report << "  " << describe(output) << '\n';
    constexpr double largeError = 0.1;
    if (double error = errorOf(*damage, Metric::Relative); error > largeError)
      emitWarning(
          UnknownLoc::get(&getContext()),
          fmt::format("--{}: function '{}' now has an error of {:.2g} on "
                      "its own samples; try symmetric=false, or fewer ops "
                      "with ops= or exclude=",
                      getArgument(), function.getName(), error));
    return success();
  }
};

} // namespace
} // namespace mil
