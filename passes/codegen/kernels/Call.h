//===- Call.h - One call of a kernel, and its code's key ------------------===//
//
// Everything that a kernel's code depends on passes through its `Call`, either
// as an argument or into the key. Calls with equal keys share one kernel, which
// is emitted only the first time.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_CALL_H
#define MIL_PASSES_CODEGEN_KERNELS_CALL_H

#include "passes/codegen/kernels/Emitter.h"
#include "passes/codegen/plan/Unit.h"

namespace mil::codegen {

/// A leaf or a destination, as a kernel sees it.
struct Access {
  Address address;
  /// For an `Index`. A buffer's offset is part of its address.
  Param offset;
  /// One for each loop.
  llvm::SmallVector<Param> strides, gatherStrides;
};

/// A point of a kernel's loops, or a run of them along one.
struct Position {
  Vals indices;
  size_t vectorLoop = 0;
  Lanes lanes;
};

/// Expressions whose leaves are bound to a kernel's arguments.
class Formula {
public:
  /// Gives a scalar if the value is the same in all lanes.
  Val evaluate(Emitter &e, const Expr *root, const Position &position,
               Val reduced = {}) const;

private:
  friend class Call;
  llvm::DenseMap<const Expr *, Access> leaves;
};

/// Emits a scalar op of the lowered function on register types, for any lanes.
Val emitScalarOp(Emitter &e, mlir::Operation *op, llvm::ArrayRef<Val> operands);
void store(Emitter &e, const Access &destination, const Position &position,
           Val value);

struct Work {
  Size items;
  /// Rough totals for all items.
  Size cycles, flops, bytes;
  bool isCopy = false;
};

class Call {
public:
  /// With `fixesStrides`, static strides are built in; else only 0 and 1 are,
  /// and one kernel serves more shapes.
  Call(Unit &unit, llvm::StringRef kind, bool fixesStrides);

  template <typename... Facts>
  void describe(const Facts &...facts) {
    ((stream << ' ' << facts), ...);
  }
  void describeOp(mlir::Operation *op);
  /// Adds the op's value to those that profiles name.
  void credit(mlir::Operation *op);

  /// Builds a static size in.
  Param fix(const Size &size);
  /// Always an argument.
  Param pass(const Size &size);
  Param stride(const Size &size);
  Address address(int32_t slot, mlir::Type storage, const Size &offset = 0);
  Address address(const View &view);
  llvm::SmallVector<Param> extents(llvm::ArrayRef<Loop> loops);
  llvm::SmallVector<Param> strides(const Layout &layout,
                                   llvm::ArrayRef<Loop> loops);
  Access access(const View &view, llvm::ArrayRef<Loop> loops);
  /// As `address` and `access`, for memory that the kernel writes.
  Address output(const View &view);
  Access output(const View &view, llvm::ArrayRef<Loop> loops);
  Formula formula(llvm::ArrayRef<const Expr *> roots,
                  llvm::ArrayRef<Loop> loops);

  /// Adds the call to the plan.
  void launch(const Work &work, llvm::function_ref<void(Emitter &)> emit);

private:
  Unit &unit;
  llvm::StringRef kind;
  bool fixesStrides;
  std::string key;
  llvm::raw_string_ostream stream{key};
  runtime::Launch call;
};

/// Kernels may take this much scratch memory, of which they touch only a part.
constexpr int64_t maxScratchBytes = int64_t{32} << 20;

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_CALL_H
