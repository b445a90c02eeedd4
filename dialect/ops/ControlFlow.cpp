//===- ControlFlow.cpp - Branches and loops -------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"
#include "dialect/ops/RegionEdges.h"

#define GET_OP_CLASSES
#include "dialect/ops/ControlFlow.cpp.inc"

using namespace mlir;

namespace mil {

/// Checks that values of the types `found` can stand for those of `expected`.
static LogicalResult checkTypes(TypeInference &infer, StringRef what,
                                TypeRange found, TypeRange expected) {
  if (llvm::all_of_zip(found, expected,
                       [](Type a, Type b) { return bool(joinTypes(a, b)); }))
    return success();
  auto list = [](TypeRange types) {
    return fmt::format(
        "({})", fmt::join(llvm::map_to_vector(
                              types, [](Type type) { return spell(type); }),
                          ", "));
  };
  return infer.error("{} {}; expected {}", what, list(found), list(expected));
}

/// The types that the `name` block yields, if it takes `arguments`.
static FailureOr<TypeRange> checkBlock(TypeInference &infer, Region &region,
                                       StringRef name, TypeRange arguments) {
  Block &block = region.front();
  MIL_CHECK(checkTypes(infer, fmt::format("the {} block takes", name),
                       block.getArgumentTypes(), arguments));
  if (block.empty() || !isa<YieldOp>(block.back()))
    return infer.error("the {} block has another ending; expected mil.yield",
                       name);
  return TypeRange(block.back().getOperands());
}

LogicalResult CondOp::inferTypes(TypeInference &infer) {
  FailureOr<TypeRange> first = checkBlock(infer, getThenRegion(), "true", {});
  MIL_CHECK(first);
  FailureOr<TypeRange> second = checkBlock(infer, getElseRegion(), "false", {});
  MIL_CHECK(second);
  MIL_CHECK(checkTypes(infer, "the false block yields", *second, *first));
  for (auto [a, b] : llvm::zip(*first, *second))
    MIL_CHECK(infer.result(joinTypes(a, b)));
  return success();
}

void CondOp::getSuccessorRegions(RegionBranchPoint point,
                                 SmallVectorImpl<RegionSuccessor> &regions) {
  if (point.isParent())
    regions.append({&getThenRegion(), &getElseRegion()});
  else
    regions.push_back(exitTo(*this, getResults()));
}

/// The block that a constant `pred` selects, or null.
static Region *takenBranch(CondOp op, Attribute pred) {
  auto flag = dyn_cast_if_present<DenseIntElementsAttr>(pred);
  if (!flag || flag.size() != 1)
    return nullptr;
  return (*flag.begin()).isZero() ? &op.getElseRegion() : &op.getThenRegion();
}

void CondOp::getEntrySuccessorRegions(
    ArrayRef<Attribute> operands, SmallVectorImpl<RegionSuccessor> &regions) {
  if (Region *taken = takenBranch(*this, operands.front()))
    regions.emplace_back(taken);
  else
    getSuccessorRegions(RegionBranchPoint::parent(), regions);
}

void CondOp::getRegionInvocationBounds(
    ArrayRef<Attribute> operands, SmallVectorImpl<InvocationBounds> &bounds) {
  Region *taken = takenBranch(*this, operands.front());
  for (Region *region : getRegions())
    bounds.emplace_back(region == taken, !taken || region == taken);
}

bool CondOp::areTypesCompatible(Type a, Type b) { return !!joinTypes(a, b); }

LogicalResult WhileLoopOp::inferTypes(TypeInference &infer) {
  TypeRange initial(getLoopVars());
  FailureOr<TypeRange> test =
      checkBlock(infer, getCondRegion(), "condition", initial);
  MIL_CHECK(test);
  FailureOr<TypeRange> next =
      checkBlock(infer, getBodyRegion(), "body", initial);
  MIL_CHECK(next);
  // The test may have any shape of one element.
  auto flag = test->size() == 1 ? dyn_cast<RankedTensorType>(test->front())
                                : RankedTensorType();
  Type boolean = RankedTensorType::get(Extents(flag ? flag.getRank() : 0, 1),
                                       IntegerType::get(getContext(), 1));
  MIL_CHECK(checkTypes(infer, "the condition block yields", *test, boolean));
  for (Region *region : {&getBodyRegion(), &getCondRegion()})
    MIL_CHECK(checkTypes(infer, "the body block yields", *next,
                         region->getArgumentTypes()));
  for (Type type : getBodyRegion().getArgumentTypes())
    MIL_CHECK(infer.result(type));
  return success();
}

// The condition block yields only its test, so the loop variables cannot flow
// through it. They have edges of their own to the body and to the results.
void WhileLoopOp::getSuccessorRegions(
    RegionBranchPoint point, SmallVectorImpl<RegionSuccessor> &regions) {
  if (regionLeftBy(point) == &getCondRegion()) {
    regions.emplace_back(&getBodyRegion());
    regions.push_back(exitTo(*this, getResults().take_front(0)));
    return;
  }
  for (Region *region : getRegions())
    regions.emplace_back(region, region->getArguments());
  regions.push_back(exitTo(*this, getResults()));
}

OperandRange WhileLoopOp::getEntrySuccessorOperands(EdgeTarget) {
  return getLoopVars();
}

bool WhileLoopOp::areTypesCompatible(Type a, Type b) {
  return !!joinTypes(a, b);
}

void registerControlFlowOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/ControlFlow.cpp.inc"
      >(dialect);
}

} // namespace mil
