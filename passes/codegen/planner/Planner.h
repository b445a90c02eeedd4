//===- Planner.h - The walk that forms kernels ----------------------------===//
//
// Walks a prepared function once. Views and element-wise ops are only recorded;
// a kernel is formed where a value must reach memory, from everything that led
// to it. The members are defined by subject, in the Plan*.cpp files.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_PLANNER_PLANNER_H
#define MIL_PASSES_CODEGEN_PLANNER_PLANNER_H

#include "dialect/Ops.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "passes/codegen/kernels/Kernels.h"

namespace mil::codegen {

/// A tensor, or with no extents a scalar, as far as it has been computed.
struct Lazy {
  Sizes extents;
  /// Null for `tensor.empty`.
  const Expr *expr = nullptr;
  /// The reduction that `expr` follows, which waits to see what it can absorb.
  const Nest *pending = nullptr;
  /// With `pending`: the loop of each axis, or -1 for an added axis of
  /// extent 1.
  llvm::SmallVector<int, 5> loops;

  bool isView() const { return expr && expr->isView(); }
};

/// Axes from the outermost in memory to the innermost.
using Order = llvm::SmallVector<unsigned, 5>;

Order rowMajor(size_t rank);
Layout denseLayout(llvm::ArrayRef<Size> extents,
                   llvm::ArrayRef<unsigned> order);
/// Adds `factor * expr` to a constant and to a coefficient for each loop.
void addTerms(mlir::AffineExpr expr, int64_t factor, int64_t &constant,
              llvm::MutableArrayRef<int64_t> coefficients);
/// Whether `op` is left for the reduction that reads it to plan.
bool waitsForReader(mlir::tensor::PadOp op);

/// Plain loops are quicker than a product with fewer columns.
constexpr double fewestColumns = 4;

class Planner {
public:
  Planner(mlir::MLIRContext *context, const CodegenOptions &options)
      : unit(context, options), builder(unit.builder), pool(unit.pool) {}

  /// `signature` is the function's type before it was lowered.
  mlir::FailureOr<CompiledFunction> run(mlir::func::FuncOp function,
                                        mlir::FunctionType signature);

private:
  using Scalars = llvm::DenseMap<mlir::Value, const Expr *>;

  // PlanFunction.cpp
  void planBlock(mlir::Block &block);
  void planOp(mlir::Operation *op);
  void planConstant(mlir::Value result, mlir::TypedAttr value);
  void plan(mlir::cf::AssertOp op);
  void bindInput(mlir::BlockArgument argument, mlir::Type declared);
  runtime::Plan::Port bindOutput(mlir::Value value, mlir::Type declared,
                                 bool isState);
  int32_t addMessage(mlir::Operation *op, std::string text);
  void refuse(mlir::Operation *op, llvm::StringRef why);

  // PlanMemory.cpp
  Lazy &at(mlir::Value value) { return *values.at(value); }
  /// As `at`, but with zeros for the elements of a `tensor.empty`.
  Lazy &readable(mlir::Value value);
  /// Records a result, and stores it if sharing it lazily would repeat work.
  void define(mlir::Value result, Lazy value);
  /// Whether all uses of `value` are element-wise and soon meet in one op, as
  /// in `x * sigmoid(x)`, so that one kernel computes it once for them all.
  bool usesRejoin(mlir::Value value) const;
  /// Whether computing `value` again costs no more than reading it back.
  bool isCheap(const Lazy &value) const;
  /// The order in which `value` is cheapest to write.
  Order naturalOrder(const Lazy &value) const;
  /// The order of `value`, if it is a view of all of a buffer.
  std::optional<Order> denseOrder(const Lazy &value) const;
  View allocate(mlir::Type storage, llvm::ArrayRef<Size> extents,
                llvm::ArrayRef<unsigned> order);
  void write(Lazy &value, const View &destination);
  /// Writes `value` to new memory, which it is a view of from then on.
  View moveTo(Lazy &value, const View &destination);
  /// Stores the waiting reductions that read `buffer`, so that it can be
  /// overwritten.
  void finishReaders(const Buffer *buffer);
  /// Makes `value` a view, in any layout.
  View force(Lazy &value);
  /// Makes `value` all of a buffer, row-major.
  View forceDense(Lazy &value, mlir::Type storage);
  /// Memory with the elements of `value` that may be overwritten.
  View writable(mlir::Value value, llvm::ArrayRef<unsigned> orderIfEmpty);

