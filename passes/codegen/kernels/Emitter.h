//===- Emitter.h - Terse construction of a kernel's IR --------------------===//
//
// Kernels are `scf` loops over `arith`, `math` and one-dimensional `vector`
// ops, with plain pointers. Counts and offsets are `i64`.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_EMITTER_H
#define MIL_PASSES_CODEGEN_KERNELS_EMITTER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace mil::codegen {

class Emitter;

/// A scalar or a vector. Operators follow its element type, and broadcast a
/// scalar that meets a vector.
class Val {
public:
  Val() = default;
  Val(Emitter &emitter, mlir::Value value) : emitter(&emitter), value(value) {}

  explicit operator bool() const { return value != nullptr; }
  mlir::Value get() const { return value; }
  Emitter &getEmitter() const { return *emitter; }
  mlir::Type elementType() const;
  /// 0 for a scalar.
  int lanes() const;
  /// A constant of the same element type.
  Val like(double number) const;
  std::optional<int64_t> known() const;

private:
  Emitter *emitter = nullptr;
  mlir::Value value;
};
using Vals = llvm::SmallVector<Val, 8>;

// Integer division and shifts to the right are unsigned; comparisons are
// signed.
#define MIL_KERNEL_OPERATOR(op)                                                \
  Val operator op(Val left, Val right);                                        \
  inline Val operator op(Val left, int64_t right) {                            \
    return left op left.like(static_cast<double>(right));                      \
  }
MIL_KERNEL_OPERATOR(+)
MIL_KERNEL_OPERATOR(-)
MIL_KERNEL_OPERATOR(*)
MIL_KERNEL_OPERATOR(/)
MIL_KERNEL_OPERATOR(%)
MIL_KERNEL_OPERATOR(&)
MIL_KERNEL_OPERATOR(|)
MIL_KERNEL_OPERATOR(<<)
MIL_KERNEL_OPERATOR(>>)
MIL_KERNEL_OPERATOR(<)
MIL_KERNEL_OPERATOR(>)
#undef MIL_KERNEL_OPERATOR

Val select(Val condition, Val whenTrue, Val whenFalse);
/// Where a float is NaN, these give `right`.
inline Val min(Val left, Val right) {
  return select(left < right, left, right);
}
inline Val max(Val left, Val right) {
  return select(left > right, left, right);
}
Val abs(Val x);
/// `a * b + c`, fused where the CPU can.
Val multiplyAdd(Val a, Val b, Val c);
/// The coefficients run from the highest power down.
Val polynomial(Val x, llvm::ArrayRef<double> coefficients);
/// Widens a scalar; leaves a vector, and everything when `lanes` is 0.
Val broadcast(Val x, int lanes);
/// Converts between floats, between signed integers, or from one to the other.
Val convert(Val x, mlir::Type elementType);
/// The same bits as a vector of another element type.
Val bitcast(Val x, mlir::Type elementType);
Val pickLanes(Val first, Val second, llvm::ArrayRef<int64_t> picks);
Val withLane(Val x, int lane, Val scalar);
Val slice(Val x, int first, int count);
/// Folds a vector's lanes into a scalar, always in the same order.
Val foldLanes(Val x, llvm::function_ref<Val(Val, Val)> combine);

/// How many neighbouring elements an access covers, and which of them exist.
struct Lanes {
  /// 0 for a scalar.
  int count = 0;
  Val mask;
};

/// Loads give register types and stores take them.
struct Pointer {
  Val address;
  mlir::Type storage;

  Pointer operator+(Val offset) const;
  Pointer operator+(int64_t offset) const;
  Pointer as(mlir::Type type) const { return {address, type}; }

  /// Lanes that are masked off read as 0.
  Val load(const Lanes &lanes = {}) const;
  /// Lanes lie `stride` apart. A stride known to be 0 gives a scalar.
  Val load(const Lanes &lanes, Val stride) const;
  Val gather(Val offsets, Val mask = {}) const;
  void store(Val value, const Lanes &lanes = {}) const;
  void store(Val value, const Lanes &lanes, Val stride) const;
  /// Into the cache of this level.
  void prefetch(int level = 1) const;
};

/// An integer that a kernel either has built in or takes as an argument.
struct Param {
  int64_t value = 0;
  int argument = -1;
};

/// A kernel's argument that points to elements.
struct Address {
  int argument = -1;
  mlir::Type storage;
};

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  /// Starts a `KernelFunction` in `module`.
  Emitter(mlir::ModuleOp module, llvm::StringRef name);

  template <typename Op, typename... Args>
  Val make(Args &&...args) {
    return {*this, createOrFold<Op>(std::forward<Args>(args)...)};
  }

  Val constant(mlir::Type type, double number);
  Val integer(int64_t number, mlir::Type type = {});
  Val zeros(int lanes) { return broadcast(constant(getF32Type(), 0), lanes); }
  /// 0, 1, 2 and so on.
  Val laneIndices(int lanes, mlir::Type type);
  /// The first `count` of `lanes`, which may be fewer than none or more than
  /// all.
  Lanes firstLanes(int lanes, Val count);
  Val intrinsic(llvm::StringRef name, mlir::Type result,
                llvm::ArrayRef<Val> operands);

  Val operator[](Param param);
  Pointer operator[](Address address);
  /// Reserves room in the calling thread's scratch memory.
  Pointer scratch(mlir::Type storage, int64_t count);
  int64_t getScratchBytes() const { return scratchBytes; }

  using Body = llvm::function_ref<Vals(Val index, const Vals &carried)>;
  Vals loop(Val begin, Val end, int64_t step, const Vals &initial, Body body);
  void loop(Val begin, Val end, int64_t step,
            llvm::function_ref<void(Val)> body);
  void loop(Val count, llvm::function_ref<void(Val)> body) {
    loop(integer(0), count, 1, body);
  }
  void forEachItem(llvm::function_ref<void(Val)> body);
  /// Steps by `lanes`, with one last masked step unless `isWhole`.
  Vals vectorLoop(
      Val begin, Val end, int lanes, bool isWhole, const Vals &initial,
      llvm::function_ref<Vals(Val index, const Lanes &, const Vals &carried)>
          body);

  /// Splits a row-major position into an index for each extent.
  Vals unflatten(Val flat, llvm::ArrayRef<Param> extents);
  Val dot(llvm::ArrayRef<Val> indices, llvm::ArrayRef<Param> strides);

private:
  mlir::Value argument(int index, mlir::Type type);

  mlir::Block *entry;
  llvm::DenseMap<int, mlir::Value> arguments;
  int64_t scratchBytes = 0;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_EMITTER_H
