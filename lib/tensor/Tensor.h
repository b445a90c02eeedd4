//===- Tensor.h - Tensors in host memory ----------------------------------===//
//
// A tensor is a cheap handle: copies share their elements. Elements are dense
// and row-major. Sub-byte types are packed as in weight.bin, lowest bit first.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_TENSOR_TENSOR_H
#define MIL_LIB_TENSOR_TENSOR_H

#include "absl/types/span.h"
#include "lib/tensor/DType.h"

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace mil {

using Shape = std::vector<int64_t>;

int64_t elementCount(absl::Span<const int64_t> shape);

class Tensor {
public:
  /// No tensor, which converts to false.
  Tensor() = default;
  /// Zeros, aligned for any vector load.
  Tensor(DType type, Shape shape);
  /// Memory that `owner` keeps alive. It may be read-only, as a mapped file is.
  static Tensor view(DType type, Shape shape, const void *data,
                     std::shared_ptr<const void> owner);
  static Tensor fromFloats(DType type, Shape shape,
                           absl::Span<const double> values);
  static Tensor fromInts(DType type, Shape shape,
                         absl::Span<const int64_t> values);

  explicit operator bool() const { return storage != nullptr; }
  DType dtype() const { return type; }
  const Shape &shape() const { return extents; }
  int64_t rank() const { return static_cast<int64_t>(extents.size()); }
  int64_t size() const { return count; }
  int64_t byteSize() const { return mil::byteSize(type, count); }

  std::byte *bytes() const { return storage.get(); }
  /// The elements: `uint16_t` for fp16, `uint8_t` for bool, `std::string` for
  /// string.
  template <typename T>
  absl::Span<T> as() const {
    return {reinterpret_cast<T *>(storage.get()), static_cast<size_t>(count)};
  }

  /// One element of any numeric type. `setInt` wraps and `setFloat` is
  /// `roundTo`.
  double getFloat(int64_t index) const;
  int64_t getInt(int64_t index) const;
  void setFloat(int64_t index, double value);
  void setInt(int64_t index, int64_t value);
  std::vector<int64_t> toInts() const;

  /// The same elements under a shape of equal size.
  Tensor reshaped(Shape shape) const;
  /// The elements as `target`, shared if they already are. Integers wrap among
  /// themselves, and every other cast is `roundTo`.
  Tensor cast(DType target) const;
  /// A copy that shares nothing.
  Tensor clone() const;
  /// A copy whose axis `i` is this tensor's axis `permutation[i]`.
  Tensor transposed(absl::Span<const int64_t> permutation) const;

  /// MIL's spelling of the type, such as `tensor<fp16, [1, 8]>`.
  std::string typeName() const;

private:
  DType type = DType::Fp32;
  Shape extents;
  int64_t count = 0;
  std::shared_ptr<std::byte> storage;
};

using TensorMap = std::map<std::string, Tensor>;

} // namespace mil

#endif // MIL_LIB_TENSOR_TENSOR_H
