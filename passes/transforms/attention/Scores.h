//===- Scores.h - Reading the scores of an attention ----------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_SCORES_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_SCORES_H

#include "passes/transforms/attention/Description.h"
#include "passes/transforms/attention/Roles.h"

namespace mil {

/// The origin of `view`, also past casts that keep all of `type`'s precision,
/// as those around an fp32 softmax in an fp16 model do.
View originPastCasts(View view, mlir::Type type);

/// Reads a view of shape [rows..., keys] as scaled and masked products. Fills
/// in the query, key, masks, scale, layout and tiling. `type` is the result's.
/// `hasAllKeys` is false for one of several tiles of keys.
std::optional<Attention> matchScores(View scores, mlir::Type type,
                                     bool hasAllKeys, const Roles &roles);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_SCORES_H
