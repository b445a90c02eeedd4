//===- Ops.h - The mil dialect with its types, attributes and ops ---------===//

#ifndef MIL_DIALECT_OPS_H
#define MIL_DIALECT_OPS_H

#include "dialect/Format.h"
#include "dialect/Match.h"
#include "dialect/Schema.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mil {
class TypeInference;
class WeightStore;

/// Marks ops that act on each element alone, broadcasting all of their `Data`
/// operands as NumPy does.
template <typename Op>
class Elementwise : public mlir::OpTrait::TraitBase<Op, Elementwise> {};

/// Marks the `constexpr_*` ops, whose results are constants kept compressed.
template <typename Op>
class Constexpr : public mlir::OpTrait::TraitBase<Op, Constexpr> {};
} // namespace mil

#include "dialect/Dialect.h.inc"
#include "dialect/Interfaces.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialect/Types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Attributes.h.inc"

#define GET_OP_CLASSES
#include "dialect/ops/Activation.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Binary.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Blocks.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Compression.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/ControlFlow.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Convolution.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Core.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Image.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Indexing.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Layout.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Linear.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Lists.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Normalization.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Pooling.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Quantization.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Random.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Ranking.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Recurrent.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Reduction.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Slicing.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/State.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Tensor.h.inc"
#define GET_OP_CLASSES
#include "dialect/ops/Unary.h.inc"

#endif // MIL_DIALECT_OPS_H
