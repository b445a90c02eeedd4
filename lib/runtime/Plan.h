//===- Plan.h - The steps of one function ---------------------------------===//
//
// A plan is a flat program over integer registers and buffer slots. Extents are
// computed by its own steps, so one plan serves every shape of the inputs, and
// shapes that depend on data are nothing special.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_RUNTIME_PLAN_H
#define MIL_LIB_RUNTIME_PLAN_H

#include "lib/tensor/Tensor.h"

#include <cstdint>
#include <string>
#include <vector>

namespace mil::runtime {

/// A compiled kernel. It does items `begin` up to `end`, in any split.
using KernelFunction = void (*)(const int64_t *arguments, int64_t begin,
                                int64_t end, std::byte *scratch);

/// `a` to `d` are a step's fields; `r` stands for a register and `s` for a
/// slot.
enum class Opcode : uint8_t {
  // r[a] = f(r[b], r[c], r[d]). Sums and products wrap, and no division traps.
  Copy,
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  FloorDiv,
  CeilDiv,
  Min,
  Max,
  And,
  Or,
  Xor,
  Equal,
  Less,
  LessUnsigned,
  Select,
  /// Sign-extends from `r[c]` bits.
  Wrap,
  /// A product of extents, which saturates so that allocation refuses it.
  Scale,

  /// s[a] = r[b] new bytes. With `d`, they may become an output. With `moves`,
  /// they may be those of s[c], which the next kernel is the last to read.
  Allocate,
  /// s[a] = the first r[c] bytes of s[b], to be overwritten; a copy if they
  /// are shared. `d` is as for `Allocate`.
  Own,
  /// s[a] = s[b]
  Share,
  /// Empties s[a].
  Release,
  /// r[a] = the signed integer of `d` bytes at offset r[c] of s[b]
  Load,
  /// The reverse of `Load`.
  Store,
  /// Runs launch `a`.
  Launch,
  /// Fails with message `b` unless r[a].
  Assert,
  /// Goes to step `b` unless r[a].
  JumpUnless,
  /// Goes back to step `b`. Unless `d` says that extents bound the loop, the
  /// trip counts towards the call's limit. Message `c` is for too many.
  Repeat,
};

/// The result of an arithmetic step.
int64_t evaluate(Opcode opcode, int64_t b, int64_t c, int64_t d);

struct PlanStep {
  Opcode opcode;
  int32_t a = 0, b = 0, c = 0, d = 0;
  /// For `Own` and `Share`: this is the last use of s[b], which is emptied.
  bool moves = false;
};

struct Launch {
  /// The value of register `reg`, added to the address of `slot` if there is
  /// one.
  struct Argument {
    int32_t reg;
    int32_t slot = -1;
    bool isWritten = false;
  };

  int32_t kernel = 0;
  std::vector<Argument> arguments;
  /// Registers: the number of items, and a rough count of cycles for them all.
  int32_t items = 0, cycles = 0;
  /// Registers, for profiles.
  int32_t flops = 0, bytes = 0;
  std::vector<std::string> values;
  /// Whether it moves elements and computes nothing.
  bool isCopy = false;
};

struct Plan {
  struct Port {
    DType type;
    int32_t slot;
    /// A register for each extent. A call sets those of inputs that are
    /// `isFlexible`.
    std::vector<int32_t> extents;
    std::vector<bool> isFlexible;
    /// For an input that is a state: the slot of its final value.
    int32_t finalSlot = -1;
  };
  struct Constant {
    int32_t slot;
    Tensor value;
  };

  std::vector<PlanStep> steps;
  std::vector<Launch> launches;
  std::vector<KernelFunction> kernels;
  /// The first value of each register.
  std::vector<int64_t> registers;
  int32_t slotCount = 0;
  size_t scratchBytes = 0;
  std::vector<Constant> constants;
  std::vector<Port> inputs, outputs;
};

} // namespace mil::runtime

#endif // MIL_LIB_RUNTIME_PLAN_H
