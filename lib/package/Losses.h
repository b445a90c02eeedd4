//===- Losses.h - What a save takes from a description --------------------===//

#ifndef MIL_LIB_PACKAGE_LOSSES_H
#define MIL_LIB_PACKAGE_LOSSES_H

#include "lib/package/Specification.h"

namespace mil {

/// What only the description says, in phrases such as `that 'x' is an image`.
std::vector<std::string> factsBeyondText(const Specification &model);

/// A sentence for each feature that a caller must pass in another way once the
/// descriptions are brought in line with the IR.
std::vector<std::string> changesOfMeaning(const Specification &model);

} // namespace mil

#endif // MIL_LIB_PACKAGE_LOSSES_H
