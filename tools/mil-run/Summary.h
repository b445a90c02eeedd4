//===- Summary.h - A line about each output -------------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_SUMMARY_H
#define MIL_TOOLS_MIL_RUN_SUMMARY_H

#include "lib/engine/Engine.h"

namespace mil {

/// The outputs in the model's order, then the states: each one's type, and its
/// values if they are few, or else their range.
std::string summarize(const Engine &engine, const TensorMap &outputs);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_SUMMARY_H
