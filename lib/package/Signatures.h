//===- Signatures.h - Both forms of a description, seen as one ------------===//

#ifndef MIL_LIB_PACKAGE_SIGNATURES_H
#define MIL_LIB_PACKAGE_SIGNATURES_H

#include "lib/package/Specification.h"
#include "lib/package/Specification.pb.h"

namespace mil {

using Features = google::protobuf::RepeatedPtrField<proto::Feature>;

/// Empty if the model has none.
proto::Description descriptionOf(const Specification &model);

/// The function called `name`, or else the default one. A description without
/// a list of functions has only `main`.
proto::Signature signatureOf(const proto::Description &description,
                             llvm::StringRef name = {});

/// Writes the fields that a description without a list of functions has.
void setOnlySignature(proto::Description &description,
                      const proto::Signature &signature);

} // namespace mil

#endif // MIL_LIB_PACKAGE_SIGNATURES_H
