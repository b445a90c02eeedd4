//===- Families.h - Registration of each op family ------------------------===//

#ifndef MIL_DIALECT_OPS_FAMILIES_H
#define MIL_DIALECT_OPS_FAMILIES_H

#include "dialect/Ops.h"

namespace mil {

template <typename... Ops>
void registerOps(MILDialect &dialect) {
  (mlir::RegisteredOperationName::insert<Ops>(dialect), ...);
}

void registerActivationOps(MILDialect &dialect);
void registerBinaryOps(MILDialect &dialect);
void registerBlocksOps(MILDialect &dialect);
void registerCompressionOps(MILDialect &dialect);
void registerControlFlowOps(MILDialect &dialect);
void registerConvolutionOps(MILDialect &dialect);
void registerCoreOps(MILDialect &dialect);
void registerImageOps(MILDialect &dialect);
void registerIndexingOps(MILDialect &dialect);
void registerLayoutOps(MILDialect &dialect);
void registerLinearOps(MILDialect &dialect);
void registerListsOps(MILDialect &dialect);
void registerNormalizationOps(MILDialect &dialect);
void registerPoolingOps(MILDialect &dialect);
void registerQuantizationOps(MILDialect &dialect);
void registerRandomOps(MILDialect &dialect);
void registerRankingOps(MILDialect &dialect);
void registerRecurrentOps(MILDialect &dialect);
void registerReductionOps(MILDialect &dialect);
void registerSlicingOps(MILDialect &dialect);
void registerStateOps(MILDialect &dialect);
void registerTensorOps(MILDialect &dialect);
void registerUnaryOps(MILDialect &dialect);

inline void registerAllOps(MILDialect &dialect) {
  registerActivationOps(dialect);
  registerBinaryOps(dialect);
  registerBlocksOps(dialect);
  registerCompressionOps(dialect);
  registerControlFlowOps(dialect);
  registerConvolutionOps(dialect);
  registerCoreOps(dialect);
  registerImageOps(dialect);
  registerIndexingOps(dialect);
  registerLayoutOps(dialect);
  registerLinearOps(dialect);
  registerListsOps(dialect);
  registerNormalizationOps(dialect);
  registerPoolingOps(dialect);
  registerQuantizationOps(dialect);
  registerRandomOps(dialect);
  registerRankingOps(dialect);
  registerRecurrentOps(dialect);
  registerReductionOps(dialect);
  registerSlicingOps(dialect);
  registerStateOps(dialect);
  registerTensorOps(dialect);
  registerUnaryOps(dialect);
}

} // namespace mil

#endif // MIL_DIALECT_OPS_FAMILIES_H
