//===- WeightNames.h - Finds a checkpoint's weights in a program ----------===//
//
// coremltools names a constant after its parameter, with underscores for dots
// and an ending for what it did to it. A wrapper around the module adds to the
// start of every name, on either side.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_EDITS_WEIGHTNAMES_H
#define MIL_PASSES_TRANSFORMS_EDITS_WEIGHTNAMES_H

#include "dialect/Ops.h"

#include <map>

namespace mil {

struct WeightSearch {
  /// What the constants' names have before the keys, if the user has said.
  std::optional<std::string> prefix;
  /// Whether keys that match nothing are only a warning.
  bool isPartial = false;
};

using WeightsByKey = std::map<std::string, llvm::SmallVector<mlir::Value>>;

/// The constants, dense or compressed, that each key names. All keys must
/// differ from their constants' names by one and the same start.
mlir::FailureOr<WeightsByKey>
findWeights(llvm::ArrayRef<mlir::func::FuncOp> functions,
            llvm::ArrayRef<std::string> keys, const WeightSearch &search,
            mlir::Location loc);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EDITS_WEIGHTNAMES_H
