//===- Compressor.cpp - The frame of a compressing pass -------------------===//

#include "passes/transforms/compression/Compressor.h"

#include "absl/cleanup/cleanup.h"
#include "dialect/Notices.h"
#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/numerics/Host.h"
#include "passes/transforms/compression/Calibration.h"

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

ChannelLayout::ChannelLayout(Value weight)
    : ChannelLayout(weight, channelAxes(weight).first,
                    channelAxes(weight).second) {}

ChannelLayout::ChannelLayout(Value weight, int64_t outputAxis,
                             int64_t inputAxis)
    : axes{outputAxis, inputAxis} {
  for (int64_t axis : llvm::seq(rankOf(weight)))
    if (axis != outputAxis && axis != inputAxis)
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

static FailureOr<std::vector<ChosenWeight>>
chooseWithin(ModuleOp program, const Selection &selection, StringRef what,
             Opset needed) {
  std::vector<ChosenWeight> weights = chooseWeights(program, selection);
  for (const ChosenWeight &weight : weights)
    if (failed(checkOpset(weight, what, needed)))
      return failure();
  return weights;
}

LogicalResult compressWeights(ModuleOp program, const Selection &selection,
                              const CompressionMethod &method) {
  FailureOr<std::vector<ChosenWeight>> weights =
      chooseWithin(program, selection, method.description, method.needs);
  if (failed(weights))
    return failure();
  WeightTable table(program.getContext(), {});
  auto progress = Host::of(program.getContext()).progressOf("Compressing");
  int64_t done = 0, total = std::ssize(*weights);
  // The report's rows show the progress, if they go to a terminal.
  bool isWatched = Notices::of(program.getContext()).reports->is_displayed();
  absl::Cleanup finish = [&] { progress(total, total); };
  for (ChosenWeight &weight : *weights) {
    if (!isWatched)
      progress(done++, total);
    if (failed(weight.store(method.encode)))
      return failure();
    table.commit(weight);
  }
  table.printTotals();
  return success();
}

LogicalResult applySetting(StringRef pass, ModuleOp program,
                           const Selection &selection, const Setting &setting,
                           ArrayRef<std::string> inputs) {
  MLIRContext *context = program.getContext();
  if (std::string problem = checkBits(setting); !problem.empty())
    return emitError(UnknownLoc::get(context),
                     fmt::format("--{}: {}", pass, problem));
  if (inputs.empty())
    return compressWeights(
        program, selection,
        {newestPartOf(setting), opsetFor(setting),
         std::bind_front(encodeWithoutData, context, setting)});

  FailureOr<Samples> samples = openSamples(pass, program, inputs);
  if (failed(samples))
    return failure();
  FailureOr<std::vector<ChosenWeight>> weights = chooseWithin(
      program, selection, newestPartOf(setting), opsetFor(setting));
  if (failed(weights) || failed(prepareWeights(*weights)))
    return failure();
  for (ChosenWeight &weight : *weights)
    weight.choose(setting);
  if (failed(calibrateWeights(setsOf(*samples), *weights)))
    return failure();
  warnOfScarceSamples(*weights);
  WeightTable table(context, {.outputError = true});
  for (const ChosenWeight &weight : *weights)
    table.commit(weight);
  table.printTotals();
  return success();
}

} // namespace mil
