//===- ProgramFuzzer.cpp - Fuzzes what is done with accepted text ---------===//
//
// Whatever MIL or MLIR text loads is run on the reference evaluator, optimized
// and printed.
//
//===----------------------------------------------------------------------===//

#include "dialect/Types.h"
#include "lib/model/Model.h"
#include "lib/reference/Evaluator.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/Passes.h"
#include "test/fuzz/Harness.h"

using namespace mil;
using namespace mlir;

static void evaluate(func::FuncOp function) {
  std::vector<Tensor> inputs;
  for (Value input : function.getArguments()) {
    std::optional<DType> type = toDType(input.getType());
    if (!type)
      return;
    Shape shape = shapeOf(input).vec();
    llvm::replace(shape, ShapedType::kDynamic, int64_t{2});
    if (checkedElementCount(shape).value_or(INT64_MAX) > 4096)
      return;
    inputs.emplace_back(*type, shape);
  }
  if (auto executable = compileReference(function, Precision::Fp32);
      succeeded(executable))
    (void)(*executable)->run(inputs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  [[maybe_unused]] static const bool registered = (registerPasses(), true);
  static const fuzz::Folder folder;
  std::string_view input = fuzz::begin(data, size);
  // Work grows faster than memory, and must end before libFuzzer's timeout.
  limits().allocationBytes = 256 << 10;
  limits().loopTrips = 50;

  std::unique_ptr<Model> model =
      Model::load(llvm::MemoryBuffer::getMemBufferCopy(input), folder / "",
                  {.diagnostics = &llvm::nulls()});
  if (!model)
    return 0;
  for (ModuleOp program : model->programs()) {
    llvm::for_each(program.getOps<func::FuncOp>(), evaluate);
    PassManager passes(&model->context(), ModuleOp::getOperationName(),
                       PassManager::Nesting::Implicit);
    fuzz::require(succeeded(parsePassPipeline("mil-optimize", passes)),
                  "there is no such pass\n");
    if (failed(passes.run(program)))
      return 0;
  }
  (void)model->print(llvm::nulls(), TextFormat::Mil);
  return 0;
}
