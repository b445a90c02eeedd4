//===- SequentialKernel.cpp - Ops that run in order -----------------------===//
//
// Each tensor that the op carries is one piece of memory, updated in place.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "passes/codegen/kernels/Kernels.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil::codegen {
namespace {

struct Memory {
  Access access;
  SmallVector<Param> extents;
};

class SequentialKernel {
public:
  SequentialKernel(Unit &unit, const Sequential &source)
      : source(source), call(unit, "sequential", /*fixesStrides=*/false) {
    for (const auto &[value, operand] : source.tensors)
      inputs.push_back(bind(operand, /*isWritten=*/false));
    for (const Sequential::Operand &operand : source.results)
      results.push_back(bind(operand, /*isWritten=*/true));
    scalars = call.formula(
        llvm::to_vector(llvm::make_second_range(source.scalars)), {});
    for (const Size &extent : source.loopExtents)
      loopExtents.push_back(call.pass(extent));
    describeCode();
    call.launch({.items = 1}, [&](Emitter &e) { emit(e); });
  }

private:
  Memory bind(const Sequential::Operand &operand, bool isWritten) {
    Loops axes;
    for (auto [axis, extent] : llvm::enumerate(operand.extents))
      axes.push_back({extent, static_cast<unsigned>(axis)});
    return {isWritten ? call.output(operand.view, axes)
                      : call.access(operand.view, axes),
            call.extents(axes)};
  }

  void describeCode() {
    DenseMap<Value, unsigned> numbers;
    auto mention = [&](Value value) {
      call.describe(numbers.try_emplace(value, numbers.size()).first->second);
    };
    llvm::for_each(llvm::make_first_range(source.tensors), mention);
    llvm::for_each(llvm::make_first_range(source.scalars), mention);
    source.op->walk<WalkOrder::PreOrder>([&](Operation *op) {
      call.describeOp(op);
      llvm::for_each(op->getOperands(), mention);
      llvm::for_each(op->getResults(), mention);
      for (Region &region : op->getRegions()) {
        call.describe('{');
        if (!region.empty())
          llvm::for_each(region.getArguments(), mention);
      }
      if (isa<linalg::LinalgDialect>(op->getDialect()))
        call.describe(op->getAttrDictionary());
    });
  }

  Val scalar(Emitter &e, Value value) const {
    return {e, values.lookup(value)};
  }

  /// Tensors leave the values that loops and branches carry.
  SmallVector<Value> scalarsAmong(ValueRange range) const {
    SmallVector<Value> mapped;
    for (Value value : range)
      if (!isa<TensorType>(value.getType()))
        mapped.push_back(values.lookup(value));
    return mapped;
  }

  static SmallVector<Type> scalarTypesAmong(TypeRange range) {
    SmallVector<Type> types;
    for (Type type : range)
      if (!isa<TensorType>(type))
        types.push_back(registerType(type));
    return types;
  }

  /// Binds each tensor of `old` to the memory of its `origin`, and the rest to
  /// `scalars`.
  void define(ValueRange old, ValueRange origins, ValueRange scalars) {
    auto next = scalars.begin();
    for (auto [value, origin] : llvm::zip(old, origins)) {
      if (!isa<TensorType>(value.getType()))
        values[value] = *next++;
      else if (const Memory *memory = memories.lookup(origin))
        memories[value] = memory;
    }
  }

  /// Emits a block's ops, and gives what it yields.
  ValueRange emitBlock(Emitter &e, Block &block) {
    for (Operation &op : block.without_terminator())
      emitOp(e, &op);
    return block.getTerminator()->getOperands();
  }

  Pointer element(Emitter &e, Value tensor, ArrayRef<Val> indices) const {
    const Access &access = memories.at(tensor)->access;
    return e[access.address] + e.dot(indices, access.strides);
  }

  Vals scalarsOf(Emitter &e, ValueRange range) const {
    return llvm::map_to_vector<8>(
        range, [&](Value value) { return scalar(e, value); });
  }

  /// Tensors that `op` carries must be defined as its block's arguments
  /// already.
  void emitFor(Emitter &e, scf::ForOp op) {
    SmallVector<Value> bounds =
        scalarsAmong({op.getLowerBound(), op.getUpperBound(), op.getStep()});
    auto loop = scf::ForOp::create(
        e, bounds[0], bounds[1], bounds[2], scalarsAmong(op.getInitArgs()),
        [](OpBuilder &, Location, Value, ValueRange) {});
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(loop.getBody());
    values[op.getInductionVar()] = loop.getInductionVar();
    define(op.getRegionIterArgs(),
           op == source.op ? ValueRange(op.getResults()) : op.getInitArgs(),
           loop.getRegionIterArgs());
    scf::YieldOp::create(e, scalarsAmong(emitBlock(e, *op.getBody())));
    define(op.getResults(), op.getRegionIterArgs(), loop.getResults());
  }

