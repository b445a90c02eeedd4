//===- PlanBuilder.h - Writes the steps of a plan -------------------------===//
//
// Folds and shares integer arithmetic, and frees each slot after its last use.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_PLANBUILDER_H
#define MIL_PASSES_CODEGEN_PLAN_PLANBUILDER_H

#include "lib/runtime/Plan.h"
#include "passes/codegen/plan/Size.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <map>
#include <unordered_map>

namespace mil::codegen {

using runtime::Opcode;

class PlanBuilder {
public:
  explicit PlanBuilder(runtime::Plan &plan);

  Size compute(Opcode opcode, const Size &b, const Size &c = 0,
               const Size &d = 0);
  Size add(const Size &b, const Size &c) { return compute(Opcode::Add, b, c); }
  Size ceilDiv(const Size &b, const Size &c) {
    return compute(Opcode::CeilDiv, b, c);
  }
  int32_t registerOf(const Size &size);
  /// The same size, as one register if it has many. Their number would double
  /// each time that an extent is squared.
  Size shorten(const Size &size);

  /// A register that `assign` may set any number of times, or a call sets.
  int32_t newVariable();
  void assign(int32_t variable, const Size &value);
  /// The variable's value at this point.
  Size read(int32_t variable);

  /// A slot that a call, or `share`, fills.
  int32_t newSlot();
  int32_t newConstantSlot();
  int32_t allocate(const Size &bytes);
  /// Lets `slot`, which has just been written, take the memory of `source` if
  /// that has no later use. Each element must have replaced the one it came
  /// from.
  void allowOverwrite(int32_t slot, int32_t source);
  /// The contents of `slot`, in a slot that may be written.
  int32_t own(int32_t slot, const Size &bytes);
  void share(int32_t to, int32_t from);
  void release(int32_t slot);
  /// Keeps `slot` to the end of the call. An output is allocated apart.
  void keep(int32_t slot, bool isOutput);

  Size load(int32_t slot, const Size &byteOffset, int bytes);
  void store(int32_t slot, const Size &byteOffset, int bytes,
             const Size &value);
  void launch(runtime::Launch launch);
  void check(const Size &condition, int32_t message);

  /// A slot that is not used afterwards is freed within each branch, which can
  /// therefore update it in place.
  void when(const Size &condition, llvm::function_ref<void()> body,
            llvm::function_ref<void()> otherwise = nullptr);
  /// Runs `body` only the first time that any call gets here.
  void once(llvm::function_ref<void()> body);
  /// Runs `body` for as long as `condition` gives true. What `condition`
  /// defines is not visible afterwards. `message` is for too many trips; a loop
  /// that extents bound has none.
  void repeat(llvm::function_ref<Size()> condition,
              llvm::function_ref<void()> body, std::optional<int32_t> message);

  /// Adds the steps that free slots.
  void finish();

private:
  using Steps = llvm::SmallVector<int32_t, 2>;
  /// Slots, each with the steps before which some path is done with it.
  using LastUses = std::map<int32_t, Steps>;
  struct SlotInfo {
    /// How many scopes were open when it was made.
    size_t depth;
    /// The step that fills it, and the step before which it can be freed.
    int32_t definition, end;
    bool isKept;
    /// Earlier such steps, in the branches that lead to `end`.
    Steps endsInBranches;
  };
  using Computation = std::tuple<Opcode, int32_t, int32_t, int32_t>;
  /// The body of a branch or loop.
  struct Scope {
    std::map<Computation, int32_t> computed;
    /// Those from outside.
    LastUses captured;
  };

  int32_t emit(runtime::PlanStep step);
  int32_t emitComputation(Opcode opcode, int32_t b, int32_t c, int32_t d);
  int32_t nextStep() const { return static_cast<int32_t>(plan.steps.size()); }
  /// Records that the next step uses `slot`.
  void use(int32_t slot, Steps endsInBranches = {});
  void closeScope(const LastUses &captured);

  runtime::Plan &plan;
  std::unordered_map<int64_t, int32_t> constantRegisters;
  std::vector<SlotInfo> slots;
  std::vector<Scope> scopes;
  struct Overwrite {
    int32_t allocation, source, end;
  };
  std::vector<Overwrite> overwrites;
  int32_t outputCount = 0;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_PLANBUILDER_H
