//===- Statistics.h - What a program holds and costs ----------------------===//

#ifndef MIL_PASSES_ANALYSIS_STATISTICS_H
#define MIL_PASSES_ANALYSIS_STATISTICS_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

#include <map>

namespace mil {

struct ActivationSize {
  std::string name;
  std::string op;
  /// As MIL spells it.
  std::string type;
  int64_t bytes = 0;
};

struct FunctionStatistics {
  std::string name;
  std::string opset;
  /// With nested blocks and named constants: the statements of `model.mil`.
  int64_t opCount = 0;
  std::map<std::string, int64_t> opsByKind;
  /// Each weight counts once, however often it is used.
  int64_t weightBytes = 0;
  std::map<std::string, int64_t> weightBytesByEncoding;
  /// Of the products, as in `productFlops`. A nested block counts once.
  double flops = 0;
  /// The largest first.
  std::vector<ActivationSize> largestActivations;
  /// The default shapes of flexible inputs, for which sizes and FLOPs hold.
  std::map<std::string, Shape> assumedShapes;
  /// Ops that sizes and FLOPs leave out, since an extent is known only at run
  /// time.
  int64_t opsOfUnknownSize = 0;
};

struct Statistics {
  std::vector<FunctionStatistics> functions;
  /// A weight that functions share counts once.
  int64_t weightBytes = 0;
};

/// Needs no weight file.
Statistics collectStatistics(mlir::ModuleOp program,
                             size_t largestActivations = 5);

void printStatistics(const Statistics &statistics, llvm::raw_ostream &stream);
void printStatisticsAsJson(const Statistics &statistics,
                           llvm::raw_ostream &stream);

} // namespace mil

#endif // MIL_PASSES_ANALYSIS_STATISTICS_H
