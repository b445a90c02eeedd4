//===- LoopKernel.cpp - Element-wise ops and reductions -------------------===//
//
// One loop is vectorised, chosen for the fewest gathers. The outer loops, and
// runs of the next, are the items that threads share.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/codegen/kernels/Kernels.h"

using namespace mlir;

namespace mil::codegen {
namespace {

/// Rough cycles to access one vector whose lanes lie `stride` apart.
double accessCycles(const Size &stride, int lanes, bool isStore) {
  if (stride == 0 || stride == 1)
    return 1;
  if (!isStore && stride.isStatic() && stride.getFactor() > 0 &&
      stride.getFactor() <= 4)
    return 2.0 * static_cast<double>(stride.getFactor());
  return lanes * (isStore ? 4 : 2);
}

double computeCycles(const Expr *root) {
  double cycles = 0;
  for (const Expr *node : nodesOf(root))
    if (node->kind == Expr::Apply)
      cycles += isa<math::MathDialect>(node->op->getDialect()) ||
                        isa<arith::DivFOp>(node->op)
                    ? 8
                    : 0.5;
  return cycles;
}

class LoopKernel {
public:
  LoopKernel(Unit &unit, const Nest &nest)
      : nest(nest), target(unit.options.target),
        call(unit, nest.combiner ? "reduce" : "map", /*fixesStrides=*/true) {
    orderLoops();
    chooseVectorLoop();
    chooseItems();
    extents = call.extents(loops);
    destination = call.output(nest.destination, loops);
    formula = call.formula(roots(), loops);
    call.describe(parallelCount, vectorLoop, lanes, isWhole, splitLoop, run);
    if (nest.combiner)
      call.describeOp(nest.combiner);

    Size elements = tripCount(loops), items = 1;
    if (parallelCount)
      items = tripCount(ArrayRef(loops).take_front(splitLoop)) *
              unit.builder.ceilDiv(loops[splitLoop].extent, run);
    auto operations = llvm::count_if(nodesOf(roots()), [](const Expr *node) {
      return node->kind == Expr::Apply;
    });
    constexpr int64_t scale = 64;
    Size cycles = unit.builder.ceilDiv(
        elements * static_cast<int64_t>(scale * cyclesPerElement), scale);
    call.launch({items, cycles, elements * operations, bytesMoved(unit.builder),
                 /*isCopy=*/nest.result->isView()},
                [&](Emitter &e) { emit(e); });
  }

private:
  SmallVector<const Expr *, 3> roots() const {
    return {nest.result, nest.term, nest.initial};
  }

  /// Parallel loops follow the destination, and reduced ones the first input.
  void orderLoops() {
    SmallVector<const Layout *> layouts = layoutsOf(roots());
    SmallVector<unsigned> parallel, reduced;
    for (auto [dim, isReduced] : llvm::enumerate(nest.isReduced))
      (isReduced ? reduced : parallel).push_back(dim);
    sortByStride(parallel, nest.destination.layout);
    if (auto inputs = layoutsOf(nest.term); !inputs.empty())
      sortByStride(reduced, *inputs.front());
    layouts.push_back(&nest.destination.layout);
    loops = mergeLoops(nest.extents, parallel, layouts);
    parallelCount = loops.size();
    llvm::append_range(loops, mergeLoops(nest.extents, reduced, layouts));
  }

  double cyclesToEvaluate(const Expr *root, const Loop &loop) const {
    double cycles = computeCycles(root);
    for (const Expr *node : nodesOf(root)) {
      auto varies = [&](const Layout *layout) {
        return layout->stride(loop.dim) != 0;
      };
      if (node->kind == Expr::Load)
        cycles += accessCycles(llvm::any_of(layoutsOf(node->operands), varies)
                                   ? -1
                                   : node->layout.stride(loop.dim),
                               target.lanes, /*isStore=*/false);
    }
    return cycles;
  }

