//===- Gate.cpp - What each save checks and says --------------------------===//

#include "lib/model/Gate.h"

#include "lib/model/Blobs.h"
#include "lib/model/Containers.h"
#include "lib/package/Losses.h"

using namespace mlir;

namespace mil {

CoreMLFaults faultsOf(const Specification &model, Location loc) {
  return llvm::any_of(model.programs(), isLowered)
             ? CoreMLFaults()
             : findCoreMLFaults(model, loc);
}

void repairFor(const fs::path &target, const Specification &model,
               BrokenRules ofSource) {
  if (target.extension() == ".mlpackage")
    std::erase_if(ofSource, isDefaultRule);
  if (llvm::none_of(model.programs(), isLowered))
    repairFaults(model, ofSource);
}

LogicalResult checkRules(const Specification &model,
                         const BrokenRules *ofSource, const fs::path &target,
                         Location loc) {
  std::string container = target.extension();
  CoreMLFaults faults = faultsOf(model, loc);
  // Text gets its defaults when it becomes a package.
  std::erase_if(faults, [&](const CoreMLFault &fault) {
    return (isDefaultRule(fault.rule) && container != ".mlmodelc") ||
           (fault.rule == attributeRule && container != ".mlpackage");
  });
  bool isRefused = false;
  reportFaults(faults, [&](const CoreMLFault &fault, const std::string &text) {
    Location place = isa<UnknownLoc>(fault.loc) ? loc : fault.loc;
    // Core ML never sees MLIR, which is how to look at such a model.
    if (!ofSource || ofSource->contains(fault.rule) || container == ".mlir") {
      emitWarning(place, text);
      return;
    }
    isRefused = true;
    emitError(place, text);
  });
  if (isRefused)
    return failAt(loc, "will not save a model that breaks a rule of Core ML "
                       "which its source keeps; it can be saved as .mlir");
  return success();
}

void warnOfLosses(const Specification &model, const fs::path &target,
                  Location loc) {
  for (const fs::path &file : absentWeightFilesOf(model.programs()))
    emitWarning(loc, fmt::format("the weight file '{}' is absent, so the model "
                                 "is saved without it and cannot run; "
                                 "--random-weights makes one up",
                                 file.native()));
  if (target.extension() == ".mlir")
    return;
  if (target.extension() != ".mil") {
    for (const std::string &change : changesOfMeaning(model))
      emitWarning(loc, change);
  } else if (std::vector<std::string> facts = factsBeyondText(model);
             !facts.empty()) {
    emitWarning(loc, fmt::format("MIL text has no description, so it drops {}; "
                                 ".mlir, .mlmodelc and .mlpackage keep it",
                                 fmt::join(facts, ", ")));
  }
}

} // namespace mil
