//===- Findings.h - What the rules and their repairs share ----------------===//

#ifndef MIL_LIB_PACKAGE_RULES_FINDINGS_H
#define MIL_LIB_PACKAGE_RULES_FINDINGS_H

#include "dialect/Names.h"
#include "lib/package/rules/Rules.h"

namespace mil {

struct Findings {
  template <typename... Args>
  void add(llvm::StringRef rule, mlir::Location loc,
           fmt::format_string<Args...> format, Args &&...args) {
    faults.push_back({rule.str(), sourceLoc(loc),
                      fmt::format(format, std::forward<Args>(args)...)});
  }

  CoreMLFaults faults;
};

constexpr llvm::StringLiteral selectRule = "select";
/// Whether `a` and `b` alone broadcast to another shape than the result's.
bool takesShapeFromCond(SelectOp op);

constexpr llvm::StringLiteral opsetRule = "opset";
/// Whether a specification of this version gives `op` other parameters. That
/// version, not the opset, tells coremltools which ones an op has.
bool isMisread(MILOp op, int32_t version);

/// What coremltools refuses in this op's arguments, such as `reps of 0`; empty
/// if nothing.
llvm::StringRef
findOpLimit(mlir::Operation *op, Opset opset,
            llvm::function_ref<bool(mlir::Value)> followsFromConstants);

/// Checks the description of one model, and how a pipeline's stages fit.
void checkInterface(const Specification &model, mlir::Location loc,
                    Findings &findings);
/// `version` is that of the specification that holds the program.
void checkProgram(mlir::ModuleOp program, int32_t version, Findings &findings);

} // namespace mil

#endif // MIL_LIB_PACKAGE_RULES_FINDINGS_H
