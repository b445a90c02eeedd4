//===- SharedStates.cpp - The shares of a state, seen as one again --------===//

#include "lib/engine/SharedStates.h"

#include "lib/tensor/StateShare.h"
#include "llvm/ADT/STLExtras.h"

namespace mil {

static std::optional<StateShare> shareOf(const Port &port) {
  std::optional<StateShare> share = StateShare::parse(port.name());
  bool fits = share && !port.shape.empty() &&
              port.shape.front() == share->end - share->begin &&
              bitWidth(port.dtype) >= 8;
  return fits ? share : std::nullopt;
}

void joinShares(std::vector<Port> &states) {
  std::map<std::string, std::map<int64_t, Port>> byWhole;
  for (const Port &port : states)
    if (std::optional<StateShare> share = shareOf(port))
      byWhole[share->whole][share->begin] = port;
  for (const auto &[name, shares] : byWhole) {
    Port whole = shares.begin()->second;
    whole.feature.name = name;
    whole.shape.front() = 0;
    bool fits = shares.size() > 1 && !findPort(states, name);
    for (const auto &[begin, port] : shares) {
      fits &= begin == whole.shape.front() && port.dtype == whole.dtype &&
              llvm::equal(llvm::drop_begin(port.shape),
                          llvm::drop_begin(whole.shape));
      whole.shape.front() = begin + port.shape.front();
    }
    if (!fits)
      continue;
    for (const auto &[begin, port] : shares)
      states.erase(std::ranges::find(states, port.name(), &Port::name));
    states.push_back(whole);
  }
}

Tensor findState(const Port &port, const TensorMap &states) {
  if (auto own = states.find(port.name()); own != states.end())
    return own->second;
  std::optional<StateShare> share = shareOf(port);
  auto found = share ? states.find(share->whole) : states.end();
  if (found == states.end() || found->second.rank() == 0 ||
      found->second.shape().front() < share->end)
    return {};
  const Tensor &whole = found->second;
  Shape shape = whole.shape();
  size_t rowBytes = whole.byteSize() / shape.front();
  shape.front() = share->end - share->begin;
  return Tensor::view(whole.dtype(), shape,
                      whole.bytes() + share->begin * rowBytes,
                      std::make_shared<Tensor>(whole));
}

} // namespace mil
