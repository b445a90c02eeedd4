//===- PlanControlFlow.cpp - Branches and loops of the plan ---------------===//

#include "dialect/Names.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/codegen/planner/Forms.h"
#include "passes/codegen/planner/Planner.h"

using namespace mlir;

namespace mil::codegen {

/// Values that pass between blocks. Integers travel in registers, and all else
/// as dense memory with a register for each flexible extent.
class Planner::Carried {
public:
  Carried(Planner &planner, TypeRange types)
      : planner(planner), builder(planner.builder) {
    for (Type type : types) {
      Place &place =
          places.emplace_back(Place{registerType(getElementTypeOrSelf(type))});
      if (type.isIntOrIndex()) {
        place.variable = builder.newVariable();
        continue;
      }
      place.slot = builder.newSlot();
      if (auto tensor = dyn_cast<RankedTensorType>(type))
        for (int64_t extent : tensor.getShape())
          place.extents.emplace_back(extent, ShapedType::isDynamic(extent)
                                                 ? builder.newVariable()
                                                 : -1);
    }
  }

  void send(ValueRange values) {
    if (planner.unit.hasFailed)
      return;
    for (auto [place, value] : llvm::zip(places, values)) {
      if (place.slot < 0) {
        builder.assign(place.variable, planner.sizeOf(value));
        continue;
      }
      Lazy dense = planner.at(value);
      builder.share(place.slot,
                    planner.unit.slotOf(
                        *planner.forceDense(dense, place.storage).buffer));
      for (auto [extent, actual] : llvm::zip(place.extents, dense.extents))
        if (extent.second >= 0)
          builder.assign(extent.second, actual);
    }
  }

  /// Takes the memory out of its slot, so that it can be updated in place.
  void receive(ValueRange values) {
    for (auto [place, value] : llvm::zip(places, values)) {
      if (place.slot < 0) {
        planner.define(value,
                       {.expr = planner.pool.integer(
                            place.storage, {builder.read(place.variable)})});
        continue;
      }
      Sizes extents;
      for (auto [extent, variable] : place.extents)
        extents.push_back(variable < 0 ? Size(extent) : builder.read(variable));
      Buffer *buffer = planner.pool.make(
          Buffer{place.storage, product(extents), builder.newSlot()});
      builder.share(buffer->slot, place.slot);
      builder.release(place.slot);
      planner.define(
          value,
          {extents,
           planner.pool.load(
               {buffer, denseLayout(extents, rowMajor(extents.size()))})});
    }
  }

private:
  struct Place {
    Type storage;
    int32_t variable = -1, slot = -1;
    /// Each declared extent, with its register if it is flexible.
    SmallVector<std::pair<int64_t, int32_t>> extents;
  };

  Planner &planner;
  PlanBuilder &builder;
  SmallVector<Place> places;
};

void Planner::planRegions(Operation *op, function_ref<void()> body) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  SmallVector<std::pair<Lazy *, Lazy>> outside;
  for (Value value : captured) {
    Lazy *lazy = values.lookup(value);
    if (!lazy)
      continue;
    if (!isCheap(*lazy))
      force(*lazy);
    outside.emplace_back(lazy, *lazy);
  }
  waiting.clear();
  body();
  waiting.clear();
  for (auto &[lazy, before] : outside)
    *lazy = before;
}

void Planner::plan(scf::IfOp op) {
  Size condition = sizeOf(op.getCondition());
  Carried results(*this, op.getResultTypes());
  auto planBranch = [&](Region &region) {
    if (!region.empty())
      planRegions(op, [&] {
        planBlock(region.front());
        results.send(region.front().getTerminator()->getOperands());
      });
  };
  // What the branches capture is computed once, before either.
  planRegions(op, [&] {
    builder.when(
        condition, [&] { planBranch(op.getThenRegion()); },
        [&] { planBranch(op.getElseRegion()); });
  });
  results.receive(op.getResults());
}

void Planner::plan(scf::ForOp op) {
  if (isScalarLoop(op))
    return planSequential(op, op.getInitArgs(), {});
  Size end = sizeOf(op.getUpperBound()), step = sizeOf(op.getStep()), index;
  int32_t counter = builder.newVariable();
  builder.assign(counter, sizeOf(op.getLowerBound()));
  Carried carried(*this, op.getResultTypes());
  carried.send(op.getInitArgs());
  auto goesOn = [&] {
    index = builder.read(counter);
    return builder.compute(Opcode::Less, index, end);
  };
  auto body = [&] {
    define(op.getInductionVar(),
           {.expr = pool.integer(op.getInductionVar().getType(), {index})});
    carried.receive(op.getRegionIterArgs());
    planBlock(*op.getBody());
    carried.send(op.getYieldedValues());
    builder.assign(counter, builder.add(index, step));
  };
  planRegions(op, [&] { builder.repeat(goesOn, body, std::nullopt); });
  carried.receive(op.getResults());
}

void Planner::plan(scf::WhileOp op) {
  Carried before(*this, op.getInits().getTypes()),
      after(*this, op.getResultTypes());
  before.send(op.getInits());
  auto goesOn = [&] {
    before.receive(op.getBeforeArguments());
    planBlock(*op.getBeforeBody());
    after.send(op.getConditionOp().getArgs());
    return unit.hasFailed ? Size(0)
                          : sizeOf(op.getConditionOp().getCondition());
  };
  auto body = [&] {
    after.receive(op.getAfterArguments());
    planBlock(*op.getAfterBody());
    before.send(op.getYieldOp().getOperands());
  };
  std::string name = describe(op);
  name.replace(0, kindOf(op).size(), WhileLoopOp::getSchema().name);
  planRegions(op, [&] { builder.repeat(goesOn, body, addMessage(op, name)); });
  after.receive(op.getResults());
}

} // namespace mil::codegen
