//===- Options.h - How a model is saved as ONNX ---------------------------===//

#ifndef MIL_LIB_ONNX_OPTIONS_H
#define MIL_LIB_ONNX_OPTIONS_H

#include <cstdint>
#include <string>

namespace mil {

enum class OnnxPrecision : uint8_t {
  /// Each value has the type that the program declares.
  Declared,
  /// fp16 arithmetic is widened. Weights and the interface keep their types.
  Fp32,
};

struct OnnxOptions {
  /// By default, the model's default function.
  std::string function;
  OnnxPrecision precision = OnnxPrecision::Declared;
  /// Lays integer weights out so that runtimes fuse them into their products,
  /// which they may then compute in 8 bits.
  bool fusableWeights = false;
  /// Puts the weights in a side file even if the model would fit in one.
  bool externalData = false;
};

} // namespace mil

#endif // MIL_LIB_ONNX_OPTIONS_H
