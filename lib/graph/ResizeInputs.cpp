//===- ResizeInputs.cpp - Gives a function's inputs other shapes ----------===//

#include "lib/graph/ResizeInputs.h"

#include "dialect/ops/Checks.h"
#include "lib/graph/ShapeRepairs.h"
#include "lib/interchange/Expressible.h"
#include "lib/model/InterfaceEdits.h"
#include "lib/package/Report.h"
#include "mlir/IR/IRMapping.h"

#include <set>

using namespace mlir;

namespace mil::graph {
namespace {

/// One shape for each of some inputs.
using Call = std::map<std::string, Shape>;

Location nowhere(Operation *op) { return UnknownLoc::get(op->getContext()); }

Type withShape(Value input, ArrayRef<int64_t> shape) {
  RankedTensorType tensor = tensorTypeOf(input).clone(shape);
  if (isa<StateType>(input.getType()))
    return StateType::get(input.getContext(), tensor);
  return tensor;
}

/// A copy of the function with the types that it has in one call, or null after
/// reporting the op that would fail.
OwningOpRef<func::FuncOp> rehearse(func::FuncOp function, const Call &call,
                                   IRMapping &copies) {
  OwningOpRef<func::FuncOp> copy = function.clone(copies);
  Journal journal;
  Retyper retyper(*copy, journal);
  for (const auto &[name, shape] : call) {
    Value input = findInput(*copy, name);
    retyper.setType(input, withShape(input, shape));
  }
  if (failed(retyper.run()))
    return nullptr;
  return copy;
}

/// A call with the least or the largest of the listed shapes.
Call extremeCall(const FlexibleShapes &listed, bool isLargest) {
  Call call;
  for (const auto &[name, shapes] : listed) {
    Shape &shape = call[name] = shapes.usual;
    if (!shapes.enumerated.empty())
      shape = isLargest ? shapes.enumerated.back() : shapes.enumerated.front();
    for (auto [extent, range] : llvm::zip(shape, shapes.ranges))
      if (int64_t bound = isLargest ? range.upper : range.lower; bound >= 0)
        extent = bound;
  }
  return call;
}

Call usualCall(const FlexibleShapes &listed) {
  Call call;
  for (const auto &[name, shapes] : listed)
    call[name] = shapes.usual;
  return call;
}

FormerShapes recordShapes(func::FuncOp function) {
  // Reshapes are told apart by numbers, of which large ones coincide least.
  FlexibleShapes listed = getFlexibleShapes(function);
  IRMapping copies;
  OwningOpRef<func::FuncOp> copy;
  ScopedDiagnosticHandler silence(function.getContext(), [](Diagnostic &) {});
  for (const Call &call : {extremeCall(listed, true), usualCall(listed)}) {
    if (copy || call.empty())
      break;
    copies.clear();
    copy = rehearse(function, call, copies);
  }

  FormerShapes former;
  auto record = [&](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      return;
    Extents extents(type.getShape());
    if (copy && rankOf(copies.lookup(value)) == type.getRank())
      for (auto [extent, found] :
           llvm::zip(extents, shapeOf(copies.lookup(value))))
        extent = eitherExtent(extent, found);
    former[value] = {type, extents};
  };
  function.walk([&](Block *block) {
    llvm::for_each(block->getArguments(), record);
    for (Operation &op : *block)
      llvm::for_each(op.getResults(), record);
  });
  return former;
}

/// Checks the shapes, chooses the default, and gives the extents to declare.
FailureOr<Shape> settle(Value input, const Shape &oldUsual, Shapes &shapes) {
  Location loc = UnknownLoc::get(input.getContext());
  Shape declared = shapes.usual, largest = shapes.usual;
  if (!shapes.enumerated.empty())
    declared = largest = shapes.enumerated.front();
  if (!shapes.ranges.empty())
    declared = largest = Shape(shapes.ranges.size());
  auto check = [&](const Shape &shape) -> LogicalResult {
    if (std::ssize(shape) != rankOf(input))
      return failAt(loc, "the shape {} does not fit {}; expected rank {}",
                    spellShape(shape), describe(input), rankOf(input));
    if (llvm::any_of(shape, [](int64_t n) { return n < 1 || n > INT32_MAX; }))
      return failAt(loc,
                    "found the shape {} for {}; expected extents from 1 to {}",
                    spellShape(shape), describe(input), INT32_MAX);
    return reportAt(loc, checkShape(ArrayRef(shape)));
  };
  for (auto [range, least, most] :
       llvm::zip(shapes.ranges, declared, largest)) {
    least = range.lower;
    most = range.upper;
    if (least > most)
      return failAt(
          loc,
          "found the range {} to {} for {}; expected the lower bound first",
          least, most, describe(input));
  }
  MIL_CHECK(check(declared));
  MIL_CHECK(check(largest));
  for (const Shape &shape : shapes.enumerated)
    MIL_CHECK(check(shape));

  Shape least = declared;
  for (const Shape &shape : shapes.enumerated.empty()
                                ? std::vector<Shape>{largest}
                                : shapes.enumerated)
    for (auto [extent, other] : llvm::zip(declared, shape))
      if (extent != other)
        extent = dynamicExtent;
  if (!ShapedType::isDynamicShape(declared)) {
    shapes = {declared};
    return declared;
  }
  if (isa<StateType>(input.getType()))
    return failAt(loc, "{} is a state; expected one fixed shape",
                  describe(input));
  shapes.usual.resize(declared.size());
  for (auto [extent, old] : llvm::zip(shapes.usual, oldUsual))
    if (extent == 0)
      extent = old;
  for (auto [extent, range] : llvm::zip(shapes.usual, shapes.ranges))
    extent = std::clamp(extent, range.lower, range.upper);
  if (shapes.ranges.empty() &&
      !llvm::is_contained(shapes.enumerated, shapes.usual))
    shapes.usual = least;
  return declared;
}

/// Flexible extents fit any other, so only a call shows what still holds the
/// old one. Extents between the bounds need not all work, as in a U-Net.
std::set<Call> callsToTry(const FlexibleShapes &listed, const Call &old) {
  std::set<Call> calls = {extremeCall(listed, false), extremeCall(listed, true),
                          usualCall(listed)};
  Call between = extremeCall(listed, true);
  for (const auto &[name, shapes] : listed) {
    for (size_t index : llvm::seq(shapes.enumerated.size())) {
      Call call = usualCall(listed);
      for (const auto &[other, list] : listed)
        if (!list.enumerated.empty())
          call[other] =
              list.enumerated[std::min(index, list.enumerated.size() - 1)];
      calls.insert(call);
    }
    // 1 broadcasts and the old extent fits, so neither tells anything.
    for (auto [extent, range, was] :
         llvm::zip(between[name], shapes.ranges, old.at(name)))
      if (range.lower == 1 && range.upper == was && was > 2)
        extent = (was + 1) / 2;
  }
  calls.insert(between);
  return calls;
}

std::string spellCall(const Call &call) {
  SmallVector<std::string> parts;
  for (const auto &[name, shape] : call)
    parts.push_back(fmt::format("'{}' as {}", name, spellShape(shape)));
  return fmt::format("{}", fmt::join(parts, " and "));
}

/// Whether the new shapes leave the extents that a flexible input was listed
/// with, on which its converter or an optimization may have relied.
bool goesBeyond(const Shapes &old, const Shapes &now) {
  FlexibleShapes both = {{"old", old}, {"now", now}};
  Call least = extremeCall(both, false), most = extremeCall(both, true);
  for (auto [range, low, high] :
       llvm::zip(old.ranges, least["now"], most["now"]))
    if (range.lower != range.upper &&
        (low < range.lower || (range.upper >= 0 && high > range.upper)))
      return true;
  return false;
}

} // namespace

LogicalResult resizeInputs(func::FuncOp function, FlexibleShapes wanted,
                           Journal &journal) {
  FlexibleShapes listed = getFlexibleShapes(function), flexible;
  Call old, declared;
  for (auto &[name, shapes] : wanted) {
    Value input = findInput(function, name);
    if (!input || !toDType(input.getType()))
      return failAt(nowhere(function), "function '{}' has no tensor input '{}'",
                    function.getName(), name);
    old[name] =
        listed.contains(name) ? listed[name].usual : shapeOf(input).vec();
    FailureOr<Shape> shape = settle(input, old[name], shapes);
    MIL_CHECK(shape);
    declared[name] = *shape;
    if (listed.contains(name) && goesBeyond(listed[name], shapes))
      emitWarning(nowhere(function),
                  fmt::format("'{}' now goes beyond the range that the model "
                              "listed for it, and may have relied on",
                              name));
    if (shapes.isFlexible())
      flexible[name] = shapes;
  }

  FormerShapes former = recordShapes(function);
  SmallVector<std::pair<Value, Type>> retyped;
  for (const auto &[name, shape] : declared) {
    listed.erase(name);
    Value input = findInput(function, name);
    retyped.emplace_back(input, input.getType());
    journal.setType(input, withShape(input, shape));
  }
  updateFunctionType(function, journal);
  listed.insert(flexible.begin(), flexible.end());
  journal.saveAttributes(function);
  setFlexibleShapes(function, listed);

  ShapeRepairs repairs(function, std::move(former), journal);
  Retyper retyper(function, journal, &repairs);
  for (auto [input, type] : retyped)
    if (input.getType() != type)
      retyper.noteRetyped(input, type);
  if (failed(retyper.run()))
    return failAt(nowhere(function), "so the function cannot take {}",
                  spellCall(declared));
  if (flexible.empty())
    return success();
  for (const Call &call : callsToTry(flexible, old))
    if (IRMapping copies; !rehearse(function, call, copies))
      return failAt(nowhere(function), "so the function cannot take {}",
                    spellCall(call));
  return success();
}

} // namespace mil::graph
