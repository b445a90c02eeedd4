//===- Ranking.h - What the suppression op and stage share ----------------===//

#ifndef MIL_LIB_ONNX_OPS_RANKING_H
#define MIL_LIB_ONNX_OPS_RANKING_H

#include "lib/onnx/Graph.h"

namespace mil::onnx {

/// The rows of the boxes that survive, best first. `boxes` is [B, 4], with
/// centres and sizes, and `scores` is [B, Classes]. The thresholds are scalars,
/// and `leastScore` may be null. All are fp32.
Wire survivors(Wire boxes, Wire scores, Wire mostOverlap, Wire leastScore,
               bool perClass);

/// The matrix, cut off or padded with `value` to so many rows.
Wire withRows(Wire matrix, Wire count, double value = 0);

} // namespace mil::onnx

#endif // MIL_LIB_ONNX_OPS_RANKING_H
