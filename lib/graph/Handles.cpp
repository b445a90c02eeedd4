//===- Handles.cpp - References to ops and values that may outlive them ---===//

#include "lib/graph/Handles.h"

#include "dialect/Names.h"
#include "lib/package/Report.h"

using namespace mlir;

namespace mil::graph {

Handles::Id Handles::add(const void *key, Entry entry) {
  auto [found, isNew] = ids.try_emplace(key, entries.size());
  if (isNew)
    entries.push_back(std::move(entry));
  return found->second;
}

Handles::Id Handles::of(Operation *op) { return add(op, {.op = op}); }

Handles::Id Handles::of(Value value) {
  return add(value.getAsOpaquePointer(), {.value = value});
}

bool Handles::isAlive(Id id) const {
  return id < entries.size() && (entries[id].op || entries[id].value);
}

LogicalResult Handles::refuse(Id id) const {
  Location loc = UnknownLoc::get(context);
  if (id >= entries.size() || isAlive(id))
    return failAt(loc, "{} is no such handle of this graph", id);
  return failAt(loc, "{} was erased; expected one that is still in the graph",
                entries[id].description);
}

FailureOr<Operation *> Handles::op(Id id) const {
  if (id < entries.size() && entries[id].op)
    return entries[id].op;
  return refuse(id);
}

FailureOr<Value> Handles::value(Id id) const {
  if (id < entries.size() && entries[id].value)
    return entries[id].value;
  return refuse(id);
}

void Handles::retire(const void *key, function_ref<std::string()> describe) {
  if (auto found = ids.find(key); found != ids.end()) {
    entries[found->second] = {.description = describe()};
    ids.erase(found);
  }
}

void Handles::forget(Value value) {
  retire(value.getAsOpaquePointer(), [&] { return describe(value); });
}

void Handles::forget(Operation *root) {
  root->walk([&](Operation *op) {
    retire(op, [&] { return describe(op); });
    for (Value result : op->getResults())
      forget(result);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (Value argument : block.getArguments())
          forget(argument);
  });
}

void Handles::move(Value from, Value to) {
  Id id = of(from);
  ids.erase(from.getAsOpaquePointer());
  ids[to.getAsOpaquePointer()] = id;
  entries[id].value = to;
}

} // namespace mil::graph
