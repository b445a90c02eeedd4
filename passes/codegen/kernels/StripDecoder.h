//===- StripDecoder.h - Reads packed weights into registers ---------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_STRIPDECODER_H
#define MIL_PASSES_CODEGEN_KERNELS_STRIPDECODER_H

#include "passes/codegen/kernels/Call.h"

namespace mil::codegen {

/// Adds all of the format to a kernel's key.
void describeFormat(Call &call, const StripFormat &format);

class StripDecoder {
public:
  /// Loads the strip's palette, which then stays in registers.
  StripDecoder(Emitter &e, const Target &target, const StripFormat &format,
               Pointer strip);

  /// Hands `use` a vector of fp32 for each depth of a chunk, up to `depth` of
  /// them.
  void decode(Val chunk, int depth,
              llvm::function_ref<void(int k, Val weights)> use) const;

private:
  Val codeVector(Pointer chunk, int index) const;
  Val lookUp(llvm::ArrayRef<Val> table, Val codes) const;
  Vals expand(Val codes) const;
  Vals loadEntries(Pointer codes) const;

  Emitter &e;
  const Target &target;
  const StripFormat &format;
  Pointer strip;
  llvm::SmallVector<Vals, 4> planes;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_STRIPDECODER_H
