//===- MakePort.cpp - The port for a value of a program -------------------===//

#include "lib/samples/MakePort.h"

#include "dialect/Types.h"

using namespace mlir;

namespace mil {

FailureOr<Port> makePort(const std::string &name, Type type,
                         ArrayRef<Feature> described) {
  Port port;
  const auto *found = std::ranges::find(described, name, &Feature::name);
  port.feature = found != described.end() ? *found : Feature{.name = name};
  if (auto state = dyn_cast<StateType>(type)) {
    port.feature.kind = FeatureKind::State;
    type = state.getValueType();
  } else if (auto dictionary = dyn_cast<DictType>(type)) {
    port.feature.kind = FeatureKind::Dictionary;
    type =
        RankedTensorType::get({ShapedType::kDynamic},
                              getElementTypeOrSelf(dictionary.getValueType()));
  }
  auto tensor = dyn_cast<RankedTensorType>(type);
  std::optional<DType> dtype = toDType(type);
  if (!tensor || !dtype)
    return failure();
  port.dtype = *dtype;
  port.shape = tensor.getShape().vec();
  return port;
}

} // namespace mil
