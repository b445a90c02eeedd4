//===- MakePort.h - The port for a value of a program ---------------------===//

#ifndef MIL_LIB_SAMPLES_MAKEPORT_H
#define MIL_LIB_SAMPLES_MAKEPORT_H

#include "dialect/Ops.h"
#include "lib/samples/Port.h"

namespace mil {

/// Takes the feature of its name from `described`, if there is one. Fails,
/// with no message, for a type that no array stands for.
mlir::FailureOr<Port> makePort(const std::string &name, mlir::Type type,
                               llvm::ArrayRef<Feature> described);

} // namespace mil

#endif // MIL_LIB_SAMPLES_MAKEPORT_H