  double cyclesPerElementAlong(size_t index) const {
    const Loop &loop = loops[index];
    double extent = std::max(1.0, loop.extent.estimate());
    double vectors = std::ceil(extent / target.lanes) / extent;
    double terms = std::max(
        1.0, tripCount(ArrayRef(loops).drop_front(parallelCount)).estimate());
    double term = nest.term ? cyclesToEvaluate(nest.term, loop) * vectors : 0;
    constexpr double foldCycles = 12;
    if (index >= parallelCount)
      return term + (foldCycles + computeCycles(nest.result)) / terms;
    double result = cyclesToEvaluate(nest.result, loop) +
                    accessCycles(nest.destination.layout.stride(loop.dim),
                                 target.lanes, /*isStore=*/true);
    return term + result * vectors / terms;
  }

  void chooseVectorLoop() {
    if (loops.empty())
      return;
    size_t best = 0;
    for (size_t index = 0; index < loops.size(); ++index)
      if (cyclesPerElementAlong(index) <= cyclesPerElementAlong(best))
        best = index;
    cyclesPerElement = cyclesPerElementAlong(best);
    vectorLoop = best < parallelCount ? parallelCount - 1 : loops.size() - 1;
    std::rotate(loops.begin() + best, loops.begin() + best + 1,
                loops.begin() + vectorLoop + 1);

    const Size &extent = loops[vectorLoop].extent;
    lanes = target.lanes;
    if (extent.isStatic())
      lanes = std::min<int>(
          lanes, static_cast<int>(llvm::PowerOf2Ceil(
                     std::clamp<int64_t>(extent.getFactor(), 2, lanes))));
    // Several registers of sums hide the latency of the op that combines them.
    int registers = !nest.term                     ? 1
                    : computeCycles(nest.term) > 4 ? 2
                    : vectorLoop < parallelCount   ? 8
                                                   : 4;
    while (lanes < registers * target.lanes && extent.divideExactly(2 * lanes))
      lanes *= 2;
    isWhole = extent.divideExactly(lanes).has_value();
  }

  void chooseItems() {
    if (parallelCount == 0)
      return;
    // Large enough that finding an item's indices costs nothing.
    constexpr double itemElements = 1024;
    double inner = std::max(
        1.0, tripCount(ArrayRef(loops).drop_front(parallelCount)).estimate());
    for (splitLoop = parallelCount - 1; splitLoop > 0; --splitLoop) {
      double withLoop = inner * loops[splitLoop].extent.estimate();
      if (withLoop > 2 * itemElements)
        break;
      inner = std::max(1.0, withLoop);
    }
    run = static_cast<int64_t>(std::ceil(itemElements / inner));
    if (splitLoop == vectorLoop)
      run = static_cast<int64_t>(llvm::alignTo(run, lanes));
  }

  Size bytesMoved(PlanBuilder &builder) const {
    auto bytesOf = [&](const View &view) {
      Size bytes = storageBytes(view.buffer->storage);
      for (const Loop &loop : loops)
        if (view.layout.stride(loop.dim) != 0)
          bytes = bytes * loop.extent;
      return bytes;
    };
    Size bytes = bytesOf(nest.destination);
    for (const Expr *node : nodesOf(roots()))
      if (node->kind == Expr::Load)
        bytes = builder.add(bytes, bytesOf(node->getView()));
    return bytes;
  }

  using Inner = function_ref<Vals(const Position &, const Vals &carried)>;

  /// Runs `inner` at each point of loop `index`, from `begin` to `end`.
  Vals emitLoop(Emitter &e, size_t index, Val begin, Val end, Position position,
                const Vals &initial, Inner inner) const {
    auto body = [&](Val at, const Vals &carried) {
      position.indices[index] = at;
      return inner(position, carried);
    };
    if (index != vectorLoop)
      return e.loop(begin, end, 1, initial, body);

    return e.vectorLoop(begin, end, lanes, isWhole, initial,
                        [&](Val at, const Lanes &active, const Vals &carried) {
                          position.lanes = active;
                          return body(at, carried);
                        });
  }

