//===- Classes.cpp - The labels of a classifier ---------------------------===//

#include "dialect/Classes.h"

#include "dialect/Constants.h"

using namespace mlir;

namespace mil {

FailureOr<Tensor> classesOf(ClassifyOp op) {
  auto constant = op.getClasses().getDefiningOp<ConstOp>();
  if (!constant)
    return Tensor();
  auto list = dyn_cast<AggregateAttr>(constant.getVal());
  if (!list)
    return readTensor(constant);
  Tensor keys;
  for (auto [i, element] : llvm::enumerate(list.getElements())) {
    FailureOr<Tensor> key = readTensor(cast<TypedAttr>(element), constant);
    if (failed(key) || key->size() != 1)
      return key;
    if (!keys)
      keys = Tensor(key->dtype(),
                    {static_cast<int64_t>(list.getElements().size())});
    if (key->dtype() == DType::String)
      keys.as<std::string>()[i] = key->as<std::string>()[0];
    else
      keys.setInt(static_cast<int64_t>(i), key->getInt(0));
  }
  return keys;
}

} // namespace mil
