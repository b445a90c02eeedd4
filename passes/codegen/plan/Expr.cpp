//===- Expr.cpp - Elements that are not computed yet ----------------------===//

#include "passes/codegen/plan/Expr.h"

#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;

namespace mil::codegen {

int storageBytes(Type storage) {
  return static_cast<int>(llvm::divideCeil(storage.getIntOrFloatBitWidth(), 8));
}

Type registerType(Type type) {
  if (type.isF16())
    return Float32Type::get(type.getContext());
  if (type.isIntOrIndex() && !type.isSignlessInteger())
    return IntegerType::get(type.getContext(),
                            type.isIndex() ? 64 : type.getIntOrFloatBitWidth());
  return type;
}

static void collect(const Expr *expr, SmallPtrSetImpl<const Expr *> &seen,
                    SmallVectorImpl<const Expr *> &nodes) {
  if (!expr || !seen.insert(expr).second)
    return;
  for (const Expr *operand : expr->operands)
    collect(operand, seen, nodes);
  nodes.push_back(expr);
}

SmallVector<const Expr *, 16> nodesOf(ArrayRef<const Expr *> roots) {
  SmallPtrSet<const Expr *, 16> seen;
  SmallVector<const Expr *, 16> nodes;
  for (const Expr *root : roots)
    collect(root, seen, nodes);
  return nodes;
}

const Expr *ExprPool::load(const View &view) {
  return make(Expr{.kind = Expr::Load,
                   .type = registerType(view.buffer->storage),
                   .buffer = view.buffer,
                   .layout = view.layout});
}

const Expr *ExprPool::integer(Type type, Layout layout) {
  return make(Expr{.kind = Expr::Index,
                   .type = registerType(type),
                   .layout = std::move(layout)});
}

const Expr *ExprPool::remap(const Expr *root,
                            function_ref<Layout(const Layout &)> change) {
  llvm::SmallDenseMap<const Expr *, const Expr *, 16> mapped;
  for (const Expr *node : nodesOf(root)) {
    Expr copy = *node;
    if (!node->layout.strides.empty())
      copy.layout = change(node->layout);
    for (const Expr *&operand : copy.operands)
      operand = mapped.at(operand);
    bool isSame =
        copy.operands == node->operands && copy.layout == node->layout;
    mapped[node] = isSame ? node : make(std::move(copy));
  }
  return mapped.at(root);
}

Loops mergeLoops(ArrayRef<Size> extents, ArrayRef<unsigned> dims,
                 ArrayRef<const Layout *> layouts) {
  Loops loops;
  for (unsigned dim : dims) {
    if (extents[dim] == 1)
      continue;
    auto runsOn = [&](const Layout *layout) {
      return layout->stride(loops.back().dim) ==
             layout->stride(dim) * extents[dim];
    };
    if (!loops.empty() && llvm::all_of(layouts, runsOn))
      loops.back() = {loops.back().extent * extents[dim], dim};
    else
      loops.push_back({extents[dim], dim});
  }
  return loops;
}

Size tripCount(ArrayRef<Loop> loops) {
  Size count = 1;
  for (const Loop &loop : loops)
    count = count * loop.extent;
  return count;
}

SmallVector<const Layout *> layoutsOf(ArrayRef<const Expr *> roots) {
  SmallVector<const Layout *> layouts;
  for (const Expr *node : nodesOf(roots))
    if (!node->layout.isUniform())
      layouts.push_back(&node->layout);
  return layouts;
}

void sortByStride(MutableArrayRef<unsigned> dims, const Layout &layout) {
  auto moves = [&](unsigned dim) { return layout.stride(dim) != 0; };
  auto moving = llvm::to_vector(llvm::make_filter_range(dims, moves));
  llvm::sort(moving, [&](unsigned left, unsigned right) {
    auto rank = [&](unsigned dim) {
      return std::pair(-std::abs(layout.stride(dim).estimate()), dim);
    };
    return rank(left) < rank(right);
  });
  unsigned *next = moving.begin();
  for (unsigned &dim : dims)
    if (moves(dim))
      dim = *next++;
}

} // namespace mil::codegen
