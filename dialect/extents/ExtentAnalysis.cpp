//===- ExtentAnalysis.cpp - Extents as expressions of the inputs' ---------===//

#include "dialect/extents/ExtentAnalysis.h"

#include "dialect/FlexibleShapes.h"
#include "dialect/FlexibleTypes.h"
#include "dialect/extents/Rules.h"
#include "dialect/extents/ShortTensors.h"
#include "dialect/ops/Checks.h"

using namespace mlir;

namespace mil {

static constexpr Interval anyExtent{0, Interval::infinity};

//===----------------------------------------------------------------------===//
// Reading the program
//===----------------------------------------------------------------------===//

ExtentAnalysis::ExtentAnalysis(MLIRContext *context)
    : ExtentAlgebra(context), readsLeft(64) {}

ExtentAnalysis::ExtentAnalysis(func::FuncOp function, ExtentOptions options)
    : ExtentAlgebra(function.getContext()) {
  if (function.isExternal())
    return;
  if (llvm::any_of(function.front().getArgumentTypes(), isFlexible))
    readInputs(function, options.ignoresEmptyInputs);
  if (!options.learnsFromChecks)
    return;
  // An op in a branch or a loop may never run, so its demands prove nothing.
  teacher = &function.front();
  for (Operation &op : function.front())
    if (llvm::any_of(op.getOperandTypes(), isFlexible) ||
        llvm::any_of(op.getResultTypes(), isFlexible))
      read(&op);
  teacher = nullptr;
}

void ExtentAnalysis::readInputs(func::FuncOp function, int64_t leastExtent) {
  FlexibleShapes listed = getFlexibleShapes(function);
  // Enumerated shapes go together, so axes with the same list are equal.
  std::map<Extents, AffineExpr> byList;
  for (BlockArgument input : function.getArguments()) {
    if (!isFlexible(input.getType()))
      continue;
    std::string name = inputName(function, input.getArgNumber());
    const Shapes &shapes = listed[name];
    Facts facts;
    for (int64_t axis : llvm::seq(rankOf(input))) {
      Interval range{leastExtent, Interval::infinity};
      Extents list;
      for (const Shape &shape : shapes.enumerated)
        list.push_back(shape[axis]);
      if (!list.empty()) {
        range = {*llvm::min_element(list), *llvm::max_element(list)};
      } else if (!shapes.ranges.empty()) {
        auto [lower, upper] = shapes.ranges[axis];
        range = {lower, upper < 0 ? Interval::infinity : upper};
      }
      range = range.intersect(anyExtent);
      AffineExpr &extent = facts.extents.emplace_back(byList[list]);
      if (!extent && !isKnown(shapeOf(input)[axis]))
        extent = unknown(range.isEmpty() ? anyExtent : range,
                         fmt::format("{}[{}]", name, axis));
      if (!list.empty())
        byList[list] = extent;
    }
    define(input, std::move(facts));
  }
}

bool ExtentAnalysis::followsExtents(Operation *op) const {
  return readsLeft ? isa<TransposeOp>(op) : isa<MILOp>(op);
}

bool ExtentAnalysis::isPending(Value value) const {
  Operation *op = value.getDefiningOp();
  return op && !isa<ConstOp>(op) && !known.contains(value) &&
         (isShort(value.getType()) ||
          (followsExtents(op) && isFlexible(value.getType())));
}

void ExtentAnalysis::read(Operation *root) {
  // Chains are as long as the model, so this keeps its own stack.
  SmallVector<std::pair<Operation *, unsigned>> stack{{root, 0}};
  while (!stack.empty()) {
    auto &[op, next] = stack.back();
    if (next == op->getNumOperands() || (readsLeft && isa<ShapeOp>(op))) {
      readOne(stack.pop_back_val().first);
      continue;
    }
    Value operand = op->getOperand(next++);
    if (!isPending(operand))
      continue;
    if (readsLeft && --*readsLeft < 0)
      define(operand, {});
    else
      stack.emplace_back(operand.getDefiningOp(), 0);
  }
}

void ExtentAnalysis::readOne(Operation *op) {
  // An engine may leave out an op that nothing uses.
  bool learns = teacher && op->getBlock() == teacher && !op->use_empty();
  SmallVector<Exprs, 1> shapes;
  if (followsExtents(op))
    shapes = inferExtents(*this, op, learns);
  shapes.resize(op->getNumResults());
  for (auto [result, extents] : llvm::zip(op->getResults(), shapes)) {
    if (!isa<RankedTensorType>(result.getType()))
      continue;
    if (std::ssize(extents) != rankOf(result))
      extents.clear();
    for (auto [extent, declared] : llvm::zip(extents, shapeOf(result))) {
      if (learns && extent && isKnown(declared))
        assumeEqual(extent, constant(declared));
      else if (learns && extent)
        assumeWithin(extent, anyExtent);
    }
    Facts facts{extents};
    if (isShort(result.getType()))
      facts.elements = inferElements(*this, result);
    define(result, std::move(facts));
  }
}

void ExtentAnalysis::define(Value value, Facts facts) {
  facts.extents.resize(rankOf(value));
  for (auto [extent, declared] : llvm::zip(facts.extents, shapeOf(value)))
    if (!extent && !isKnown(declared))
      extent = unknown(anyExtent);
  if (isShort(value.getType())) {
    DType type = *toDType(value.getType());
    size_t count = productOf(shapeOf(value));
    if (!facts.elements || facts.elements->size() != count)
      facts.elements = Exprs(count);
    if (isFloat(type) || bitWidth(type) > 32) {
      if (llvm::is_contained(*facts.elements, AffineExpr()))
        facts.elements.reset();
    } else {
      for (AffineExpr &element : *facts.elements)
        if (!element)
          element = unknown(exactRange(type));
    }
  }
  known[value] = std::move(facts);
}

const ExtentAnalysis::Facts &ExtentAnalysis::factsOf(Value value) {
  if (isPending(value))
    read(value.getDefiningOp());
  else if (!known.contains(value))
    define(value, {});
  return known.find(value)->second;
}

void ExtentAnalysis::forget(Operation *op) {
  for (Value result : op->getResults())
    known.erase(result);
  if (isa<func::FuncOp>(op))
    return;
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Value argument : block.getArguments())
        known.erase(argument);
}