  /// Runs `inner` at each point of loops `first` up to `last`.
  Vals emitLoops(Emitter &e, size_t first, size_t last,
                 const Position &position, const Vals &initial,
                 Inner inner) const {
    if (first >= last)
      return inner(position, initial);
    return emitLoop(e, first, e.integer(0), e[extents[first]], position,
                    initial, [&](const Position &inside, const Vals &carried) {
                      return emitLoops(e, first + 1, last, inside, carried,
                                       inner);
                    });
  }

  Val accumulate(Emitter &e, Val sum, const Position &position) const {
    const Expr *term = nest.term;
    if (isa<arith::AddFOp>(nest.combiner) &&
        isa_and_present<arith::MulFOp>(term->op))
      return multiplyAdd(formula.evaluate(e, term->operands[0], position),
                         formula.evaluate(e, term->operands[1], position), sum);
    return emitScalarOp(e, nest.combiner,
                        {sum, formula.evaluate(e, term, position)});
  }

  Val emitReduction(Emitter &e, const Position &position) const {
    Val initial = formula.evaluate(e, nest.initial, position), start = initial;
    bool foldsLanes = lanes && vectorLoop >= parallelCount;
    if (foldsLanes) {
      TypedAttr neutral = *arith::getNeutralElement(nest.combiner);
      start = emitScalarOp(e, arith::ConstantOp::create(e, neutral), {});
    }
    Val sum = emitLoops(
        e, parallelCount, loops.size(), position, {broadcast(start, lanes)},
        [&](const Position &inside, const Vals &carried) {
          Val next = accumulate(e, carried[0], inside);
          return Vals{foldsLanes && inside.lanes.mask
                          ? select(inside.lanes.mask, next, carried[0])
                          : next};
        })[0];
    auto combine = [&](Val left, Val right) {
      return emitScalarOp(e, nest.combiner, {left, right});
    };
    return foldsLanes ? combine(initial, foldLanes(sum, combine)) : sum;
  }

  void emit(Emitter &e) const {
    auto emitElement = [&](const Position &position, const Vals &) {
      Val reduced = nest.combiner ? emitReduction(e, position) : Val();
      store(e, destination, position,
            formula.evaluate(e, nest.result, position, reduced));
      return Vals();
    };
    Position position{Vals(loops.size(), e.integer(0)), vectorLoop};
    if (parallelCount == 0) {
      emitElement(position, {});
      return;
    }
    e.forEachItem([&](Val item) {
      Val extent = e[extents[splitLoop]], runs = (extent + (run - 1)) / run;
      Val begin = e.integer(0), end = extent;
      if (runs.known() != 1) {
        begin = (splitLoop ? item % runs : item) * run;
        end = min(begin + run, extent);
      }
      llvm::copy(
          e.unflatten(item / runs, ArrayRef(extents).take_front(splitLoop)),
          position.indices.begin());
      emitLoop(e, splitLoop, begin, end, position, {},
               [&](const Position &inside, const Vals &) {
                 return emitLoops(e, splitLoop + 1, parallelCount, inside, {},
                                  emitElement);
               });
    });
  }

  const Nest &nest;
  const Target &target;
  Call call;

  /// The parallel loops, then the reduced ones.
  Loops loops;
  size_t parallelCount = 0;
  size_t vectorLoop = 0;
  int lanes = 0;
  /// Whether the vectorised loop needs no masked step.
  bool isWhole = true;
  double cyclesPerElement = 1;
  /// An item is `run` steps of this loop.
  size_t splitLoop = 0;
  int64_t run = 1;

  SmallVector<Param> extents;
  Access destination;
  Formula formula;
};

} // namespace

void launchLoops(Unit &unit, const Nest &nest) {
  for (auto [extent, isReduced] : llvm::zip(nest.extents, nest.isReduced))
    if (extent == 0 && !isReduced)
      return;
  [[maybe_unused]] LoopKernel kernel(unit, nest);
}

} // namespace mil::codegen
