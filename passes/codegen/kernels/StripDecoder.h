//===- StripDecoder.h - Reads packed weights into registers ---------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_STRIPDECODER_H
#define MIL_PASSES_CODEGEN_KERNELS_STRIPDECODER_H

#include "passes/codegen/kernels/Call.h"

namespace mil::codegen {

/// Adds all of the format to a kernel's key.
void describeFormat(Call &call, const StripFormat &format);

/// Lanes `first`, `first + 2` and so on.
Val everyOtherLane(Val x, int first);

class StripDecoder {
public:
  /// Loads the strip's palette, which then stays in registers.
  StripDecoder(Emitter &e, const Target &target, const StripFormat &format,
               Pointer strip);

  /// Hands `use` a vector of fp32 for each depth of a chunk, up to `depth` of
  /// them.
  void decode(Val chunk, int depth,
              llvm::function_ref<void(int k, Val weights)> use) const;

  /// For a format that `isIntegers`: hands `use` a vector of 16-bit pairs for
  /// each two of `depth` depths from `first`, which both count whole chunks. Of
  /// four depths, one pair has 0 and 2, and the next 1 and 3.
  void decodePairs(Val first, int depth,
                   llvm::function_ref<void(int pair, Val weights)> use) const;
  /// The same for one that has no palette: for each four depths, a vector with
  /// their codes in the bytes of each lane.
  void decodeBytes(Val first, int depth,
                   llvm::function_ref<void(int quad, Val codes)> use) const;

  struct Scaling {
    Val scale, zero;
  };
  /// That of the block which holds depth `k`.
  Scaling scalingAt(Val k) const;

private:
  void fetchAhead(Pointer start, int64_t bytes) const;
  void forEachQuad(
      Val first, int depth,
      llvm::function_ref<void(int quad, Pointer chunk, int index)> use) const;
  Val codeVector(Pointer chunk, int index) const;
  Val withTables(Val codes) const;
  std::array<Val, 2> lookUpWords(Val codes, int plane) const;
  Val lookUp(llvm::ArrayRef<Val> table, Val codes) const;
  Vals expand(Val codes) const;
  Vals loadEntries(Pointer codes) const;

  Emitter &e;
  const Target &target;
  const StripFormat &format;
  ByteLookup lookup;
  Pointer strip;
  llvm::SmallVector<Vals, 4> planes;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_STRIPDECODER_H
