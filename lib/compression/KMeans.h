//===- KMeans.h - Optimal clustering of numbers on a line -----------------===//

#ifndef MIL_LIB_COMPRESSION_KMEANS_H
#define MIL_LIB_COMPRESSION_KMEANS_H

#include "absl/types/span.h"

#include <vector>

namespace mil {

/// A number and how often it occurs.
struct HistogramBin {
  double value = 0;
  double count = 0;
};

/// The ascending means of the `clusters` groups with the least squared error,
/// or the bins' values if there are no more than that. The bins ascend.
std::vector<double> clusterMeans(absl::Span<const HistogramBin> bins,
                                 int clusters);

} // namespace mil

#endif // MIL_LIB_COMPRESSION_KMEANS_H
