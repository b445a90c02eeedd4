//===- OpenModels.h - From a program to the model that holds it -----------===//
//
// A pass is given one module, but a few need its description or the other
// stages of its pipeline.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_OPENMODELS_H
#define MIL_LIB_MODEL_OPENMODELS_H

#include "lib/package/Specification.h"

namespace mil {

/// The outermost model that has `program`, or null if no open model does. Its
/// descriptions are as they were read, or as the last edit left them.
Specification *modelHolding(mlir::ModuleOp program);

struct OpenModels;

/// While it lives, `modelHolding` finds `model`.
class OpenModel {
public:
  OpenModel(Specification &model, mlir::MLIRContext *context);
  ~OpenModel();
  OpenModel(const OpenModel &) = delete;
  OpenModel &operator=(const OpenModel &) = delete;

private:
  Specification &model;
  OpenModels *all;
};

} // namespace mil

#endif // MIL_LIB_MODEL_OPENMODELS_H
