//===- Features.h - One feature of a description, against the IR ----------===//

#ifndef MIL_LIB_PACKAGE_FEATURES_H
#define MIL_LIB_PACKAGE_FEATURES_H

#include "dialect/Ops.h"
#include "lib/package/Interface.h"
#include "lib/package/Specification.pb.h"

namespace mil {

Feature readFeature(const proto::Feature &message);

int32_t colorSpaceCode(ColorSpace colors);

// Both leave a message as it is where it already suits the type.

/// `flexible` is what the function's attribute says of the input, or null.
void describeInput(mlir::Type type, const Shapes *flexible,
                   proto::Feature &message);
/// A description may leave an output's shape open. With `inputsChanged`, what
/// it says is replaced by what the type does.
void describeOutput(mlir::Type type, bool inputsChanged,
                    proto::Feature &message);

/// Whether there are inputs, and none of them is required.
bool allOptional(
    const google::protobuf::RepeatedPtrField<proto::Feature> &inputs);

/// Whether Core ML has arrays with these elements. Others are described as the
/// nearest that it has.
bool isArrayElement(DType type);

} // namespace mil

#endif // MIL_LIB_PACKAGE_FEATURES_H