//===----------------------------------------------------------------------===//
// Questions
//===----------------------------------------------------------------------===//

AffineExpr ExtentAnalysis::extentOf(Value value, int64_t axis) {
  int64_t declared = shapeOf(value)[axis];
  return isKnown(declared) ? constant(declared)
                           : simplify(factsOf(value).extents[axis]);
}

Exprs ExtentAnalysis::extentsOf(Value value) {
  Exprs extents;
  for (int64_t axis : llvm::seq(rankOf(value)))
    extents.push_back(extentOf(value, axis));
  return extents;
}

/// The elements of a constant, if all are integers that its type holds exactly.
static std::optional<Extents> matchIntegers(ConstOp op) {
  DType type = *toDType(op.getType());
  if (!isFloat(type))
    return bitWidth(type) <= 32 ? matchInts(op) : std::nullopt;
  auto dense = dyn_cast<DenseFPElementsAttr>(op.getVal());
  if (!dense)
    return std::nullopt;
  Extents values;
  for (const APFloat &element : dense) {
    double value = element.convertToDouble();
    if (!element.isInteger() || element.isNegZero() ||
        std::abs(value) > static_cast<double>(exactRange(type).upper))
      return std::nullopt;
    values.push_back(static_cast<int64_t>(value));
  }
  return values;
}

std::optional<Exprs> ExtentAnalysis::elementsOf(Value value) {
  if (!value || !isShort(value.getType()))
    return std::nullopt;
  if (auto op = value.getDefiningOp<ConstOp>()) {
    std::optional<Extents> values = matchIntegers(op);
    if (!values)
      return std::nullopt;
    return llvm::map_to_vector<5>(*values,
                                  [&](int64_t v) { return constant(v); });
  }
  std::optional<Exprs> elements = factsOf(value).elements;
  if (elements)
    for (AffineExpr &element : *elements)
      element = simplify(element);
  return elements;
}

