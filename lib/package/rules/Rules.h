//===- Rules.h - What Apple's tools refuse in a model ---------------------===//
//
// The dialect's verifier accepts whatever has a meaning. Core ML's validator,
// its compiler and coremltools' loader accept less, and these are their rules.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_PACKAGE_RULES_RULES_H
#define MIL_LIB_PACKAGE_RULES_RULES_H

#include "lib/package/Specification.h"

#include <set>

namespace mil {

struct CoreMLFault {
  /// As docs/containers.md lists it, such as `rank`.
  std::string rule;
  mlir::Location loc;
  std::string message;
};

using CoreMLFaults = std::vector<CoreMLFault>;
using BrokenRules = std::set<std::string>;

/// The faults of a model and its stages, once the descriptions are brought in
/// line with the IR. `loc` is for those that have no place in a program.
CoreMLFaults findCoreMLFaults(Specification model, mlir::Location loc);
/// Those of a program that has no description yet.
CoreMLFaults findCoreMLFaults(mlir::ModuleOp program);

BrokenRules rulesOf(const CoreMLFaults &faults);

/// Repairs the faults that have an equal, valid form, but for those of the
/// rules `toKeep`: defaults that are left out, the shape of a `select`, and a
/// `gather` of extents that would be read as that of a later opset.
void repairFaults(Specification model, const BrokenRules &toKeep);

/// Each default has a rule of its own, such as `default:conv.pad`.
std::string defaultRule(MILOp op, const ParamSchema &param);
bool isDefaultRule(llvm::StringRef rule);
/// The rule against attributes, which binds only packages.
constexpr llvm::StringLiteral attributeRule = "attribute";

/// Whether MIL's text has a meaning of its own for this name.
bool isReservedName(llvm::StringRef name);

/// Reports the first fault of each rule, and counts the others.
void reportFaults(
    const CoreMLFaults &faults,
    llvm::function_ref<void(const CoreMLFault &, const std::string &text)>
        report);

} // namespace mil

#endif // MIL_LIB_PACKAGE_RULES_RULES_H
