//===- Allocation.h - Shares bytes among weights --------------------------===//

#ifndef MIL_LIB_COMPRESSION_ALLOCATION_H
#define MIL_LIB_COMPRESSION_ALLOCATION_H

#include "absl/types/span.h"

#include <cstdint>
#include <vector>

namespace mil {

/// One way to store a weight, or the sum of one for each.
struct Offer {
  int64_t bytes = 0;
  double cost = 0;
};

struct Allocation {
  /// The index of each weight's offer.
  std::vector<size_t> choices;
  /// The sums after each step, from the smallest model to the one chosen.
  std::vector<Offer> steps;
};

/// Starts from each weight's smallest offer, and keeps buying whichever saves
/// the most cost for each byte, until the cost is at most `enough.cost` or
/// nothing more fits into `enough.bytes`. Each weight has an offer.
Allocation allocate(absl::Span<const std::vector<Offer>> weights, Offer enough);

} // namespace mil

#endif // MIL_LIB_COMPRESSION_ALLOCATION_H
