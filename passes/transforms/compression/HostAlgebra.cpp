//===- HostAlgebra.cpp - The JIT's products -------------------------------===//

#include "passes/transforms/compression/HostAlgebra.h"

#include "dialect/Builder.h"
#include "lib/support/Interrupt.h"
#include "lib/support/Quotas.h"
#include "passes/numerics/Compile.h"
#include "llvm/Support/Threading.h"

using namespace mlir;

namespace mil {

HostAlgebra::HostAlgebra(MLIRContext *context)
    : context(context),
      pool(std::min<int64_t>(
          llvm::heavyweight_hardware_concurrency().compute_thread_count(),
          readQuotas().cores.value_or(INT64_MAX))) {}

LogicalResult HostAlgebra::compile() {
  Location loc = UnknownLoc::get(context);
  program = ModuleOp::create(loc);
  OpBuilder builder = OpBuilder::atBlockEnd(program->getBody());
  Type matrix = RankedTensorType::get(
      {ShapedType::kDynamic, ShapedType::kDynamic}, builder.getF32Type());
  Type pair = RankedTensorType::get({2}, builder.getI32Type());
  auto function = func::FuncOp::create(
      builder, loc, "product",
      builder.getFunctionType({matrix, pair, pair, matrix, pair, pair},
                              matrix));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  Builder build(builder, loc);
  auto block = [&](unsigned first) -> Value {
    return build.create<SliceBySizeOp>(
        {{"x", function.getArgument(first)},
         {"begin", function.getArgument(first + 1)},
         {"size", function.getArgument(first + 2)}});
  };
  Value left = block(0), right = block(3);
  func::ReturnOp::create(builder, loc, build.matmul(left, right));
  FailureOr<std::unique_ptr<Executable>> compiled =
      compileOnHost(function, Precision::Fp32);
  if (succeeded(compiled))
    product = *std::move(compiled);
  return success(product != nullptr);
}

Matrix HostAlgebra::multiply(const MatrixBlock &left,
                             const MatrixBlock &right) {
  hasFailed = hasFailed || (!product && failed(compile()));
  if (!hasFailed) {
    SmallVector<Tensor, 6> arguments;
    for (const MatrixBlock &block : {left, right})
      arguments.append(
          {Tensor::view(DType::Fp32, {block.rows, block.stride}, block.firstRow,
                        nullptr),
           Tensor::fromInts(DType::Int32, {2}, {0, block.firstColumn}),
           Tensor::fromInts(DType::Int32, {2}, {block.rows, block.columns})});
    FailureOr<std::vector<Tensor>> results = product->run(arguments);
    if (succeeded(results))
      return Matrix(results->front());
    hasFailed = true;
  }
  return {left.rows, right.columns};
}

void HostAlgebra::forEach(int64_t items,
                          absl::FunctionRef<void(int64_t)> work) {
  int64_t grain = 1 + items / (16 * int64_t{pool.size()});
  pool.run(items, grain, [&](int64_t begin, int64_t end, unsigned) {
    for (int64_t item = begin; item < end; ++item)
      work(item);
  });
  // The JIT's threads need the cores next.
  pool.rest();
}

LogicalResult HostAlgebra::check() const {
  if (!hasFailed && isInterrupted())
    return emitError(UnknownLoc::get(context), interruptedMessage);
  return failure(hasFailed);
}

} // namespace mil
