//===- Control.cpp - State, branches, loops and lists ---------------------===//

#include "test/random/recipes/Recipes.h"

namespace mil::random {

/// A value of the type and shape of `x`, computed from it.
static Value successor(Graph &g, Value x) {
  Value next = x;
  if (g.percent(30))
    addRandomRecipe(g);
  for (int64_t count = g.below(3); count > 0; --count)
    next = g.oneOf({activation, arithmetic, normalization})(g, next);
  if (g.percent(20))
    next = g.unary("reverse", next);
  return next.getType() == x.getType() && g.shape(next) == g.shape(x)
             ? next
             : g.unary("tanh", x);
}

static void addStateUpdate(Graph &g) {
  if (g.opset < Opset::ios18 || (g.states.empty() && g.depth > 0))
    return;
  Value state = g.states.empty() || (g.depth == 0 && g.percent(20))
                    ? g.state(g.extents(g.between(1, 4)))
                    : g.states[g.below(g.states.size())];
  auto read = [&] { return g.op("read_state", {{"input", state}}); };
  Value old = read(), next;
  Shape shape = g.shape(old);
  if (g.flip()) {
    // One row of a cache, at a place that may be known only at run time.
    int64_t axis = g.below(shape.size());
    Shape row = shape, unit(shape.size(), 0);
    row[axis] = unit[axis] = 1;
    auto ints = [&](const Shape &values) {
      return g.constant(
          Tensor::fromInts(DType::Int32, {std::ssize(values)}, values));
    };
    Value begin = g.binary("mul", ints(unit), g.indices({1}, shape[axis]));
    next = g.op("slice_update", {{"x", old},
                                 {"update", g.shaped(row)},
                                 {"begin", begin},
                                 {"end", g.binary("add", begin, ints(row))}});
  } else {
    next = g.flip() ? successor(g, old) : g.shaped(shape);
  }
  g.create("write_state", {{"input", state}, {"data", next}});
  if (g.flip())
    g.binary("sub", read(), g.flip() ? old : read());
}

static void addBranch(Graph &g) {
  if (g.depth > 1)
    return;
  Value x = g.floats();
  Value flag = g.binary("greater", g.indices({}, 2), 0);
  bool yieldsTwo = g.percent(30);
  g.nest("cond", {"pred", flag}, [&](mlir::Operation *op) {
    for (mlir::Region &region : op->getRegions())
      g.fill(region, {}, [&](const Values &) {
        if (g.percent(30))
          addStateUpdate(g);
        return yieldsTwo ? Values{successor(g, x), successor(g, x)}
                         : Values{successor(g, x)};
      });
  });
}

static void addLoop(Graph &g) {
  if (g.depth > 1)
    return;
  Value x = g.floats(), trips = g.indices({}, 4);
  Values initial = {g.scalar(0, DType::Int32), x, successor(g, x)};
  g.nest("while_loop", {"loop_vars", initial}, [&](mlir::Operation *op) {
    g.fill(op->getRegion(0), initial,
           [&](Values now) { return Values{g.binary("less", now[0], trips)}; });
    g.fill(op->getRegion(1), initial, [&](Values now) {
      if (g.percent(20))
        addStateUpdate(g);
      // Variables that trade places catch updates in place.
      if (g.flip())
        std::swap(now[1], now[2]);
      return Values{g.binary("add", now[0], 1), successor(g, now[1]),
                    g.flip() ? now[g.between(1, 2)]
                             : g.binary("sub", now[1], now[2])};
    });
  });
}

static void addList(Graph &g) {
  Value x = g.floats(1, 3);
  if (g.depth > 0)
    return;
  Values extents;
  for (int64_t size : g.shape(x))
    extents.push_back(g.scalar(static_cast<double>(size), DType::Int32));
  int64_t length = g.between(1, 3);
  Value list = g.create("make_list", {{"init_length", length},
                                      {"elem_shape", extents},
                                      {"dtype", nameOf(g.floatType).data()}})
                   ->getResult(0);
  // A write may lengthen a list, and leaves the older ones as they were.
  Values lists;
  for (int64_t count = g.between(1, 3); count > 0; --count) {
    Shape stacked = g.shape(x);
    stacked.insert(stacked.begin(), 2);
    list = g.percent(70)
               ? g.op("list_write", {{"ls", list},
                                     {"index", g.indices({}, length + 1)},
                                     {"value", successor(g, x)}})
               : g.op("list_scatter", {{"ls", list},
                                       {"indices", g.indices({2}, length + 2)},
                                       {"value", g.shaped(stacked)}});
    lists.push_back(list);
  }
  Arg some = {"ls", lists[g.below(lists.size())]};
  g.create("list_read", {some, {"index", g.indices({}, length)}});
  if (g.flip())
    g.create("list_gather",
             {{"ls", list}, {"indices", g.indices({g.between(1, 3)}, length)}});
  if (g.flip())
    g.create("list_length", {some});
}

llvm::ArrayRef<Recipe> controlRecipes() {
  static const Recipe recipes[] = {
      {7, addStateUpdate}, {4, addBranch}, {4, addLoop}, {2, addList}};
  return recipes;
}

} // namespace mil::random
