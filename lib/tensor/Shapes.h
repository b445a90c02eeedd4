//===- Shapes.h - The shapes that a flexible tensor may take --------------===//

#ifndef MIL_LIB_TENSOR_SHAPES_H
#define MIL_LIB_TENSOR_SHAPES_H

#include "lib/tensor/Tensor.h"

#include <vector>

namespace mil {

/// Both bounds are inclusive, and a negative `upper` is no bound.
struct ExtentRange {
  int64_t lower = 0;
  int64_t upper = -1;

  bool operator==(const ExtentRange &) const = default;
};

/// The shapes that a feature may have. An image's are `[1, channels, height,
/// width]`, as the program sees it.
struct Shapes {
  /// The only shape, or the default among several. An output may give none.
  Shape usual;
  /// At most one of these two has entries. `ranges` has one for each axis.
  std::vector<Shape> enumerated;
  std::vector<ExtentRange> ranges;

  bool isFlexible() const { return !enumerated.empty() || !ranges.empty(); }
  bool operator==(const Shapes &) const = default;
};

} // namespace mil

#endif // MIL_LIB_TENSOR_SHAPES_H
