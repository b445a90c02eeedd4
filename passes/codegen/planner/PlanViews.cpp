//===- PlanViews.cpp - Ops that only move elements ------------------------===//
//
// Reading is a change of layouts. Writing puts each piece straight in its
// place.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/planner/Planner.h"

using namespace mlir;

namespace mil::codegen {

/// An innermost axis that is shorter would be written a few lanes at a time.
constexpr double shortestRun = 8;

void addTerms(AffineExpr expr, int64_t factor, int64_t &constant,
              MutableArrayRef<int64_t> coefficients) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    coefficients[dim.getPosition()] += factor;
  } else if (auto number = dyn_cast<AffineConstantExpr>(expr)) {
    constant += factor * number.getValue();
  } else if (auto binary = cast<AffineBinaryOpExpr>(expr);
             expr.getKind() == AffineExprKind::Mul) {
    addTerms(binary.getLHS(),
             factor * cast<AffineConstantExpr>(binary.getRHS()).getValue(),
             constant, coefficients);
  } else {
    addTerms(binary.getLHS(), factor, constant, coefficients);
    addTerms(binary.getRHS(), factor, constant, coefficients);
  }
}

/// The axis that each loop walks, or -1, if `map` visits each element exactly
/// once.
static std::optional<SmallVector<int, 5>>
matchBijection(AffineMap map, ArrayRef<Size> axes, ArrayRef<Size> loops) {
  SmallVector<int, 5> axisOfLoop(loops.size(), -1);
  for (auto [axis, subscript] : llvm::enumerate(map.getResults())) {
    if (axes[axis] == 1)
      continue;
    auto dim = dyn_cast<AffineDimExpr>(subscript);
    if (!dim || axisOfLoop[dim.getPosition()] >= 0 ||
        loops[dim.getPosition()] == 1)
      return std::nullopt;
    axisOfLoop[dim.getPosition()] = static_cast<int>(axis);
  }
  for (auto [extent, axis] : llvm::zip(loops, axisOfLoop))
    if (axis < 0 && extent != 1)
      return std::nullopt;
  return axisOfLoop;
}

Lazy Planner::indexBy(Lazy &value, AffineMap map, ArrayRef<Size> extents) {
  auto axisOfLoop = matchBijection(map, value.extents, extents);
  if (!axisOfLoop && !isCheap(value))
    force(value);
  Lazy result{Sizes(extents), nullptr, value.pending};
  if (value.pending)
    for (int axis : *axisOfLoop)
      result.loops.push_back(axis < 0 ? -1 : value.loops[axis]);
  if (!value.expr)
    return result;
  result.expr = pool.remap(value.expr, [&](const Layout &old) {
    Layout layout{old.offset, Sizes(extents.size())};
    for (auto [axis, subscript] : llvm::enumerate(map.getResults())) {
      Size stride = old.stride(axis);
      if (stride == 0)
        continue;
      int64_t constant = 0;
      SmallVector<int64_t, 8> coefficients(extents.size());
      addTerms(subscript, 1, constant, coefficients);
      layout.offset = builder.add(layout.offset, stride * constant);
      for (auto [sum, coefficient, extent] :
           llvm::zip(layout.strides, coefficients, extents))
        if (coefficient != 0 && extent != 1)
          sum = builder.add(sum, stride * coefficient);
    }
    return layout;
  });
  return result;
}

namespace {
/// Runs of old and of new axes that hold the same elements. None has extent 1.
struct Group {
  SmallVector<unsigned, 2> from, to;
};
} // namespace

/// Cuts as often as the extents prove right. The last group takes what is left.
static SmallVector<Group> groupAxes(ArrayRef<Size> from, ArrayRef<Size> to) {
  auto nonUnit = [](ArrayRef<Size> extents) {
    return llvm::to_vector(llvm::make_filter_range(
        llvm::seq<unsigned>(extents.size()),
        [&](unsigned axis) { return extents[axis] != 1; }));
  };
  SmallVector<unsigned> oldAxes = nonUnit(from), newAxes = nonUnit(to);
  SmallVector<Group> groups;
  Group group;
  auto count = [](ArrayRef<unsigned> axes, ArrayRef<Size> extents) {
    return product(llvm::map_to_vector(
        axes, [&](unsigned axis) { return extents[axis]; }));
  };
  ArrayRef<unsigned> oldRest = oldAxes, newRest = newAxes;
  while (!oldRest.empty()) {
    group.from.push_back(oldRest.consume_front());
    for (size_t taken = 1; taken < newRest.size() && !oldRest.empty(); ++taken)
      if (count(group.from, from) == count(newRest.take_front(taken), to) ||
          count(oldRest, from) == count(newRest.drop_front(taken), to)) {
        group.to.assign(newRest.begin(), newRest.begin() + taken);
        newRest = newRest.drop_front(taken);
        groups.push_back(std::exchange(group, {}));
        break;
      }
  }
  group.to.assign(newRest.begin(), newRest.end());
  if (!group.from.empty())
    groups.push_back(group);
  return groups;
}

