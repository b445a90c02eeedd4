//===- Program.cpp - A program's attributes and interface -----------------===//

#include "dialect/Program.h"

using namespace mlir;

namespace mil {

func::FuncOp defaultFunction(ModuleOp program) {
  if (auto name = program->getAttrOfType<StringAttr>(defaultFunctionAttrName))
    if (auto function = program.lookupSymbol<func::FuncOp>(name))
      return function;
  if (auto function = program.lookupSymbol<func::FuncOp>("main"))
    return function;
  auto functions = program.getOps<func::FuncOp>();
  return functions.empty() ? nullptr : *functions.begin();
}

static constexpr std::array<StringLiteral, 4> opsetNames = {"ios15", "ios16",
                                                            "ios17", "ios18"};

Opset parseOpset(StringRef name) {
  return static_cast<Opset>(llvm::find(opsetNames, name) - opsetNames.begin());
}

StringRef nameOf(Opset opset) {
  return opset == Opset::Future
             ? StringRef("a later opset")
             : StringRef(opsetNames[static_cast<size_t>(opset)]);
}

Opset opsetOf(Operation *op) {
  while (op && !isa<func::FuncOp>(op))
    op = op->getParentOp();
  auto name = op ? dyn_cast_if_present<StringAttr>(
                       op->getDiscardableAttr(opsetAttrName))
                 : StringAttr();
  return name ? parseOpset(name) : Opset::ios18;
}

std::string inputName(func::FuncOp function, unsigned index) {
  auto name = function.getArgAttrOfType<StringAttr>(index, nameAttrName);
  return name ? name.str() : fmt::format("input{}", index);
}

std::string outputName(func::FuncOp function, unsigned index) {
  auto name = function.getResultAttrOfType<StringAttr>(index, nameAttrName);
  return name ? name.str() : fmt::format("output{}", index);
}

} // namespace mil
