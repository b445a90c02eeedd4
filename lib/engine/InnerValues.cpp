//===- InnerValues.cpp - Making a function's inner values outputs ---------===//

#include "lib/engine/InnerValues.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"

using namespace mlir;

namespace mil {

NamePatterns::NamePatterns(ArrayRef<std::string> patterns) {
  for (StringRef pattern : patterns) {
    if (pattern.find_first_of(".^$+|(\\") != StringRef::npos)
      expressions.emplace_back(fmt::format("^({})$", pattern));
    else if (pattern.find_first_of("*?[") == StringRef::npos)
      names.insert(pattern);
    else if (auto glob =
                 llvm::expectedToOptional(llvm::GlobPattern::create(pattern)))
      globs.push_back(*glob);
  }
}

bool NamePatterns::matches(StringRef name) const {
  auto match = [&](const auto &pattern) { return pattern.match(name); };
  return spells(name) || llvm::any_of(globs, match) ||
         llvm::any_of(expressions, match);
}

SmallVector<Value> innerValues(func::FuncOp function) {
  SmallVector<Value> values;
  for (Operation &op : function.front())
    for (Value value : op.getResults())
      if (isa<RankedTensorType>(value.getType()) && !nameOf(value).empty())
        values.push_back(value);
  return values;
}

std::vector<std::string> exposeValues(func::FuncOp function,
                                      const NamePatterns &patterns) {
  Builder builder(function.getContext());
  SmallVector<DictionaryAttr> attributes;
  llvm::StringSet<> taken;
  auto addName = [&](StringRef name) {
    taken.insert(name);
    attributes.push_back(builder.getDictionaryAttr(
        builder.getNamedAttr(nameAttrName, builder.getStringAttr(name))));
  };
  for (unsigned i = 0; i < function.getNumResults(); ++i)
    addName(outputName(function, i));

  Operation *terminator = function.front().getTerminator();
  SmallVector<Value> results(terminator->getOperands());
  std::vector<std::string> matched;
  for (Value value : innerValues(function)) {
    StringRef name = nameOf(value);
    if (isConstant(value) ? !patterns.spells(name) : !patterns.matches(name))
      continue;
    matched.push_back(name.str());
    if (!taken.contains(name)) {
      addName(name);
      results.push_back(value);
    }
  }
  terminator->setOperands(results);
  function.setFunctionType(builder.getFunctionType(
      function.getArgumentTypes(), terminator->getOperandTypes()));
  function.setAllResultAttrs(attributes);
  return matched;
}

} // namespace mil