Lazy Planner::reshape(Lazy &value, ArrayRef<Size> extents) {
  Lazy result{Sizes(extents)};
  if (!value.expr || product(extents) == 0)
    return result;
  SmallVector<Group> groups = groupAxes(value.extents, extents);
  bool keepsAxes = llvm::all_of(groups, [](const Group &group) {
    return group.from.size() == 1 && group.to.size() == 1;
  });
  if (value.pending && !keepsAxes)
    force(value);
  auto isViewable = [&](const Layout *layout) {
    return llvm::all_of(groups, [&](const Group &group) {
      return mergeLoops(value.extents, group.from, layout).size() == 1;
    });
  };
  if (!llvm::all_of(layoutsOf(value.expr), isViewable))
    moveTo(value, allocate(value.expr->type, value.extents,
                           rowMajor(value.extents.size())));

  if ((result.pending = value.pending)) {
    result.loops.assign(extents.size(), -1);
    for (const Group &group : groups)
      result.loops[group.to[0]] = value.loops[group.from[0]];
  }
  result.expr = pool.remap(value.expr, [&](const Layout &old) {
    Layout layout{old.offset, Sizes(extents.size())};
    for (const Group &group : groups) {
      Size stride = old.stride(group.from.back());
      for (unsigned axis : llvm::reverse(group.to)) {
        layout.strides[axis] = stride;
        stride = stride * extents[axis];
      }
    }
    return layout;
  });
  return result;
}

void Planner::plan(tensor::CollapseShapeOp op) {
  Lazy &source = at(op.getSrc());
  // Half of a reshape might need a copy where the whole does not.
  if (op->hasOneUse() && isa<tensor::ExpandShapeOp>(*op->user_begin())) {
    values[op] = &source;
    return;
  }
  Sizes extents;
  for (const ReassociationIndices &axes : op.getReassociationIndices())
    extents.push_back(builder.shorten(
        product(ArrayRef(source.extents).slice(axes.front(), axes.size()))));
  define(op, reshape(source, extents));
}

Layout Planner::sliceLayout(const Layout &whole,
                            OffsetSizeAndStrideOpInterface op,
                            const llvm::SmallBitVector &dropped) {
  Sizes offsets = sizesOf(op.getMixedOffsets()),
        extents = sizesOf(op.getMixedSizes()),
        steps = sizesOf(op.getMixedStrides());
  Lazy &tensor = at(isa<tensor::InsertSliceOp>(op) ? op->getOperand(1)
                                                   : op->getOperand(0));
  Layout layout{whole.offset};
  for (size_t axis = 0; axis < offsets.size(); ++axis) {
    layout.offset =
        builder.add(layout.offset, offsets[axis] * whole.stride(axis));
    // A step that the plan computes for a broadcast is 1 if it takes the whole
    // axis.
    bool isWhole = offsets[axis] == 0 && extents[axis] == tensor.extents[axis];
    if (!dropped[axis])
      layout.strides.push_back(extents[axis] == 1 ? 0
                               : isWhole ? whole.stride(axis)
                                         : steps[axis] * whole.stride(axis));
  }
  return layout;
}

void Planner::plan(tensor::ExtractSliceOp op) {
  Lazy &source = at(op.getSource());
  llvm::SmallBitVector dropped = op.getDroppedDims();
  Sizes extents;
  for (auto [axis, extent] : llvm::enumerate(sizesOf(op.getMixedSizes())))
    if (!dropped[axis])
      extents.push_back(extent);
  if (!source.expr)
    return define(op, {extents});
  if (extents == source.extents &&
      llvm::all_of(sizesOf(op.getMixedOffsets()),
                   [](const Size &offset) { return offset == 0; }))
    return define(op, source);
  if (source.pending)
    force(source);
  define(op, {extents, pool.remap(source.expr, [&](const Layout &whole) {
                return sliceLayout(whole, op, dropped);
              })});
}

void Planner::plan(tensor::InsertSliceOp op) {
  Lazy &piece = at(op.getSource());
  // A piece that reads what it replaces would force a copy of the whole.
  Lazy &whole = at(op.getDest());
  auto readsWhole = [&](const Expr *node) {
    return node->buffer == whole.expr->buffer;
  };
  if (whole.isView() && piece.expr &&
      (piece.pending || llvm::any_of(nodesOf(piece.expr), readsWhole)))
    moveTo(piece,
           allocate(piece.expr->type, piece.extents, naturalOrder(piece)));
  View view =
      writable(op.getDest(), piece.extents.size() == whole.extents.size()
                                 ? naturalOrder(piece)
                                 : rowMajor(whole.extents.size()));
  write(piece,
        {view.buffer, sliceLayout(view.layout, op, op.getDroppedDims())});
  define(op, {whole.extents, pool.load(view)});
}

