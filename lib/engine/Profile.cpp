//===- Profile.cpp - Where the time of a call goes ------------------------===//

#include "lib/engine/Profile.h"

#include "lib/support/Status.h"

namespace mil {
namespace {

std::vector<KernelProfile> groupByKernel(llvm::ArrayRef<KernelEvent> events,
                                         llvm::ArrayRef<InnerValue> values) {
  llvm::StringMap<Place> places;
  for (const InnerValue &value : values)
    places[value.place.name] = value.place;
  std::map<std::string, std::vector<const KernelEvent *>> calls;
  for (const KernelEvent &event : events)
    calls[event.kernel].push_back(&event);

  std::vector<KernelProfile> kernels;
  for (const auto &[name, timed] : calls) {
    KernelProfile &kernel = kernels.emplace_back();
    kernel.kernel = name;
    kernel.calls = std::ssize(timed);
    for (const KernelEvent *event : timed) {
      kernel.microseconds += event->microseconds;
      kernel.flops += event->flops;
      kernel.bytes += event->bytes;
    }
    for (const std::string &value :
         std::ranges::max(timed, {}, &KernelEvent::microseconds)->values)
      kernel.ops.push_back(
          places.try_emplace(value, Place{value}).first->second);
  }
  std::ranges::sort(kernels, std::greater(), &KernelProfile::microseconds);
  return kernels;
}

} // namespace

absl::StatusOr<Profile> profileSample(const Engine &engine,
                                      const Sample &sample,
                                      llvm::ArrayRef<InnerValue> values) {
  constexpr int mostRuns = 10;
  constexpr double enoughMicroseconds = 1e6;
  Profile profile;
  double spent = 0;
  for (int run = 0; run < mostRuns && spent < enoughMicroseconds; ++run) {
    absl::StatusOr<State> state = engine.makeState(sample.states);
    MIL_RETURN_IF_ERROR(state.status());
    auto events = engine.profile(sample.inputs, &*state);
    MIL_RETURN_IF_ERROR(events.status());
    double microseconds = 0;
    for (const KernelEvent &event : *events)
      microseconds += event.microseconds;
    spent += microseconds;
    if (run == 0 || microseconds < profile.microseconds)
      profile = {.events = *std::move(events), .microseconds = microseconds};
  }
  profile.kernels = groupByKernel(profile.events, values);
  return profile;
}

} // namespace mil
