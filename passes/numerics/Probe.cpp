//===- Probe.cpp - A copy of a function that returns its values -----------===//

#include "passes/numerics/Probe.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace mil {

OwningOpRef<ModuleOp> emptyProgramLike(func::FuncOp function) {
  auto source = function->getParentOfType<ModuleOp>();
  OwningOpRef<ModuleOp> program = ModuleOp::create(source.getLoc());
  (*program)->setAttrs(source->getAttrDictionary());
  return program;
}

Probe::Probe(func::FuncOp function)
    : program(emptyProgramLike(function)), copy(function.clone()) {
  program->push_back(copy);
}

Probe::Probe(func::FuncOp function, ArrayRef<Value> values)
    : program(emptyProgramLike(function)) {
  IRMapping copies;
  copy = function.clone(copies);
  program->push_back(copy);
  SmallVector<Value> results = llvm::map_to_vector(
      values, [&](Value value) { return copies.lookup(value); });
  copy.front().getTerminator()->setOperands(results);
  copy.removeResAttrsAttr();
  copy.setType(FunctionType::get(copy.getContext(), copy.getArgumentTypes(),
                                 ValueRange(results).getTypes()));
}

} // namespace mil
