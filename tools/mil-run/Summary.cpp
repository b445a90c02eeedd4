//===- Summary.cpp - A line about each output -----------------------------===//

#include "tools/mil-run/Summary.h"

#include "llvm/ADT/StringSet.h"

#include <cmath>

namespace mil {
namespace {

std::string spellElement(const Tensor &tensor, int64_t index) {
  if (tensor.dtype() == DType::String)
    return fmt::format("{:?}", tensor.as<std::string>()[index]);
  if (tensor.dtype() == DType::Bool)
    return tensor.getInt(index) ? "true" : "false";
  return isFloat(tensor.dtype()) ? fmt::format("{:.6g}", tensor.getFloat(index))
                                 : fmt::to_string(tensor.getInt(index));
}

std::string describeRange(const Tensor &tensor) {
  double low = INFINITY, high = -INFINITY, sum = 0;
  int64_t nans = 0, infinities = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    double value = tensor.getFloat(i);
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? nans : infinities);
      continue;
    }
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
  }
  std::vector<std::string> parts;
  if (int64_t finite = tensor.size() - nans - infinities)
    parts.push_back(fmt::format("min {:.6g}, max {:.6g}, mean {:.6g}", low,
                                high, sum / static_cast<double>(finite)));
  if (nans)
    parts.push_back(fmt::format("{} NaN", nans));
  if (infinities)
    parts.push_back(fmt::format("{} infinite", infinities));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string describeValues(const Tensor &tensor) {
  constexpr int64_t few = 8;
  if (tensor.size() > few && tensor.dtype() != DType::String)
    return describeRange(tensor);
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(tensor.size(), few); ++i)
    values.push_back(spellElement(tensor, i));
  if (tensor.size() > few)
    values.emplace_back("...");
  return tensor.rank() == 0 ? values[0]
                            : fmt::format("[{}]", fmt::join(values, ", "));
}

/// The likeliest classes of a classifier.
std::string describeDictionary(const Tensor &keys, const Tensor &values) {
  constexpr size_t top = 5;
  std::vector<int64_t> order;
  for (int64_t i = 0; i < std::min(keys.size(), values.size()); ++i)
    if (!std::isnan(values.getFloat(i)))
      order.push_back(i);
  std::ranges::sort(
      order, {}, [&](int64_t i) { return std::pair(-values.getFloat(i), i); });
  std::vector<std::string> entries;
  for (int64_t i : llvm::ArrayRef(order).take_front(top))
    entries.push_back(
        fmt::format("{}: {}", spellElement(keys, i), spellElement(values, i)));
  if (std::ssize(entries) < values.size())
    entries.emplace_back("...");
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

} // namespace

std::string summarize(const Engine &engine, const TensorMap &outputs) {
  std::string text;
  llvm::StringSet<> shown;
  for (const Port &port :
       llvm::concat<const Port>(engine.outputs(), engine.states())) {
    if (!shown.insert(port.name()).second)
      continue;
    const Tensor &value = outputs.at(port.name());
    auto keys = outputs.find(port.name() + ".keys");
    if (keys != outputs.end())
      shown.insert(keys->first);
    text += fmt::format("{}: {}{} {}\n", port.name(),
                        port.feature.kind == FeatureKind::State ? "state " : "",
                        value.typeName(),
                        keys != outputs.end()
                            ? describeDictionary(keys->second, value)
                            : describeValues(value));
  }
  return text;
}

} // namespace mil
