//===- Summary.cpp - A few lines on what the passes changed ---------------===//

#include "tools/mil-opt/Summary.h"

#include "passes/analysis/Weights.h"
#include "passes/transforms/Cost.h"

using namespace mlir;

namespace mil {

Totals::Totals(Model &model) {
  for (ModuleOp program : model.programs()) {
    Cost cost = Cost::within(program);
    ops += cost.counts[Cost::Ops];
    transposes += cost.counts[Cost::Transposes];
    DenseSet<Attribute> counted;
    program.walk([&](Operation *op) {
      isLowered |=
          !isa_and_present<MILDialect, func::FuncDialect>(op->getDialect()) &&
          op != program;
      if (auto constant = dyn_cast<ConstOp>(op))
        for (ConstOp part : storageOf(constant))
          if (counted.insert(storageKey(part)).second)
            weightBytes += byteSizeOf(part);
    });
  }
}

void printSummary(const Totals &before, const Totals &after,
                  raw_ostream &stream) {
  if (before.isLowered || after.isLowered)
    return;
  // Reports of the passes come first, also where both streams go to one file.
  llvm::outs().flush();
  auto line = [&](StringRef what, const auto &from, const auto &to) {
    stream << fmt::format("{:<10} {:>9} -> {}\n", what, from, to);
  };
  line("ops", fmt::group_digits(before.ops), fmt::group_digits(after.ops));
  line("transposes", fmt::group_digits(before.transposes),
       fmt::group_digits(after.transposes));
  line("weights", spellBytes(before.weightBytes),
       spellBytes(after.weightBytes));
}

} // namespace mil