/// Where a bound lies in an axis, if a negative one counts from its end.
static AffineExpr wrapBound(ExtentAlgebra &algebra, AffineExpr bound,
                            AffineExpr extent) {
  Interval range = algebra.rangeOf(bound);
  if (range.lower >= 0)
    return bound;
  if (range.upper < 0)
    return algebra.sum({bound, extent});
  return algebra.apply("wrap", {bound, extent},
                       range.hull(range + algebra.rangeOf(extent)));
}

/// Python's `begin:end:stride`, where a bound may be null.
static SymbolicSliceAxis pythonSlice(ExtentAlgebra &algebra, AffineExpr extent,
                                     AffineExpr begin, AffineExpr end,
                                     int64_t stride) {
  bool forward = stride > 0;
  AffineExpr lowest = algebra.constant(forward ? 0 : -1);
  AffineExpr highest = algebra.sum({extent, lowest});
  auto place = [&](AffineExpr bound, AffineExpr omitted) {
    if (!bound)
      return omitted;
    AffineExpr position =
        algebra.maximum(wrapBound(algebra, bound, extent), lowest);
    return algebra.rangeOf(bound).upper < 0
               ? position
               : algebra.minimum(position, highest);
  };
  AffineExpr first = place(begin, forward ? lowest : highest);
  AffineExpr stop = place(end, forward ? highest : lowest);
  AffineExpr distance = forward ? algebra.difference(stop, first)
                                : algebra.difference(first, stop);
  if (forward ? first != 0 && stop != highest
              : first != highest && stop != lowest)
    distance = algebra.maximum(distance, algebra.constant(0));
  int64_t step = std::abs(stride);
  return {first,
          algebra.quotient(algebra.sum({distance, algebra.constant(step - 1)}),
                           algebra.constant(step)),
          stride};
}

std::optional<SymbolicSlice> ExtentAnalysis::sliceOf(Operation *op) {
  bool bySize = isa<SliceBySizeOp>(op);
  Exprs extents = extentsOf(argumentOf(op, "x"));
  std::optional<Exprs> begins = elementsOf(argumentOf(op, "begin"));
  std::optional<Exprs> ends =
      elementsOf(argumentOf(op, bySize ? "size" : "end"));
  // The strides and the squeezed axes do not depend on the bounds.
  Extents anywhere(extents.size(), dynamicExtent);
  absl::StatusOr<Slice> steps = resolveSlice(op, anywhere, anywhere, anywhere);
  if (!steps.ok() || !begins || !ends || begins->size() != extents.size() ||
      ends->size() != extents.size())
    return std::nullopt;
  for (auto [param, bounds] :
       {std::pair("begin_mask", &*begins), std::pair("end_mask", &*ends)})
    if (auto mask = matchBools(argumentOf(op, param)))
      for (auto [bound, isMasked] : llvm::zip(*bounds, *mask))
        if (isMasked)
          bound = nullptr;

  SymbolicSlice slice;
  for (auto [extent, begin, end, step] :
       llvm::zip(extents, *begins, *ends, *steps)) {
    if (!isKnown(step.stride))
      return std::nullopt;
    if (!bySize && !step.squeezed) {
      slice.push_back(pythonSlice(*this, extent, begin, end, step.stride));
      continue;
    }
    AffineExpr first = begin ? wrapBound(*this, begin, extent) : constant(0);
    AffineExpr size = bySize ? end : constant(1);
    if (size == -1)
      size = difference(extent, first);
    else if (rangeOf(size).contains(-1))
      size = apply("size", {size, first, extent}, {0, rangeOf(extent).upper});
    slice.push_back({first, size, 1, step.squeezed});
  }
  return slice;
}

std::optional<Extents> matchPartialInts(Value value) {
  if (!value)
    return std::nullopt;
  if (std::optional<Extents> constant = matchInts(value))
    return constant;
  if (!isShort(value.getType()) || !isInteger(*toDType(value.getType())))
    return std::nullopt;
  Extents values(productOf(shapeOf(value)), dynamicExtent);
  if (auto elements = ExtentAnalysis(value.getContext()).elementsOf(value))
    for (auto [number, element] : llvm::zip(values, *elements))
      number = constantOf(element).value_or(dynamicExtent);
  return values;
}

} // namespace mil
