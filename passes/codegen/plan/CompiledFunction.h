//===- CompiledFunction.h - A plan, its kernels and weights ---------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_COMPILEDFUNCTION_H
#define MIL_PASSES_CODEGEN_PLAN_COMPILEDFUNCTION_H

#include "lib/runtime/PackedWeights.h"
#include "lib/runtime/Plan.h"
#include "mlir/IR/BuiltinOps.h"

namespace mil::codegen {

using runtime::StripFormat;

struct Kernel {
  /// Its kind, then a hash of all that its code depends on.
  std::string name;
  /// One function of that name, in `scf`, `vector`, `arith`, `math` and `llvm`.
  mlir::OwningOpRef<mlir::ModuleOp> module;

  llvm::StringRef kind() const {
    return llvm::StringRef(name).rsplit('_').first;
  }
};

/// A constant that must be packed into a slot before the plan runs.
struct WeightToPack {
  int32_t slot;
  /// The constant whose dense value is to be `source.elements`, if that is
  /// unset.
  mlir::Value dense;
  runtime::MatrixSource source;
  StripFormat format;

  int64_t stripCount() const {
    return std::ssize(source.columnOffsets) / format.lanes;
  }
  int64_t stripBytes() const {
    return format.stripBytes(std::ssize(source.depthOffsets));
  }
};

/// What a slot holds, for people who read the plan.
struct SlotNote {
  /// The input or constant that it comes from, if any.
  mlir::Value value;
  mlir::Type storage;
  /// Set if it holds something other than the value's elements, such as
  /// `codes`.
  llvm::StringRef part;
  /// For a part.
  int64_t bytes = 0;
};

/// It refers to the function that was planned until its weights are loaded.
struct CompiledFunction {
  /// Lacks its `kernels`, and the constants that are `weights`.
  runtime::Plan plan;
  std::vector<Kernel> kernels;
  std::vector<WeightToPack> weights;
  llvm::DenseMap<int32_t, SlotNote> slots;
  /// What each of the plan's messages says, and where.
  std::vector<std::pair<mlir::Location, std::string>> messages;
  /// The outputs that are indices, with the strings that they pick.
  std::vector<std::pair<unsigned, std::vector<std::string>>> labels;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_COMPILEDFUNCTION_H
