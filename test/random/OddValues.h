//===- OddValues.h - Tensors at and past the edges ------------------------===//

#ifndef MIL_TEST_RANDOM_ODDVALUES_H
#define MIL_TEST_RANDOM_ODDVALUES_H

#include "dialect/Ops.h"
#include "test/random/Dice.h"

namespace mil::random {

class OddValues {
public:
  explicit OddValues(Dice &dice) : dice(dice) {}

  /// A copy with other elements, extents, rank or element type.
  Tensor changed(const Tensor &tensor);
  /// A value of the parameter's kind and element type, and often a valid one.
  Tensor forParameter(const ParamSchema &param);
  /// Small numbers. Extents are small where they are open or would pass `room`
  /// elements, since a mutant's types may be far larger than memory.
  Tensor ofType(mlir::RankedTensorType type, int64_t room = 4096);

private:
  Tensor small(DType type, const Shape &shape);
  void setOdd(Tensor &tensor, int64_t index);
  Shape changedShape(Shape shape);

  Dice &dice;
};

} // namespace mil::random

#endif // MIL_TEST_RANDOM_ODDVALUES_H
