//===- StateShare.cpp - The name of some layers' share of a state ---------===//

#include "lib/tensor/StateShare.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"

namespace mil {

static constexpr std::string_view marker = "_layers_";

std::string StateShare::name() const {
  return fmt::format("{}{}{}_{}", whole, marker, begin, end);
}

std::optional<StateShare> StateShare::parse(std::string_view name) {
  size_t place = name.rfind(marker);
  if (place == std::string_view::npos)
    return std::nullopt;
  StateShare share{std::string(name.substr(0, place))};
  std::pair<std::string, std::string> bounds =
      absl::StrSplit(std::string(name.substr(place + marker.size())), '_');
  if (!absl::SimpleAtoi(bounds.first, &share.begin) ||
      !absl::SimpleAtoi(bounds.second, &share.end) || share.begin < 0 ||
      share.begin >= share.end || share.name() != name)
    return std::nullopt;
  return share;
}

} // namespace mil
