//===- Export.h - A model as an ONNX file ---------------------------------===//

#ifndef MIL_LIB_ONNX_EXPORT_H
#define MIL_LIB_ONNX_EXPORT_H

#include "lib/onnx/Options.h"
#include "lib/package/Specification.h"

#include <filesystem>

namespace mil {

/// Writes `file`, and tells whether its weights went to the side file `data`,
/// which is in the same folder. Edits the model's programs, and needs its
/// description to agree with them. Errors with no line are reported at `loc`.
mlir::FailureOr<bool> exportOnnx(Specification &model,
                                 const OnnxOptions &options,
                                 const std::filesystem::path &file,
                                 const std::filesystem::path &data,
                                 mlir::Location loc);

} // namespace mil

#endif // MIL_LIB_ONNX_EXPORT_H
