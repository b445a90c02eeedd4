//===- Writer.h - From a graph to an ONNX file ----------------------------===//

#ifndef MIL_LIB_ONNX_WRITER_H
#define MIL_LIB_ONNX_WRITER_H

#include "lib/onnx/Graph.h"

#include <filesystem>

namespace mil::onnx {

/// The first with 4-bit integers and a scale for each block.
constexpr int64_t opsetVersion = 21;

/// ONNX's number for an element type, if it has the type.
std::optional<int32_t> codeOf(DType type);

/// What a file says besides its graph.
struct Header {
  std::string graphName;
  std::string summary;
  std::map<std::string, std::string> properties;
};

/// Writes `file`, and weights to the side file `data` if they must or should go
/// there. Tells whether they did. Errors are reported at `loc`.
mlir::FailureOr<bool> write(const Graph &graph, const Header &header,
                            const std::filesystem::path &file,
                            const std::filesystem::path &data,
                            bool prefersExternal, mlir::Location loc);

} // namespace mil::onnx

#endif // MIL_LIB_ONNX_WRITER_H
