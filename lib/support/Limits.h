//===- Limits.h - Bounds on what a model may ask for ----------------------===//
//
// Models come from strangers, so sizes are checked before time or memory is
// spent on them. The defaults are far above any real model, and each error
// names the flag that raises its limit.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_SUPPORT_LIMITS_H
#define MIL_LIB_SUPPORT_LIMITS_H

#include "absl/status/status.h"
#include "absl/types/span.h"

#include <cstdint>
#include <optional>
#include <string_view>

namespace mil {

struct Limits {
  /// `--max-nesting`: the depth of blocks, types and literals.
  int64_t nesting = 64;
  /// `--max-ops`: ops in one program.
  int64_t ops = 1'000'000;
  /// `--max-allocation`: bytes in the tensors that exist at one time, and in
  /// the values of a compiled call. A machine with less memory starts lower.
  int64_t allocationBytes = int64_t{16} << 30;
  /// `--max-loop-trips`: trips of all `while_loop`s in one call.
  int64_t loopTrips = 250'000;
};

/// The limits of this process. Change them before starting any work.
Limits &limits();

absl::Status checkNesting(int64_t depth);
absl::Status checkOpCount(int64_t count);
/// Whether so many more bytes stay within the limit.
bool fitsInMemory(int64_t bytes);
/// `what` starts the message: `tensor<fp32, [8]> takes 32 bytes, ...`.
absl::Status checkAllocation(std::string_view what, int64_t bytes);
absl::Status checkLoopTrips(int64_t trips);

/// The product of the extents, or nothing if one is negative or if the size in
/// bits could overflow. An extent of 0 does not excuse the others.
std::optional<int64_t> checkedElementCount(absl::Span<const int64_t> shape);

} // namespace mil

#endif // MIL_LIB_SUPPORT_LIMITS_H
