//===- Target.h - What kernels need to know about the CPU -----------------===//

#ifndef MIL_PASSES_CODEGEN_TARGET_H
#define MIL_PASSES_CODEGEN_TARGET_H

#include <string>

namespace mil::codegen {

struct Target {
  /// The widest instruction that looks bytes up in a table.
  enum class ByteLookup : uint8_t { None, Avx2, Avx512, Avx512Vbmi, Neon };
  /// The instruction that adds pairs of 16-bit products to 32-bit sums.
  enum class PairDot : uint8_t { None, Avx2, AvxVnni, Avx512, Avx512Vnni };

  std::string triple, cpu, features;
  /// fp32 values in a vector register.
  int lanes = 4;
  int registers = 16;
  ByteLookup byteLookup = ByteLookup::None;
  PairDot pairDot = PairDot::None;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_TARGET_H
