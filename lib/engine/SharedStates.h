//===- SharedStates.h - The shares of a state, seen as one again ----------===//
//
// The parts of a split may each declare a share of a cache. Run together they
// show the whole, as the model did, and each gets a view of its rows.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_ENGINE_SHAREDSTATES_H
#define MIL_LIB_ENGINE_SHAREDSTATES_H

#include "lib/engine/Port.h"

namespace mil {

/// Replaces each run of shares that starts at the first row with one state.
void joinShares(std::vector<Port> &states);

/// The tensor of `states` for `port`, or its rows of one. Null if there is
/// none.
Tensor findState(const Port &port, const TensorMap &states);

} // namespace mil

#endif // MIL_LIB_ENGINE_SHAREDSTATES_H