  void emitIf(Emitter &e, scf::IfOp op) {
    auto branch = scf::IfOp::create(
        e, scalarTypesAmong(op.getResultTypes()), values.at(op.getCondition()),
        /*addThenBlock=*/true, op.elseBlock() != nullptr);
    OpBuilder::InsertionGuard guard(e);
    for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions())) {
      if (from.empty())
        continue;
      e.setInsertionPointToEnd(&to.front());
      scf::YieldOp::create(e, scalarsAmong(emitBlock(e, from.front())));
    }
    define(op.getResults(), op.thenYield().getOperands(), branch.getResults());
  }

  void emitWhile(Emitter &e, scf::WhileOp op) {
    auto loop =
        scf::WhileOp::create(e, scalarTypesAmong(op.getResultTypes()),
                             scalarsAmong(op.getInits()), nullptr, nullptr);
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToEnd(loop.getBeforeBody());
    define(op.getBeforeArguments(), op.getInits(), loop.getBeforeArguments());
    SmallVector<Value> passed = scalarsAmong(emitBlock(e, *op.getBeforeBody()));
    scf::ConditionOp::create(e, passed.front(), ArrayRef(passed).drop_front());
    e.setInsertionPointToEnd(loop.getAfterBody());
    define(op.getAfterArguments(), op.getConditionOp().getArgs(),
           loop.getAfterArguments());
    scf::YieldOp::create(e, scalarsAmong(emitBlock(e, *op.getAfterBody())));
    define(op.getResults(), op.getConditionOp().getArgs(), loop.getResults());
  }

  void emitStructured(Emitter &e, linalg::LinalgOp op) {
    if (indices.size() < loopExtents.size())
      return e.loop(e[loopExtents[indices.size()]], [&](Val index) {
        indices.push_back(index);
        emitStructured(e, op);
        indices.pop_back();
      });
    auto place = [&](OpOperand &operand) {
      Vals subscripts;
      for (AffineExpr subscript :
           op.getMatchingIndexingMap(&operand).getResults())
        subscripts.push_back(emitAffine(e, subscript));
      return element(e,
                     op.isDpsInit(&operand) ? op.getTiedOpResult(&operand)
                                            : operand.get(),
                     subscripts);
    };
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
      values[op.getMatchingBlockArgument(operand)] =
          op.isScalar(operand) ? values.lookup(operand->get())
                               : place(*operand).load().get();
    for (auto [init, value] :
         llvm::zip(op.getDpsInitsMutable(), emitBlock(e, *op.getBlock())))
      place(init).store(scalar(e, value));
  }

  Val emitAffine(Emitter &e, AffineExpr expr) const {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return indices[dim.getPosition()];
    if (auto constant = dyn_cast<AffineConstantExpr>(expr))
      return e.integer(constant.getValue());
    auto binary = cast<AffineBinaryOpExpr>(expr);
    Val left = emitAffine(e, binary.getLHS()),
        right = emitAffine(e, binary.getRHS());
    return expr.getKind() == AffineExprKind::Add ? left + right : left * right;
  }

  void emitOp(Emitter &e, Operation *op) {
    auto give = [&](Val result) { values[op->getResult(0)] = result.get(); };
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](scf::ForOp loop) { emitFor(e, loop); })
        .Case([&](scf::IfOp branch) { emitIf(e, branch); })
        .Case([&](scf::WhileOp loop) { emitWhile(e, loop); })
        .Case(
            [&](linalg::LinalgOp structured) { emitStructured(e, structured); })
        .Case([&](linalg::IndexOp index) { give(indices[index.getDim()]); })
        .Case([&](tensor::DimOp dim) {
          give(e[memories.at(dim.getSource())
                     ->extents[*dim.getConstantIndex()]]);
        })
        .Case([&](tensor::ExtractOp extract) {
          give(element(e, extract.getTensor(),
                       scalarsOf(e, extract.getIndices()))
                   .load());
        })
        .Case([&](tensor::InsertOp insert) {
          element(e, insert.getDest(), scalarsOf(e, insert.getIndices()))
              .store(scalar(e, insert.getScalar()));
          define(insert.getResult(), insert.getDest(), {});
        })
        .Default([&](Operation *) {
          give(emitScalarOp(e, op, scalarsOf(e, op->getOperands())));
        });
  }

  void emit(Emitter &e) {
    for (auto [entry, memory] : llvm::zip(source.tensors, inputs))
      memories[entry.first] = &memory;
    for (auto [result, memory] : llvm::zip(source.op->getResults(), results))
      memories[result] = &memory;
    for (auto [value, expr] : source.scalars)
      values[value] = scalars.evaluate(e, expr, {}).get();
    emitOp(e, source.op);
    for (auto [result, memory] : llvm::zip(source.op->getResults(), results))
      if (!isa<TensorType>(result.getType()))
        e[memory.access.address].store(scalar(e, result));
  }

  const Sequential &source;
  Call call;
  std::vector<Memory> inputs, results;
  Formula scalars;
  SmallVector<Param> loopExtents;

  DenseMap<Value, Value> values;
  DenseMap<Value, const Memory *> memories;
  Vals indices;
};

} // namespace

void launchSequential(Unit &unit, const Sequential &sequential) {
  [[maybe_unused]] SequentialKernel kernel(unit, sequential);
}

} // namespace mil::codegen
