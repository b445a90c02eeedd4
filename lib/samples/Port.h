//===- Port.h - An input, output or state, and the arrays that fit it -----===//

#ifndef MIL_LIB_SAMPLES_PORT_H
#define MIL_LIB_SAMPLES_PORT_H

#include "absl/status/statusor.h"
#include "lib/package/Interface.h"

namespace mil {

struct Port {
  /// The name, and what the container says: flexible shapes, image, optional.
  Feature feature;
  /// The type in the program. A negative extent is dynamic.
  DType dtype = DType::Fp32;
  Shape shape;

  const std::string &name() const { return feature.name; }
  /// `tensor<fp16, [1, ?]>`
  std::string typeName() const;
  /// The default shape, with a small extent where nothing names one.
  Shape usualShape() const;

  /// `value` in this port's type, sharing its elements if it already is. A
  /// number that an integer type cannot hold is an error, as is a shape that
  /// the model does not list. Scalars and `[1]` stand for each other.
  absl::StatusOr<Tensor> conform(const Tensor &value) const;

  /// The input for pixels from `readImage`, resized unless their size is one
  /// that the model takes.
  absl::StatusOr<Tensor> fromPixels(const Tensor &pixels) const;

  /// Values that depend on only the name, the type and `seed`.
  absl::StatusOr<Tensor> randomValue(uint64_t seed) const;
  /// The feature's default value in every element.
  absl::StatusOr<Tensor> defaultValue() const;
};

const Port *findPort(absl::Span<const Port> ports, std::string_view name);

/// Checks that inputs with enumerated shapes all took the same alternative.
absl::Status checkEnumeratedTogether(absl::Span<const Port> ports,
                                     absl::Span<const Tensor> values);

} // namespace mil

#endif // MIL_LIB_SAMPLES_PORT_H
