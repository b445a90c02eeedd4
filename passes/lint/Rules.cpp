//===- Rules.cpp - The table of Neural Engine rules -----------------------===//

#include "passes/lint/Rules.h"

#include "passes/lint/Checks.h"

using namespace mlir;

namespace mil::lint {
namespace {

constexpr Fix none;
constexpr Fix repair{"mil-fix-ane"};
constexpr Fix channelsFirst{"mil-channels-first"};
constexpr Fix decompose{"mil-split-attention", "layout=einsum"};

// clang-format off
constexpr Source authoring{"Apple's authoring rules", "https://github.com/apple/coreai-models/blob/main/skills/skills/model-authoring/references/neural_engine_rules.md"};
constexpr Source transformers{"Apple's transformer paper", "https://machinelearning.apple.com/research/neural-engine-transformers"};
constexpr Source typedExecution{"coremltools guide", "https://apple.github.io/coremltools/docs-guides/source/typed-execution.html"};
constexpr Source flexibleInputs{"coremltools guide", "https://apple.github.io/coremltools/docs-guides/source/flexible-inputs.html"};
constexpr Source quantization{"coremltools guide", "https://apple.github.io/coremltools/docs-guides/source/opt-quantization-perf.html"};
constexpr Source numerics{"ANE guide 3", "https://github.com/sbryngelson/ane-guide/blob/HEAD/part-1-machine/03-numerics.md"};
constexpr Source capabilities{"ANE guide 4", "https://github.com/sbryngelson/ane-guide/blob/HEAD/part-1-machine/04-capability-surface.md"};
constexpr Source design{"ANE guide 17", "https://github.com/sbryngelson/ane-guide/blob/HEAD/part-5-practice/17-model-design-rules.md"};
constexpr Source pitfalls{"ANE guide 19", "https://github.com/sbryngelson/ane-guide/blob/HEAD/part-5-practice/19-pitfalls-and-limits.md"};
constexpr Source opMatrix{"ANE guide A", "https://github.com/sbryngelson/ane-guide/blob/HEAD/appendices/a-op-device-matrix.md"};
constexpr Source ironmill{"ironmill", "https://github.com/jafreck/ironmill/blob/HEAD/docs/design/ane/ane-op-support-matrix.md"};
constexpr Source orion{"Orion", "https://github.com/mechramc/Orion/blob/HEAD/docs/ane_constraints.md"};

#define ISSUE(repository, number) \
  Source{repository "#" #number, "https://github.com/" repository "/issues/" #number}
#define COREMLTOOLS(number) ISSUE("apple/coremltools", number)

using enum Risk;
using enum Confidence;

std::vector<Rule> makeRules() {
  // Each row: id, check, risk; condition; reason; the fix and what it does;
  // advice for what the fix leaves; confidence, sources and use of samples.
  return {
    {"fp32", checkFp32, Placement,
     "An op computes in fp32",
     "fp32 arithmetic runs off the Neural Engine",
     {"mil-cast-fp16", "", /*isTried=*/false}, "casts to fp16",
     "scale what does not fit fp16",
     Documented, {typedExecution}},
    {"dynamic", checkDynamic, Placement,
     "An input has a range of shapes, or a `reshape` computes its shape",
     "dynamic shapes run off the Neural Engine",
     {"mil-fix-shapes"}, "takes each input's default shape",
     "give --mil-fix-shapes the shapes, or enumerate them; a language model needs --mil-static-cache",
     Documented, {flexibleInputs}},
    {"cache", checkCache, Placement,
     "A state is written at a position that follows from an input's length",
     "this cache needs flexible shapes, and fixing them would freeze its position",
     {"mil-static-cache"}, "fixes the shapes, and takes the position as an input",
     "run --mil-static-cache to see what is in the way",
     Documented, {flexibleInputs}},
    {"rank", checkRank, Placement,
     "A tensor has rank 6 or more",
     "a rank above 5 is rejected",
     repair, "drops axes of extent 1, and merges neighbours",
     "rearrange in several steps",
     Documented, {authoring}},
    {"extent", checkExtent, Placement,
     "H or W is above 16384 (65536 from the M4), or C is above 65536",
     "so long an axis is rejected",
     none, "", "compute the tensor in pieces",
     Measured, {capabilities, design}},
    {"wide", checkWide, Placement,
     "A product by a weight has more than 16384 outputs (65536 from the M4), as a vocabulary does",
     "the outputs come to lie along W, where so long an axis is rejected",
     repair, "cuts the weight in its own encoding, and joins the results. A tied embedding is then stored twice",
     "dequantize the weight first",
     Measured, {capabilities, design}},
    {"weights", checkWeights, Placement,
     "The weights take more than 2 GiB, or by hearsay 1 GB on iOS",
     "so large a model is refused",
     {"split-max-bytes", "1000000000", /*isTried=*/false}, "saves the model in parts",
     "compress the weights",
     Measured, {COREMLTOOLS(2593), ISSUE("Anemll/Anemll", 28)}},
    {"no-path", checkNoPath, Placement,
     "`lstm`, `gru`, `rnn`, the scatters, `reduce_prod`, `mod`, `one_hot`, `band_part`, `non_zero`, `shape`, `logical_and`, `logical_or`, `logical_xor`, `cond` or `while_loop`",
     "no chip has these ops",
     repair, "writes logic as arithmetic, a static `shape` as a constant, and `one_hot`, `band_part` and a `scatter_along_axis` of one row as `select`",
     "fix the shapes, unroll, or move the op to an edge of the model",
     Measured, {opMatrix, ironmill}},
    {"gated", checkGated, Placement,
     "`topk`, `argsort`, `resample` or a gather before the M2; `sin` or `cos` before the M3",
     "only later chips have these ops",
     none, "", "precompute it, or move it to an edge of the model",
     Measured, {opMatrix}},
    {"kernel", checkKernel, Placement,
     "A `conv` kernel is wider than 13 (16 from the M2)",
     "so wide a kernel is rejected",
     repair, "sums narrower convolutions",
     "dequantize the weight and fix the shapes first",
     Measured, {capabilities, design}},
    {"dyn-conv", checkDynamicConv, Placement,
     "A `conv` has a computed weight and a batch above 1",
     "a computed weight with a batch crashes the compiler",
     repair, "convolves each item alone",
     "fix the batch size first",
     Measured, {pitfalls}},
    {"argmax", checkArgmax, Placement,
     "`reduce_argmax` or `reduce_argmin` runs over more than 2048 elements",
     "so long an arg reduction is rejected",
     repair, "reduces in two stages", "",
     Measured, {design}},
    {"linear-rank", checkLinearRank, Placement,
     "`linear` on rank 5",
     "linear on rank 5 is rejected",
     repair, "reshapes to a matrix", "fix the shapes first",
     Measured, {design}},
    {"pad", checkPad, Placement,
     "`pad` along C",
     "padding the channels is rejected",
     repair, "concatenates constants", "fix the shapes first",
     Measured, {design}},
    {"state", checkState, Placement,
     "The last axis of a state is not a multiple of 32",
     "such a state fails on the Neural Engine",
     none, "", "pad the state to a multiple of 32",
     OneReport, {COREMLTOOLS(2631)}},
    {"sdpa-many", checkManyAttentions, Placement,
     "A function has two or more fused attentions with large heads and long keys, taken here as at least 256 and 1024",
     "several large fused attentions put the whole model on the CPU",
     decompose, "writes attention head by head", "",
     OneReport, {ISSUE("kasper0406/stablehlo-coreml", 89)}},
    {"epsilon", checkEpsilon, Placement,
     "`rsqrt`, `log` or `inverse` has no `epsilon`",
     "the private API rejects these ops without an epsilon",
     repair, "spells out the default", "",
     Measured, {ironmill}},

    {"mask-inf", checkMaskInfinity, Results,
     "-inf reaches a softmax; samples also show it in inputs",
     "-inf is mishandled, and a fully masked row gives NaN",
     repair, "masks with -40000",
     "give the softmax a finite mask of its own",
     Documented, {authoring, COREMLTOOLS(2669)}, Samples::Confirm},
    {"sdpa-mask", checkAttentionMask, Results,
     "A fused attention has a mask",
     "the private API ignores the mask of a fused attention",
     decompose, "writes attention head by head", "",
     Measured, {orion, {"maderix/ANE", "https://github.com/maderix/ANE"}}},
    {"softplus", checkSoftplus, Results,
     "The input of `softplus` is above 10.4",
     "softplus gives 0 above 10.4",
     repair, "writes `relu(x) + log(1 + exp(-abs(x)))`", "",
     Measured, {COREMLTOOLS(2687), COREMLTOOLS(2725)}, Samples::Confirm},
    {"lse", checkLogSumExp, Results,
     "`reduce_log_sum_exp` of n elements has one above ln(65504 / n)",
     "log-sum-exp gives 0 once its sum overflows",
     repair, "subtracts the maximum", "",
     Measured, {COREMLTOOLS(2690)}, Samples::Confirm},
    {"log-softmax", checkLogSoftmax, Results,
     "`log` of a `softmax`",
     "small probabilities underflow before the log",
     repair, "subtracts a shifted log-sum-exp",
     "drop the log's epsilon first",
     Measured, {COREMLTOOLS(2728)}},
    {"exp", checkExp, Results,
     "The input of `exp` is above 11.09",
     "exp gives inf above 11.09",
     repair, "subtracts the maximum in a softmax or a log-sum-exp, and rewrites a softplus",
     "shift or clip the input, or try --mil-stabilize-fp16",
     Measured, {numerics}, Samples::Confirm},
    {"square", checkSquare, Results,
     "A norm that is spelled out squares a magnitude of 256 or more",
     "a square gives inf from 256",
     repair, "divides by the largest magnitude first",
     "try --mil-stabilize-fp16",
     Measured, {numerics, COREMLTOOLS(2821)}, Samples::Confirm},
    {"mac", checkAccumulator, Results,
     "A product or a convolution sums to 32768 or more, on the M1",
     "a sum gives inf from 32768",
     {repair.flag, "", /*isTried=*/false}, "scales down before it, and up after",
     "try --mil-stabilize-fp16",
     Measured, {numerics}, Samples::Required},
    {"slice", checkSlice, Results,
     "A slice that does not start at 0 along W has a magnitude above 4094, on the M1 or M2",
     "an offset along W gives inf above 4094",
     {repair.flag, "", /*isTried=*/false}, "slices along H, between transposes",
     "cut another axis",
     Measured, {pitfalls}, Samples::Required},

    {"layout", checkLayout, Speed,
     "`linear`, `matmul` by a constant matrix, or `layer_norm` on rank 3",
     "a 1x1 conv on (B, C, 1, S) suits the Neural Engine better",
     channelsFirst, "moves them to that layout", "",
     Documented, {authoring, transformers}},
    {"heads", checkHeads, Speed,
     "Attention holds several heads in one tensor, or a softmax over 1024 or more elements is not along C",
     "batched heads and long softmaxes off the channels miss the cache",
     channelsFirst, "writes attention head by head", "",
     Documented, {authoring}},
    {"copy", checkCopy, Speed,
     "A reshape or a transpose changes W",
     "changing the last axis copies the whole tensor",
     channelsFirst, "needs fewer of them",
     "keep one axis last throughout",
     Documented, {authoring}},
    {"last-axis", checkLastAxis, Speed,
     "Padding W to a multiple of 64 bytes adds a quarter or more",
     "the last axis is padded to 64 bytes",
     none, "", "put a long axis last",
     Documented, {authoring}},
    {"conv-8x8", checkConv8x8, Speed,
     "A 1×1 `conv` on (B, C, 1, 64)",
     "(B, C, 8, 8) was measured to be 50% faster",
     repair, "reshapes around each run of convolutions and element-wise ops", "",
     Measured, {{"coreml-llm-cli", "https://github.com/smpanaro/coreml-llm-cli"}}},
    {"tile", checkTile, Speed,
     "An activation takes more than 2 MiB as fp16",
     "so large a tensor streams from main memory",
     {decompose.flag, "layout=einsum max-score-bytes=2097152"}, "tiles the scores of attention",
     "work on shorter chunks",
     Measured, {design}},
    {"stride", checkStride, Speed,
     "A `conv` stride has a prime factor above 3, or is above 2 with a palettized weight",
     "such strides are slow",
     none, "", "",
     Documented, {authoring}},
    {"block", checkBlocks, Speed,
     "A weight is quantized per block",
     "per-block quantization suits the GPU, and wrong output has been seen",
     none, "", "dequantize, then palettize or quantize per channel, which loses accuracy",
     Documented, {authoring, quantization}},
    {"lut-scale", checkScaledPalette, Speed,
     "A product's weight is a palette times a scale",
     "the Neural Engine needs a palette's scale after the product",
     repair, "multiplies the result by the scale", "",
     Documented, {{"coremltools' reorder_lut_per_channel_scale", "https://github.com/apple/coremltools"}}},

    {"concat", checkConcat, Placement,
     "`concat`",
     "one project finds concat rejected, and another runs it",
     none, "", "", Disputed, {orion, capabilities}},
    {"gelu", checkGelu, Placement,
     "`gelu`",
     "one project finds gelu rejected, and another runs it",
     none, "", "", Disputed, {orion, capabilities}},
    {"dilated", checkDilation, Placement,
     "A dilated `conv`",
     "one list has dilation off the Neural Engine, and a later study runs it",
     none, "", "", Disputed,
     {{"hollance/neural-engine", "https://github.com/hollance/neural-engine"}, capabilities}},
    {"sdpa", checkFusedAttention, Placement,
     "Any fused attention",
     "Apple denies a path for fused attention, and a study reports one",
     decompose, "writes attention head by head", "",
     Disputed, {authoring, capabilities}},
    {"topk", checkTopk, Placement,
     "`topk`, on any chip",
     "Core ML put topk on the CPU of an M3 Pro, whose Neural Engine has it",
     none, "", "move it to an edge of the model",
     Disputed, {ISSUE("roboflow/rf-detr", 1495), opMatrix}},
  };
}
// clang-format on

} // namespace

ArrayRef<Rule> allRules() {
  static const std::vector<Rule> rules = makeRules();
  return rules;
}

StringRef nameOf(Risk risk) {
  return std::array{"placement", "results", "speed"}[static_cast<size_t>(risk)];
}

StringRef nameOf(Confidence confidence) {
  return std::array{"documented", "measured", "one report",
                    "disputed"}[static_cast<size_t>(confidence)];
}

std::string Rule::fixOptions(ArrayRef<std::string> inputs) const {
  std::string options =
      fix.flag == repair.flag ? "rules=" + id.str() : fix.options.str();
  if (inputs.empty() || (samples == Samples::Unused && check != checkFp32))
    return options;
  return fmt::format("{}{}inputs={}", options, options.empty() ? "" : " ",
                     fmt::join(inputs, ","));
}

std::string Rule::spellFix(ArrayRef<std::string> inputs) const {
  std::string options = fixOptions(inputs);
  if (options.empty())
    return "--" + fix.flag.str();
  return fmt::format("--{0}={2}{1}{2}", fix.flag, options,
                     StringRef(options).contains('=') ? "\"" : "");
}

std::vector<Hit> Rule::findHits(Operation *root, Chip chip,
                                const RangeMap &ranges) const {
  Inspection inspection{root, chip, ranges};
  root->walk([&](Operation *op) {
    if (!isa<ConstOp>(op))
      check(op, inspection);
  });
  return std::move(inspection.hits);
}

FailureOr<Chip> parseChip(MLIRContext *context, StringRef name) {
  // The ANE guide pairs the M1 with the A13, and finds nothing new in the A18.
  for (int number : llvm::seq_inclusive(1, 6)) {
    if (number <= 5 && name.equals_insensitive(fmt::format("m{}", number)))
      return Chip{number, false};
    if (name.equals_insensitive(fmt::format("a{}", number + 12)))
      return Chip{number, true};
  }
  return LogicalResult(emitError(
      UnknownLoc::get(context),
      fmt::format("chip is '{}'; expected m1 to m5, or a13 to a18", name)));
}

static bool isNamed(const Rule &rule, StringRef name) {
  return name == rule.id || name == "all" ||
         (rule.confidence != Disputed &&
          (name == "default" || name == nameOf(rule.risk)));
}

FailureOr<std::vector<const Rule *>> selectRules(MLIRContext *context,
                                                 ArrayRef<std::string> names,
                                                 ArrayRef<std::string> skip) {
  for (const std::string &name : llvm::concat<const std::string>(names, skip))
    if (llvm::none_of(allRules(),
                      [&](const Rule &rule) { return isNamed(rule, name); }))
      return LogicalResult(emitError(
          UnknownLoc::get(context),
          fmt::format(
              "there is no rule '{}'; expected default, all, placement, "
              "results, speed or one of {}",
              name,
              fmt::join(llvm::map_to_vector(allRules(), std::mem_fn(&Rule::id)),
                        ", "))));
  std::vector<const Rule *> rules;
  for (const Rule &rule : allRules()) {
    auto namesIt = [&](StringRef name) { return isNamed(rule, name); };
    if ((names.empty() ? namesIt("default") : llvm::any_of(names, namesIt)) &&
        llvm::none_of(skip, namesIt))
      rules.push_back(&rule);
  }
  return rules;
}

} // namespace mil::lint
