//===- ProfileFormats.cpp - A profile, for people and scripts -------------===//

#include "lib/engine/report/Formatting.h"
#include "lib/engine/report/Reports.h"

namespace json = llvm::json;

namespace mil {

/// The first op in full, and the kinds of those fused with it.
static std::string describeOps(const KernelProfile &kernel) {
  constexpr size_t most = 4;
  if (kernel.ops.empty())
    return kernel.kernel;
  std::string text = describe(kernel.ops.front());
  for (const Place &op :
       llvm::ArrayRef(kernel.ops).take_front(most).drop_front())
    text += " + " + (op.kind.empty() ? op.name : op.kind);
  if (kernel.ops.size() > most)
    text += fmt::format(" + {} more", kernel.ops.size() - most);
  return text;
}

std::string toText(const Profile &profile) {
  constexpr size_t most = 15;
  std::vector<std::vector<std::string>> rows = {{"       ms", "share", "calls",
                                                 "GFLOP/s", "   GB/s",
                                                 "ops of the slowest call"}};
  double rest = profile.microseconds;
  for (const KernelProfile &kernel :
       llvm::ArrayRef(profile.kernels).take_front(most)) {
    rest -= kernel.microseconds;
    rows.push_back(
        {fmt::format("{:9.3f}", kernel.microseconds / 1e3),
         fmt::format("{:4.0f}%", 100 * kernel.microseconds /
                                     std::max(profile.microseconds, 1e-9)),
         fmt::format("{:5}", kernel.calls),
         fmt::format("{:7.1f}", kernel.gigaflopsPerSecond()),
         fmt::format("{:7.1f}", kernel.gigabytesPerSecond()),
         describeOps(kernel)});
  }
  std::string text = fmt::format(
      "{:.3f} ms in {} calls of {} kernels\n{}", profile.microseconds / 1e3,
      profile.events.size(), profile.kernels.size(), formatTable(rows));
  if (profile.kernels.size() > most)
    text += fmt::format("  {:9.3f}  in {} more kernels\n", rest / 1e3,
                        profile.kernels.size() - most);
  return text;
}

json::Object toJson(const Profile &profile) {
  json::Array kernels;
  for (const KernelProfile &kernel : profile.kernels) {
    json::Array ops;
    for (const Place &op : kernel.ops)
      ops.push_back(toJson(Place{op.name, op.kind, op.line}));
    kernels.push_back(json::Object{
        {"kernel", kernel.kernel},
        {"ops", std::move(ops)},
        {"weight", kernel.ops.empty() ? "" : kernel.ops.front().weight},
        {"calls", kernel.calls},
        {"ms", kernel.microseconds / 1e3},
        {"flops", kernel.flops},
        {"bytes", kernel.bytes},
        {"gflops_per_s", kernel.gigaflopsPerSecond()},
        {"gb_per_s", kernel.gigabytesPerSecond()}});
  }
  return json::Object{{"kernels", std::move(kernels)},
                      {"kernel_ms", profile.microseconds / 1e3}};
}

json::Object toTrace(const Profile &profile) {
  json::Array events;
  for (const KernelEvent &event : profile.events)
    events.push_back(json::Object{
        {"name", event.values.empty() ? event.kernel : event.values.front()},
        {"cat", event.kernel},
        {"ph", "X"},
        {"ts", event.startMicroseconds},
        {"dur", event.microseconds},
        {"pid", 1},
        {"tid", 1},
        {"args", json::Object{{"values", event.values},
                              {"flops", event.flops},
                              {"bytes", event.bytes}}}});
  return json::Object{{"traceEvents", std::move(events)},
                      {"displayTimeUnit", "ms"}};
}

} // namespace mil
