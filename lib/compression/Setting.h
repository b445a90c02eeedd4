//===- Setting.h - How one weight is compressed ---------------------------===//

#ifndef MIL_LIB_COMPRESSION_SETTING_H
#define MIL_LIB_COMPRESSION_SETTING_H

#include "lib/tensor/Tensor.h"

namespace mil {

struct Setting {
  enum class Form : uint8_t { Palette, Integer };

  Form form = Form::Palette;
  int64_t bits = 4;
  /// Output channels for each palette; 0 is all.
  int64_t groupSize = 0;
  /// Whether a palette's entries are multiplied by a scale for each output
  /// channel.
  bool channelScales = false;
  /// Input channels for each scale of integers; 0 is all.
  int64_t blockSize = 0;
  /// Whether integers do without a zero point.
  bool symmetric = true;

  bool isPalette() const { return form == Form::Palette; }
  bool operator==(const Setting &) const = default;
};

/// A weight under a setting. Each tensor has its output channels first, and
/// those that the setting lacks are absent.
struct Rounded {
  /// uint8 indices or int8 numbers, one for each element.
  Tensor codes;
  Tensor palettes;
  Tensor scales;
  Tensor zeroPoints;
  /// The weight's relative L2 error, which is not finite if it would overflow.
  double error = 0;
};

} // namespace mil

#endif // MIL_LIB_COMPRESSION_SETTING_H
