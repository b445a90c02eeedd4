//===- Destinations.cpp - The files that mil-run would replace ------------===//

#include "tools/mil-run/Destinations.h"

#include "lib/engine/LoadedModel.h"
#include "lib/support/Status.h"

namespace fs = std::filesystem;

namespace mil {

/// Neither needs to exist.
static bool isSamePlace(const fs::path &a, const fs::path &b) {
  auto resolved = [](const fs::path &path) {
    std::error_code error;
    fs::path full = fs::weakly_canonical(fs::absolute(path, error), error);
    return error ? path : full;
  };
  return resolved(a) == resolved(b);
}

/// Standard output, devices and pipes are written in place, and may be shared.
static bool isReplaced(const fs::path &path) {
  std::error_code ignored;
  return !path.empty() && path != "-" && path.parent_path() != "/dev" &&
         !fs::is_other(path, ignored);
}

absl::Status checkDestinations(const Flags &flags,
                               const Engine::Models &models) {
  using NamedFile = std::pair<std::string_view, fs::path>;
  std::vector<NamedFile> taken = {{"expect", flags.expect}};
  for (const fs::path &path : flags.samples)
    taken.emplace_back("inputs", path);
  for (const auto &[name, path] : flags.inputs)
    taken.emplace_back("input", path);

  for (const auto &[flag, path] : {NamedFile{"outputs", flags.outputs},
                                   {"report", flags.report},
                                   {"html", flags.html},
                                   {"trace", flags.trace}}) {
    if (!isReplaced(path))
      continue;
    for (const auto &[other, otherPath] : taken)
      if (isSamePlace(path, otherPath) &&
          !(flag == "outputs" && other == "inputs"))
        return invalid("--{} would replace '{}', which --{} names too", flag,
                       path.native(), other);
    taken.emplace_back(flag, path);

    bool isOfModel = false;
    for (const std::shared_ptr<LoadedModel> &loaded : models)
      MIL_RETURN_IF_ERROR(loaded->use([&](Model &model) {
        isOfModel |= model.wasReadFrom(path);
        return mlir::success();
      }));
    if (isOfModel)
      return invalid("--{} would replace '{}', which is part of the model",
                     flag, path.native());
  }
  return absl::OkStatus();
}

absl::Status checkNotAnInput(const Flags &flags, const fs::path &picture) {
  for (const auto &[name, path] : flags.inputs)
    if (isSamePlace(picture, path))
      return invalid("--outputs would replace '{}', which --input names too",
                     picture.native());
  return absl::OkStatus();
}

} // namespace mil