  // PlanScalars.cpp
  Size hostValue(const Expr *scalar);
  Size sizeOf(mlir::OpFoldResult size);
  Sizes sizesOf(llvm::ArrayRef<mlir::OpFoldResult> sizes);
  const Expr *constantScalar(mlir::TypedAttr value);
  const Expr *apply(mlir::Operation *op, llvm::ArrayRef<const Expr *> operands);
  std::optional<Size> applyOnHost(mlir::Operation *op,
                                  llvm::ArrayRef<const Expr *> operands);
  std::optional<Layout> applyLinear(mlir::Operation *op,
                                    llvm::ArrayRef<const Expr *> operands);
  const Expr *extract(mlir::Value tensor, llvm::ArrayRef<const Expr *> indices);
  /// A value of a body, given its block's arguments in `known`.
  const Expr *translate(mlir::Value value, mlir::Block &body, Scalars &known);
  void planScalar(mlir::Operation *op);
  void plan(mlir::tensor::FromElementsOp op);

  // PlanLookup.cpp
  /// Rewrites a read of a compressed weight to decode only what it reads. Gives
  /// null for any other tensor.
  mlir::Value decodeLookup(mlir::tensor::ExtractOp op);

  // PlanViews.cpp
  /// Reads `value` through an indexing map from loops of these extents.
  Lazy indexBy(Lazy &value, mlir::AffineMap map, llvm::ArrayRef<Size> extents);
  Lazy reshape(Lazy &value, llvm::ArrayRef<Size> extents);
  Layout sliceLayout(const Layout &whole,
                     mlir::OffsetSizeAndStrideOpInterface op,
                     const llvm::SmallBitVector &dropped);
  void plan(mlir::tensor::CollapseShapeOp op);
  void plan(mlir::tensor::ExtractSliceOp op);
  void plan(mlir::tensor::InsertSliceOp op);
  void plan(mlir::tensor::ConcatOp op);
  void plan(mlir::tensor::PadOp op);
  Sizes paddedExtents(mlir::tensor::PadOp op);
  void writePadded(mlir::tensor::PadOp op);

  // PlanStructured.cpp
  Sizes loopExtents(mlir::linalg::LinalgOp op);
  void plan(mlir::linalg::LinalgOp op);
  void planElementwise(mlir::linalg::LinalgOp op, const Sizes &extents);
  bool planReduction(mlir::linalg::LinalgOp op, const Sizes &extents);
  bool bindProduct(mlir::linalg::LinalgOp op, mlir::Value term, Nest &nest,
                   Scalars &known);
  void prepareLeft(Lazy &value, mlir::AffineMap map, const Nest &nest,
                   const Size &rows);
  void planSequential(mlir::Operation *op, mlir::ValueRange inits,
                      const Sizes &extents);

  // PlanAttention.cpp
  /// Copies the mask, if a kernel's vectors along this axis of the scores would
  /// have to gather it.
  void storeMaskAlong(size_t axis, Attention &attention, Lazy *mask);
  void planFewQueries(Attention attention, Lazy *mask);
  /// The three are views, and become views of any copies that panels need.
  void planPanels(Attention attention, Lazy &key, Lazy &value, Lazy *mask);
  void plan(FusedAttentionOp op);

  // PlanWindows.cpp
  struct Windowed;
  /// Binds a convolution or a pool, if a kernel gains from knowing its windows.
  bool bindWindows(mlir::linalg::LinalgOp op, mlir::Value term, Nest &nest,
                   Scalars &known);
  std::optional<Windowed> matchWindows(mlir::linalg::LinalgOp op,
                                       const Nest &nest);
  /// These two give the input's element, or null if they do not apply.
  const Expr *bindChannelwise(const Windowed &input, const Expr *weight,
                              Nest &nest);
  const Expr *bindConvolution(mlir::linalg::LinalgOp op, const Windowed &input,
                              const Expr *weight, Nest &nest);
  const Expr *readThroughPadding(const Windowed &input, const Nest &nest);
  void writeWaitingPad(mlir::linalg::LinalgOp op);

  // PlanControlFlow.cpp
  class Carried;
  /// Runs `body`, which plans regions of `op`, and forgets what it stored
  /// inside.
  void planRegions(mlir::Operation *op, llvm::function_ref<void()> body);
  void plan(mlir::scf::IfOp op);
  void plan(mlir::scf::ForOp op);
  void plan(mlir::scf::WhileOp op);

  Unit unit;
  PlanBuilder &builder;
  ExprPool &pool;
  llvm::DenseMap<mlir::Value, Lazy *> values;
  std::deque<Lazy> lazies;
  std::deque<Nest> nests;
  /// The latest value that follows each recent reduction not yet written, in
  /// this region.
  llvm::MapVector<const Nest *, Lazy *> waiting;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLANNER_PLANNER_H
