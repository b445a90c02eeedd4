//===- Target.h - What kernels need to know about the CPU -----------------===//

#ifndef MIL_PASSES_CODEGEN_TARGET_TARGET_H
#define MIL_PASSES_CODEGEN_TARGET_TARGET_H

#include "absl/status/statusor.h"

#include <string>
#include <string_view>

namespace llvm {
class Target;
} // namespace llvm

namespace mil::codegen {

/// The widest instructions that look bytes up in a table.
struct ByteLookup {
  /// The intrinsic of `(table, indices)`; empty if the CPU has none.
  std::string_view inOneRegister;
  /// The intrinsic of `(low table, indices, high table)`, if there is one.
  std::string_view inTwoRegisters;
  /// The entries that one register holds.
  int entries = 16;
  /// Whether the bits of an index above those of an entry may be set.
  bool ignoresHighBits = false;
  /// The intrinsic of `(four tables, indices)`, if there is one.
  std::string_view inFourRegisters;
};

/// The instruction that adds pairs of 16-bit products in 32-bit lanes.
struct PairDot {
  /// Empty if the CPU has none.
  std::string_view intrinsic;
  /// Whether it takes a sum to add to, before the two factors.
  bool accumulates = false;
};

/// The data caches of one core that kernels are blocked for.
struct Caches {
  int64_t lineBytes, firstLevelBytes, firstLevelWays, secondLevelBytes;
};

struct Target {
  std::string triple, cpu, features;
  /// fp32 values in a vector register.
  int lanes = 0;
  int registers = 0;
  /// Whether one instruction widens a vector of fp16.
  bool convertsHalves = false;
  Caches caches = {};
  ByteLookup byteLookup;
  /// The same, with a table of its own for each 16 bytes.
  ByteLookup groupLookup;
  PairDot pairDot;
  /// Whether one instruction adds 16-bit products to 32-bit lanes, one to each.
  bool widensProducts = false;
  /// The intrinsic of `(sum, left, right)` that adds four products of signed
  /// bytes to each 32-bit lane; empty if the CPU has none.
  std::string_view byteDot;
};

/// `cpu` is an LLVM name for an x86-64 or AArch64 CPU; empty is this machine's.
absl::StatusOr<Target> findTarget(std::string_view cpu);

/// Fails if this machine lacks an instruction that code for `target` may use.
absl::Status checkRunsHere(const Target &target);

const llvm::Target &backendOf(const Target &target);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_TARGET_TARGET_H
