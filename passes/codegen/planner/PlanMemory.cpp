//===- PlanMemory.cpp - When and how values reach memory ------------------===//
//
// A value is stored in whichever order its inputs have, so a convolution's
// channels-last result stays so through the ops after it, and a transpose moves
// nothing unless a reshape or an output needs it to.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/codegen/planner/Planner.h"

using namespace mlir;

namespace mil::codegen {

Order rowMajor(size_t rank) {
  return llvm::to_vector<5>(llvm::seq<unsigned>(rank));
}

Layout denseLayout(ArrayRef<Size> extents, ArrayRef<unsigned> order) {
  Layout layout{0, Sizes(extents.size())};
  Size stride = 1;
  for (unsigned axis : llvm::reverse(order)) {
    layout.strides[axis] = extents[axis] == 1 ? 0 : stride;
    stride = stride * extents[axis];
  }
  return layout;
}

/// How many distinct elements a leaf covers.
static double footprint(const Layout &layout, ArrayRef<Size> extents) {
  double count = 1;
  for (auto [axis, extent] : llvm::enumerate(extents))
    if (layout.stride(axis) != 0)
      count *= extent.estimate();
  return count;
}

static bool isShared(Value value) {
  Operation *first = nullptr;
  for (Operation *user : value.getUsers()) {
    if (isa<tensor::DimOp>(user))
      continue;
    if (first && (user != first || !isa<linalg::LinalgOp>(user)))
      return true;
    first = user;
  }
  return false;
}

/// Whether `value` is padded before anything else uses it, and so stored there.
static bool isPaddedFirst(Value value) {
  Operation *next =
      value.getDefiningOp() ? value.getDefiningOp()->getNextNode() : nullptr;
  while (next && isa<arith::ConstantOp>(next))
    next = next->getNextNode();
  auto pad = dyn_cast_if_present<tensor::PadOp>(next);
  return pad && pad.getSource() == value && !pad->use_empty();
}

bool Planner::usesRejoin(Value value) const {
  constexpr size_t mostOps = 12;
  SmallVector<Value> derived = {value};
  SmallVector<Operation *> users;
  auto addUsers = [&](Value used) {
    for (Operation *user : used.getUsers()) {
      if (user->getBlock() != value.getParentBlock() || users.size() > mostOps)
        return false;
      if (!isa<tensor::DimOp>(user) && !llvm::is_contained(users, user))
        users.push_back(user);
    }
    return true;
  };
  // Another reduction would not fit in the same kernel.
  auto mayBeReduction = [&](Value other) {
    const Lazy *lazy = values.lookup(other);
    return lazy ? lazy->pending != nullptr
                : !isa_and_present<ConstOp, arith::ConstantOp>(
                      other.getDefiningOp());
  };
  while (derived.size() <= mostOps && addUsers(derived.back()) &&
         !users.empty()) {
    auto *next = llvm::min_element(users, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
    auto op = dyn_cast<linalg::LinalgOp>(*next);
    users.erase(next);
    if (!op || op->getNumResults() != 1 || op.getNumReductionLoops() > 0 ||
        op->getResult(0).use_empty())
      return false;
    for (OpOperand &operand : op->getOpOperands()) {
      bool follows =
          op.isDpsInit(&operand) || llvm::is_contained(derived, operand.get());
      if (follows ? !op.getMatchingIndexingMap(&operand).isIdentity()
                  : mayBeReduction(operand.get()))
        return false;
    }
    if (users.empty())
      return true;
    derived.push_back(op->getResult(0));
  }
  return false;
}

bool Planner::isCheap(const Lazy &value) const {
  if (value.pending)
    return false;
  int operations = 0, streams = 0;
  double elements = product(value.extents).estimate();
  for (const Expr *node : nodesOf(value.expr)) {
    if (node->kind == Expr::Apply)
      operations += isa<math::MathDialect>(node->op->getDialect()) ||
                            isa<arith::DivFOp>(node->op)
                        ? 3
                        : 1;
    else if (node->kind == Expr::Load)
      streams += !node->isView()
                     ? 2
                     : 2 * footprint(node->layout, value.extents) > elements;
  }
  return operations <= 1 && streams <= 1;
}

Lazy &Planner::readable(Value value) {
  Lazy &lazy = at(value);
  if (!lazy.expr)
    lazy.expr = constantScalar(
        mlir::Builder(unit.context).getZeroAttr(getElementTypeOrSelf(value)));
  return lazy;
}

void Planner::define(Value result, Lazy value) {
  // Bounds the size of one kernel, and the work of remapping an expression.
  constexpr size_t maxNodes = 96;
  Lazy &lazy = lazies.emplace_back(std::move(value));
  values[result] = &lazy;
  if (lazy.pending)
    waiting[lazy.pending] = &lazy;
  // Each update searches these. To forget one costs at most a copy.
  constexpr size_t maxWaiting = 64;
  if (waiting.size() > maxWaiting)
    waiting.erase(waiting.begin());
  if (!lazy.expr || lazy.isView() || lazy.expr->kind == Expr::Index)
    return;
  if ((isShared(result) && !isCheap(lazy) && !isPaddedFirst(result) &&
       !usesRejoin(result)) ||
      nodesOf(lazy.expr).size() > maxNodes)
    force(lazy);
}

/// The layout of a leaf, where an axis that alone picks a gather's position has
/// that position's stride, so that resizing leaves channels innermost. Channels
/// that fill no whole vectors are better moved outside.
static Layout withGatheredAxes(const Expr &leaf, size_t rank) {
  constexpr int64_t wholeVectors = 8;
  Layout layout = leaf.layout;
  layout.strides.resize(rank);
  for (auto [index, stride] : llvm::zip(leaf.operands, leaf.gatherStrides)) {
    auto axes = llvm::filter_to_vector(llvm::seq(rank), [&](size_t axis) {
      return llvm::any_of(layoutsOf(index), [&](const Layout *part) {
        return part->stride(axis) != 0;
      });
    });
    if (axes.size() == 1 && layout.strides[axes[0]] == 0 &&
        stride.divideExactly(wholeVectors))
      layout.strides[axes[0]] = stride;
  }
  return layout;
}

Order Planner::naturalOrder(const Lazy &value) const {
  Order order = rowMajor(value.extents.size());
  auto largest = [](const Expr *root, ArrayRef<Size> extents) -> Layout {
    const Expr *found = nullptr;
    for (const Expr *node : nodesOf(root))
      if (!node->layout.isUniform() &&
          (!found || footprint(found->layout, extents) <
                         footprint(node->layout, extents)))
        found = node;
    return found ? withGatheredAxes(*found, extents.size()) : Layout();
  };
  if (!value.pending) {
    sortByStride(order, largest(value.expr, value.extents));
    return order;
  }
  const Nest &nest = *value.pending;
  if (nest.columnLoop >= 0) {
    auto *column = llvm::find_if(order, [&](unsigned axis) {
      return value.loops[axis] == nest.columnLoop;
    });
    if (column == order.end())
      return order;
    // A convolution's groups go with their columns, so that a view joins them.
    auto *first = column;
    if (column != order.begin() && nest.right && nest.right->buffer->constant)
      if (int before = value.loops[column[-1]];
          before >= 0 && nest.right->layout.stride(before) != 0)
        --first;
    std::rotate(first, column + 1, order.end());
    return order;
  }
  Layout input = largest(nest.term, nest.extents), byAxis;
  for (int loop : value.loops)
    byAxis.strides.push_back(loop < 0 ? 0 : input.stride(loop));
  sortByStride(order, byAxis);
  return order;
}

std::optional<Order> Planner::denseOrder(const Lazy &value) const {
  if (!value.isView() || value.expr->buffer->count != product(value.extents) ||
      value.expr->layout.offset != 0)
    return std::nullopt;
  Order order = naturalOrder(value);
  Layout dense = denseLayout(value.extents, order);
  for (auto [axis, extent] : llvm::enumerate(value.extents))
    if (extent != 1 && dense.stride(axis) != value.expr->layout.stride(axis))
      return std::nullopt;
  return order;
}

View Planner::allocate(Type storage, ArrayRef<Size> extents,
                       ArrayRef<unsigned> order) {
  return {unit.allocate(storage, product(extents)),
          denseLayout(extents, order)};
}

void Planner::write(Lazy &value, const View &destination) {
  if (!value.expr)
    return;
  if (!value.pending) {
    Nest nest{value.extents, SmallVector<bool>(value.extents.size())};
    nest.result = value.expr;
    nest.destination = destination;
    return launchLoops(unit, nest);
  }
  waiting.erase(value.pending);
  Nest nest = *value.pending;
  auto byLoop = [&](const Layout &byAxis) {
    Layout layout{byAxis.offset, Sizes(nest.extents.size())};
    for (auto [axis, loop] : llvm::enumerate(value.loops))
      if (loop >= 0)
        layout.strides[loop] = byAxis.stride(axis);
    return layout;
  };
  nest.destination = {destination.buffer, byLoop(destination.layout)};
  if (nest.columnLoop >= 0 && nest.extents[nest.columnLoop] != 1 &&
      nest.destination.layout.stride(nest.columnLoop) != 1) {
    // A transposing copy gathers, which is cheaper than the product scattering.
    force(value);
    return write(value, destination);
  }
  nest.result = pool.remap(value.expr, byLoop);
  if (nest.left && suitsWinograd(unit.options, nest))
    launchWinograd(unit, nest);
  else if (nest.left)
    launchProduct(unit, nest);
  else if (!nest.windows.empty())
    launchWindows(unit, nest);
  else
    launchLoops(unit, nest);
}

/// An input that `value` reads only at the place where it writes `destination`.
static const Buffer *findOverwritable(const Lazy &value,
                                      const View &destination) {
  SmallVector<const Expr *, 16> nodes = nodesOf(value.expr);
  SmallVector<const Expr *, 16> terms =
      nodesOf(value.pending ? value.pending->term : nullptr);
  for (const Expr *node : nodes) {
    const Buffer *buffer = node->buffer;
    if (!buffer || buffer->constant ||
        buffer->storage != destination.buffer->storage ||
        buffer->count != destination.buffer->count)
      continue;
    auto reads = [&](const Expr *other) { return other->buffer == buffer; };
    auto readsElsewhere = [&](const Expr *other) {
      return reads(other) &&
             (!other->isView() || other->layout != destination.layout);
    };
    if (llvm::none_of(nodes, readsElsewhere) && llvm::none_of(terms, reads))
      return buffer;
  }
  return nullptr;
}

void Planner::finishReaders(const Buffer *buffer) {
  for (auto [nest, value] : llvm::to_vector(waiting))
    if (value->pending &&
        llvm::any_of(nodesOf({nest->term, value->expr}),
                     [&](const Expr *node) { return node->buffer == buffer; }))
      force(*value);
}

View Planner::moveTo(Lazy &value, const View &destination) {
  // Working in place halves what a chain of kernels needs of the cache.
  const Buffer *source = findOverwritable(value, destination);
  waiting.erase(value.pending);
  if (source)
    finishReaders(source);
  write(value, destination);
  if (source)
    builder.allowOverwrite(destination.buffer->slot, source->slot);
  value = {value.extents, pool.load(destination)};
  return destination;
}

View Planner::force(Lazy &value) {
  if (value.isView())
    return value.expr->getView();
  return moveTo(value,
                allocate(value.expr->type, value.extents, naturalOrder(value)));
}

View Planner::forceDense(Lazy &value, Type storage) {
  Order order = rowMajor(value.extents.size());
  if (denseOrder(value) == order && value.expr->buffer->storage == storage)
    return value.expr->getView();
  return moveTo(value, allocate(storage, value.extents, order));
}

View Planner::writable(Value value, ArrayRef<unsigned> orderIfEmpty) {
  Lazy &old = at(value);
  Type element = getElementTypeOrSelf(value), storage = registerType(element);
  // A state that was cast to fp32 is still a view of fp16, which would round.
  auto holdsUpdates = [&](const Buffer &buffer) {
    return buffer.storage == storage ||
           (buffer.isState && buffer.storage == element);
  };
  if (!denseOrder(old) || !holdsUpdates(*old.expr->buffer)) {
    bool hasLayout = old.pending || !layoutsOf(old.expr).empty();
    View view = allocate(storage, old.extents,
                         hasLayout ? naturalOrder(old) : Order(orderIfEmpty));
    write(old, view);
    return view;
  }
  const Buffer &buffer = *old.expr->buffer;
  finishReaders(&buffer);
  int32_t slot = builder.own(unit.slotOf(*old.expr->buffer),
                             buffer.count * storageBytes(buffer.storage));
  return {
      pool.make(Buffer{buffer.storage, buffer.count, slot, {}, buffer.isState}),
      old.expr->layout};
}

} // namespace mil::codegen
