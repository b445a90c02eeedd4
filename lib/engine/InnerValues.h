//===- InnerValues.h - Making a function's inner values outputs -----------===//

#ifndef MIL_LIB_ENGINE_INNERVALUES_H
#define MIL_LIB_ENGINE_INNERVALUES_H

#include "dialect/NamePatterns.h"
#include "lib/engine/Engine.h"

namespace mil {

/// A value as the model's author knows it.
struct Place {
  std::string name;
  /// The kind of op that makes it, and its line in the text; empty and 0 if
  /// unknown.
  std::string kind;
  unsigned line = 0;
  /// The name of the nearest weight, which tells the layer; empty if none.
  std::string weight;
};

Place placeOf(mlir::Value value);

struct InnerValue {
  Place place;
  Shape shape;
};

/// The named tensors that the ops outside nested blocks compute, in order. Of
/// those that share a name across stages, only the last is listed.
absl::StatusOr<std::vector<InnerValue>>
listInnerValues(const Engine::Models &models, llvm::StringRef function);

/// Adds the inner values that match to the results, unless one has that name,
/// and gives the names of all that match. A constant must be spelled out.
std::vector<std::string> exposeValues(mlir::func::FuncOp function,
                                      const NamePatterns &patterns);

} // namespace mil

#endif // MIL_LIB_ENGINE_INNERVALUES_H