void Planner::plan(tensor::ConcatOp op) {
  uint64_t axis = op.getDim();
  Lazy *largest = &at(op.getInputs().front());
  Sizes extents = largest->extents;
  extents[axis] = 0;
  for (Value input : op.getInputs()) {
    Lazy &piece = at(input);
    extents[axis] = builder.add(extents[axis], piece.extents[axis]);
    if (piece.extents[axis].estimate() > largest->extents[axis].estimate())
      largest = &piece;
  }
  Order order = naturalOrder(*largest);
  auto *innermost = &*llvm::find_if(llvm::reverse(order), [&](unsigned other) {
    return other == order.front() || extents[other] != 1;
  });

  if (*innermost == axis && largest->extents[axis].estimate() < shortestRun)
    std::rotate(order.begin(), innermost, innermost + 1);

  View whole = allocate(registerType(op.getType().getElementType()), extents,
                        order),
       place = whole;
  for (Value input : op.getInputs()) {
    write(at(input), place);
    place.layout.offset =
        builder.add(place.layout.offset,
                    at(input).extents[axis] * whole.layout.stride(axis));
  }
  define(op, {extents, pool.load(whole)});
}

/// The axis of `padded` that a product sums over, if it is long enough to be
/// innermost.
static std::optional<unsigned> channelAxis(Value padded,
                                           ArrayRef<Size> extents) {
  auto user = padded.hasOneUse()
                  ? dyn_cast<linalg::LinalgOp>(*padded.user_begin())
                  : linalg::LinalgOp();
  if (!user || user.getNumDpsInputs() != 2 ||
      !user.isDpsInput(&*padded.use_begin()))
    return std::nullopt;
  SmallVector<utils::IteratorType> iterators = user.getIteratorTypesArray();
  for (auto [axis, subscript] : llvm::enumerate(
           user.getMatchingIndexingMap(&*padded.use_begin()).getResults()))
    if (auto dim = dyn_cast<AffineDimExpr>(subscript);
        dim && iterators[dim.getPosition()] == utils::IteratorType::reduction &&
        extents[axis].estimate() >= shortestRun)
      return axis;
  return std::nullopt;
}

Sizes Planner::paddedExtents(tensor::PadOp op) {
  Sizes extents = at(op.getSource()).extents;
  for (auto [extent, before, after] :
       llvm::zip(extents, op.getMixedLowPad(), op.getMixedHighPad()))
    extent = builder.add(extent, builder.add(sizeOf(before), sizeOf(after)));
  return extents;
}

void Planner::plan(tensor::PadOp op) {
  if (!op.getConstantPaddingValue())
    return refuse(op, "its padding is not constant");
  if (waitsForReader(op))
    return define(op, {paddedExtents(op)});
  writePadded(op);
}

void Planner::writePadded(tensor::PadOp op) {
  Scalars known;
  const Expr *padding =
      translate(op.getConstantPaddingValue(), *op.getBody(), known);
  Lazy &source = at(op.getSource());
  Sizes low = sizesOf(op.getMixedLowPad()),
        high = sizesOf(op.getMixedHighPad()), extents = paddedExtents(op);
  Order order = naturalOrder(source);
  if (std::optional<unsigned> channels = channelAxis(op, extents)) {
    llvm::erase(order, *channels);
    order.push_back(*channels);
  }

  // The borders of each axis are filled in turn, inside those filled before.
  View whole = allocate(padding->type, extents, order), inside = whole;
  Lazy border{extents, padding};
  for (unsigned axis : order) {
    Size stride = whole.layout.stride(axis);
    border.extents[axis] = low[axis];
    write(border, inside);
    inside.layout.offset =
        builder.add(inside.layout.offset, low[axis] * stride);
    border.extents[axis] = high[axis];
    if (high[axis] != 0)
      write(border,
            {whole.buffer,
             {builder.add(inside.layout.offset, source.extents[axis] * stride),
              whole.layout.strides}});
    border.extents[axis] = source.extents[axis];
  }
  bool isStored = source.isView();
  write(source, inside);
  // Later users read the inside of the padding, which saves a second copy.
  if (!isStored && source.expr)
    source = {source.extents, pool.load(inside)};
  define(op, {extents, pool.load(whole)});
}

} // namespace mil::codegen
