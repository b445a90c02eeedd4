//===- Rules.cpp - What Apple's tools refuse in a model -------------------===//

#include "lib/package/rules/Rules.h"

#include "lib/package/Description.h"
#include "lib/package/rules/Findings.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

static constexpr StringRef defaultPrefix = "default:";

std::string defaultRule(MILOp op, const ParamSchema &param) {
  return fmt::format("{}{}.{}", defaultPrefix, kindOf(op), param.name);
}

bool isDefaultRule(StringRef rule) { return rule.starts_with(defaultPrefix); }

CoreMLFaults findCoreMLFaults(Specification model, Location loc) {
  reconcile(model);
  Findings findings;
  model.walk([&](const Specification &stage) {
    // A compiled stage of another kind need not say what it takes.
    if (stage.program() || stage.isPipeline())
      checkInterface(stage, loc, findings);
    if (stage.program())
      checkProgram(stage.program(), stage.version, findings);
  });
  return std::move(findings.faults);
}

CoreMLFaults findCoreMLFaults(ModuleOp program) {
  Specification model;
  model.setProgram(program.clone());
  return findCoreMLFaults(std::move(model), program.getLoc());
}

void warnOfUnusableFeatures(ModuleOp program) {
  for (const CoreMLFault &fault : findCoreMLFaults(program))
    if (fault.rule == "array-type")
      emitWarning(fault.loc, fault.message);
}

BrokenRules rulesOf(const CoreMLFaults &faults) {
  BrokenRules rules;
  for (const CoreMLFault &fault : faults)
    rules.insert(fault.rule);
  return rules;
}

void reportFaults(
    const CoreMLFaults &faults,
    function_ref<void(const CoreMLFault &, const std::string &)> report) {
  llvm::MapVector<StringRef, SmallVector<const CoreMLFault *>> byRule;
  for (const CoreMLFault &fault : faults)
    byRule[isDefaultRule(fault.rule) ? defaultPrefix : StringRef(fault.rule)]
        .push_back(&fault);
  for (const auto &[rule, same] : byRule)
    report(*same.front(),
           fmt::format("{} [{}{}]", same.front()->message,
                       rule.split(':').first,
                       same.size() == 1
                           ? ""
                           : fmt::format(", and {} more", same.size() - 1)));
}

} // namespace mil
