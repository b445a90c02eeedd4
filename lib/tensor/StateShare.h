//===- StateShare.h - The name of some layers' share of a state -----------===//
//
// A part of a split may declare `keys_layers_10_20` in place of `keys`. Only
// the name can tell: coremltools refuses a function with other attributes.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_TENSOR_STATESHARE_H
#define MIL_LIB_TENSOR_STATESHARE_H

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mil {

/// From `begin` up to `end`, along the first axis of the state `whole`.
struct StateShare {
  std::string whole;
  int64_t begin = 0;
  int64_t end = 0;

  std::string name() const;
  static std::optional<StateShare> parse(std::string_view name);
};

} // namespace mil

#endif // MIL_LIB_TENSOR_STATESHARE_H
