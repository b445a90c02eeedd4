//===- Profile.h - Where the time of a call goes --------------------------===//

#ifndef MIL_LIB_ENGINE_PROFILE_H
#define MIL_LIB_ENGINE_PROFILE_H

#include "lib/engine/InnerValues.h"
#include "lib/engine/Sample.h"

namespace mil {

/// All calls of one kernel. Repeated layers share their kernels.
struct KernelProfile {
  std::string kernel;
  /// The source ops that its slowest call computes.
  std::vector<Place> ops;
  int64_t calls = 0;
  double microseconds = 0;
  double flops = 0;
  double bytes = 0;

  double gigaflopsPerSecond() const { return rate(flops); }
  double gigabytesPerSecond() const { return rate(bytes); }

private:
  double rate(double amount) const {
    return microseconds > 0 ? amount / microseconds / 1e3 : 0;
  }
};

struct Profile {
  /// Slowest first.
  std::vector<KernelProfile> kernels;
  /// In the order of the calls.
  std::vector<KernelEvent> events;
  double microseconds = 0;
};

/// The quickest of a few runs. `values` gives the ops their kinds and lines.
absl::StatusOr<Profile> profileSample(const Engine &engine,
                                      const Sample &sample,
                                      llvm::ArrayRef<InnerValue> values);

} // namespace mil

#endif // MIL_LIB_ENGINE_PROFILE_H
