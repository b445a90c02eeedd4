//===- SplitCheck.cpp - The parts of a split, run in turn -----------------===//

#include "dialect/FlexibleShapes.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/engine/SharedStates.h"
#include "lib/reference/Evaluator.h"
#include "passes/transforms/partition/Split.h"
#include "test/random/Checks.h"
#include "test/random/Dice.h"

using namespace mlir;

namespace mil::random {
namespace {

using Results = FailureOr<std::vector<Tensor>>;
using Parts = std::vector<OwningOpRef<ModuleOp>>;

/// Lists shapes for the flexible inputs, from which the parts' must follow.
void listShapes(const Program &program, bool enumerates) {
  func::FuncOp function = program.function();
  FlexibleShapes listed;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || tensor.hasStaticShape())
      continue;
    Shapes &shapes = listed[inputName(function, index)];
    shapes.usual = program.inputs[index].shape();
    if (enumerates)
      shapes.enumerated = {shapes.usual};
    else
      for (auto [declared, extent] : llvm::zip(tensor.getShape(), shapes.usual))
        shapes.ranges.push_back(
            ShapedType::isStatic(declared)
                ? ExtentRange{extent, extent}
                : ExtentRange{extent / 2, extent + extent % 2});
  }
  setFlexibleShapes(function, listed);
}

/// Runs a part on `values`, which gain its outputs. A port refuses a shape that
/// the part does not list.
LogicalResult runPart(func::FuncOp function, TensorMap &values) {
  FlexibleShapes listed = getFlexibleShapes(function);
  std::vector<Tensor> arguments;
  for (BlockArgument input : function.getArguments()) {
    std::string name = inputName(function, input.getArgNumber());
    Port port{{.name = name, .shapes = listed[name]},
              *toDType(input.getType()),
              shapeOf(input).vec()};
    absl::StatusOr<Tensor> value = isa<StateType>(input.getType())
                                       ? findState(port, values)
                                       : port.conform(values.at(name));
    if (!value.ok())
      return emitError(input.getLoc(), value.status().ToString());
    arguments.push_back(*value);
  }
  auto executable = compileReference(function, Precision::Fp32);
  Results results =
      failed(executable) ? Results() : (*executable)->run(arguments);
  if (failed(results))
    return failure();
  for (auto [index, result] : llvm::enumerate(*results))
    values[outputName(function, index)] = result;
  return success();
}

Results runParts(const Program &whole, const Parts &parts) {
  func::FuncOp function = whole.function();
  TensorMap values;
  for (auto [index, input] : llvm::enumerate(whole.inputs))
    values[inputName(function, index)] = input.clone();
  for (const OwningOpRef<ModuleOp> &part : parts)
    if (failed(runPart(defaultFunction(*part), values)))
      return failure();
  std::vector<Tensor> results;
  for (unsigned index : llvm::seq(function.getNumResults()))
    results.push_back(values.at(outputName(function, index)));
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isa<StateType>(type))
      results.push_back(values.at(inputName(function, index)));
  return results;
}

std::string checkSplit(const SplitOptions &options, bool enumerates,
                       const Program &program, const Outcome &expected) {
  Program whole = program.clone();
  listShapes(whole, enumerates);
  FailureOr<Parts> parts;
  Outcome split = observe(whole, [&]() -> Results {
    parts = splitProgram(*whole.module, options);
    return failed(parts) ? Results() : std::vector<Tensor>();
  });
  if (failed(parts)) {
    // There are too few weights, or data decides an extent at every cut.
    StringRef errors = split.errors;
    return expected.mayBeRefused || errors.contains("cannot split into") ||
                   errors.contains("[unbounded")
               ? ""
               : "the split fails:" + split.errors;
  }
  if (expected.mayBeRefused)
    return {};
  BrokenRules broken = rulesOf(findCoreMLFaults(*whole.module));
  for (const OwningOpRef<ModuleOp> &part : *parts)
    if (std::string fault = checkRules(*whole.module, broken, *part);
        !fault.empty())
      return fault;
  return compare(observe(whole, [&] { return runParts(whole, *parts); }),
                 expected, toleranceFor(program));
}

} // namespace

Check splitCheck(uint64_t seed) {
  Dice dice(seed);
  SplitOptions options{.parts = dice.oneOf({2U, 3U}),
                       .sharesCaches = dice.flip()};
  bool enumerates = dice.flip();
  return {fmt::format("a split in {}{}, with {}", options.parts,
                      options.sharesCaches ? " that divides states" : "",
                      enumerates ? "enumerated shapes" : "ranges"),
          [=](const Program &program, const Outcome &expected) {
            return checkSplit(options, enumerates, program, expected);
          }};
}

} // namespace mil::random
