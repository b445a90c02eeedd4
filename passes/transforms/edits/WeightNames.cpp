//===- WeightNames.cpp - Finds a checkpoint's weights in a program --------===//

#include "passes/transforms/edits/WeightNames.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/interchange/Expressible.h"
#include "lib/package/Report.h"

using namespace mlir;

namespace mil {
namespace {

/// What a key and its constant's name have in common, but for their starts.
std::string stemOf(StringRef name) {
  static constexpr StringLiteral endings[] = {
      "_to_fp16",    "_cast_fp16", "_to_fp32",   "_fp16",
      "_palettized", "_quantized", "_sparsified"};
  std::string spelled = name.str();
  std::ranges::replace_if(spelled, std::not_fn(continuesIdentifier), '_');
  StringRef stem = spelled;
  while (llvm::any_of(endings,
                      [&](StringRef end) { return stem.consume_back(end); }))
    ;
  // PEFT's and kohya's own, which come on top of any wrapper's.
  for (StringRef start : {"base_model_model_", "lora_unet_", "lora_te_"})
    stem.consume_front(start);
  return stem.str();
}

/// The places at which a word of the name starts.
SmallVector<size_t> wordStarts(StringRef name) {
  SmallVector<size_t> starts = {0};
  for (size_t index : llvm::seq(name.size()))
    if (name[index] == '_')
      starts.push_back(index + 1);
  return starts;
}

/// Turns a key's stem into a constant's.
struct Respelling {
  std::string dropped, added;
  /// As torch.export does.
  bool lowersCase = false;

  auto operator<=>(const Respelling &) const = default;
  /// A smaller one is the likelier.
  auto distance() const {
    return std::tuple(dropped.size(), !added.empty(), lowersCase);
  }
  std::string apply(StringRef stem) const {
    std::string spelled = lowersCase ? stem.lower() : stem.str();
    return spelled.starts_with(dropped) ? added + spelled.substr(dropped.size())
                                        : "";
  }
};

using Constants = llvm::StringMap<SmallVector<Value>>;

Constants constantsByStem(ArrayRef<func::FuncOp> functions) {
  Constants constants;
  for (func::FuncOp function : functions)
    function.walk([&](Operation *op) {
      if (op->getNumResults() != 1)
        return;
      Value value = op->getResult(0);
      // The parts of a compressed weight are not weights.
      if (isConstant(value) && !nameOf(value).empty() &&
          isa<RankedTensorType>(value.getType()) &&
          llvm::any_of(value.getUsers(), [](Operation *user) {
            return !user->hasTrait<Constexpr>();
          }))
        constants[stemOf(nameOf(value))].push_back(value);
    });
  return constants;
}

/// How many of the keys each respelling finds.
std::map<Respelling, size_t> countMatches(const Constants &constants,
                                          ArrayRef<std::string> keys,
                                          const WeightSearch &search) {
  llvm::StringMap<SmallVector<StringRef>> startsByEnd;
  for (StringRef name : constants.keys())
    for (size_t at : wordStarts(name))
      startsByEnd[name.substr(at)].push_back(name.take_front(at));
  std::map<Respelling, size_t> counts;
  auto count = [&](const std::string &stem, bool lowersCase) {
    for (size_t at : wordStarts(stem)) {
      std::string dropped = stem.substr(0, at), rest = stem.substr(at);
      // A layer's number, or its own name, is no wrapper's.
      if (at > 0 && (llvm::any_of(dropped, llvm::isDigit) ||
                     !StringRef(rest).contains('_')))
        break;
      for (StringRef added : startsByEnd.lookup(rest))
        if (search.prefix ? added.rtrim('_') ==
                                StringRef(stemOf(*search.prefix)).rtrim('_')
                          : dropped.empty() || added.empty())
          ++counts[{dropped, added.str(), lowersCase}];
    }
  };
  for (StringRef key : keys) {
    count(stemOf(key), false);
    count(stemOf(key.lower()), true);
  }
  return counts;
}

FailureOr<Respelling>
chooseRespelling(const std::map<Respelling, size_t> &counts, Location loc) {
  auto rank = [](const auto &entry) {
    return std::pair(SIZE_MAX - entry.second, entry.first.distance());
  };
  if (counts.empty())
    return Respelling();
  auto best = std::ranges::min_element(counts, {}, rank);
  for (const auto &other : counts)
    if (other.first != best->first && rank(other) == rank(*best))
      return failAt(loc,
                    "the names fit the constants that start with '{}', and "
                    "those with '{}' as well; choose with prefix=",
                    best->first.added, other.first.added);
  return best->first;
}

std::string nearestName(const Constants &constants, StringRef stem) {
  std::pair<unsigned, StringRef> nearest = {UINT_MAX, ""};
  for (const auto &entry : constants)
    nearest = std::min(nearest, {entry.getKey().edit_distance(stem),
                                 nameOf(entry.getValue().front())});
  return nearest.second.str();
}

} // namespace

FailureOr<WeightsByKey> findWeights(ArrayRef<func::FuncOp> functions,
                                    ArrayRef<std::string> keys,
                                    const WeightSearch &search, Location loc) {
  if (keys.empty())
    return failAt(loc, "the file holds no weights");
  Constants constants = constantsByStem(functions);
  std::map<Respelling, size_t> counts = countMatches(constants, keys, search);
  FailureOr<Respelling> respelling = chooseRespelling(counts, loc);
  if (failed(respelling))
    return failure();

  WeightsByKey found;
  llvm::StringMap<StringRef> owners;
  SmallVector<StringRef> missing;
  for (const std::string &key : keys) {
    auto match = constants.find(respelling->apply(stemOf(key)));
    if (counts.empty() || match == constants.end()) {
      missing.push_back(key);
      continue;
    }
    if (auto [owner, isNew] = owners.try_emplace(match->getKey(), key); !isNew)
      return failAt(loc, "'{}' and '{}' both name the constant '{}'",
                    owner->second, key, nameOf(match->second.front()));
    found[key] = match->second;
  }
  if (missing.empty())
    return found;
  std::string message = fmt::format(
      "{} of the {} weights match no constant, such as '{}'; the nearest "
      "constant is '{}'",
      missing.size(), keys.size(), missing.front(),
      nearestName(constants, respelling->added + stemOf(missing.front())));
  if (found.empty() || !search.isPartial)
    return failAt(loc, "{}{}", message,
                  found.empty() ? "" : ", and partial=true skips them");
  emitWarning(loc, message);
  return found;
}

} // namespace mil
