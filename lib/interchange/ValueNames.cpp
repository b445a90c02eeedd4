//===- ValueNames.cpp - Unique, valid names for a function's values -------===//

#include "lib/interchange/ValueNames.h"

#include "dialect/Names.h"
#include "lib/interchange/Expressible.h"

using namespace mlir;

namespace mil {

StringRef ValueNames::define(Value value) {
  if (StringRef name = lookup(value); !name.empty())
    return name;
  StringRef name = nameOf(value);
  if (!isIdentifier(name) || visible.contains(name))
    name = invent(stemOf(value));
  visible.insert(name);
  defined.push_back(name);
  assign(value, name);
  return name;
}

void ValueNames::leaveBlock(size_t mark) {
  for (StringRef name : llvm::drop_begin(defined, mark))
    visible.erase(name);
  defined.resize(mark);
}

/// The value's own name or the kind of its op, made valid.
std::string ValueNames::stemOf(Value value) const {
  std::string stem = nameOf(value).str();
  Operation *op = value.getDefiningOp();
  if (stem.empty() && !op)
    return "input";
  if (stem.empty())
    stem = kindOf(op);
  std::ranges::replace_if(stem, std::not_fn(continuesIdentifier), '_');
  return isIdentifier(stem) ? stem : "var_" + stem;
}

StringRef ValueNames::invent(StringRef stem) {
  if (taken.empty()) {
    function.walk([&](Block *block) {
      for (Value input : block->getArguments())
        taken.insert(nameOf(input));
      for (Operation &op : *block)
        for (Value result : op.getResults())
          taken.insert(nameOf(result));
    });
  }
  unsigned &suffix = nextSuffix[stem];
  while (true) {
    StringRef name = StringAttr::get(function.getContext(),
                                     fmt::format("{}_{}", stem, suffix++))
                         .getValue();
    if (!visible.contains(name) && taken.insert(name).second)
      return name;
  }
}

} // namespace mil
