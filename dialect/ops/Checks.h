//===- Checks.h - Constraints that many ops share -------------------------===//
//
// Each check names a parameter of the op under inference. It passes if that
// parameter is absent or its value is unknown, and words the error otherwise.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_OPS_CHECKS_H
#define MIL_DIALECT_OPS_CHECKS_H

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/TypeInference.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"

#define MIL_CHECK(expression)                                                  \
  do {                                                                         \
    if (::llvm::failed(expression))                                            \
      return ::llvm::failure();                                                \
  } while (false)

/// Defines `inferTypes` for an op whose rule is shared.
#define MIL_INFER_WITH(Op, rule)                                               \
  ::llvm::LogicalResult Op::inferTypes(TypeInference &infer) {                 \
    return rule(infer);                                                        \
  }

namespace mil {

constexpr int64_t anyRank = INT64_MAX;

/// The first value bound to a parameter, or null.
mlir::Value argumentOf(mlir::Operation *op, llvm::StringRef param);
inline mlir::Value argumentOf(const TypeInference &infer,
                              llvm::StringRef param) {
  return argumentOf(infer.getOp(), param);
}

/// Fails with "<param> is 'name' (type); expected <expected>".
llvm::LogicalResult mismatch(TypeInference &infer, llvm::StringRef param,
                             llvm::StringRef expected);
/// Fails with the message of `status`, unless that is OK.
llvm::LogicalResult checkStatus(TypeInference &infer,
                                const absl::Status &status);

llvm::LogicalResult checkRank(TypeInference &infer, llvm::StringRef param,
                              int64_t least, int64_t most);
inline llvm::LogicalResult checkRank(TypeInference &infer,
                                     llvm::StringRef param, int64_t rank) {
  return checkRank(infer, param, rank, rank);
}
/// A dynamic extent, on either side, matches any.
llvm::LogicalResult checkShape(TypeInference &infer, llvm::StringRef param,
                               llvm::ArrayRef<int64_t> expected);
/// No element of an integer parameter is below `least`.
llvm::LogicalResult checkAtLeast(TypeInference &infer, llvm::StringRef param,
                                 int64_t least);
llvm::LogicalResult checkChoice(TypeInference &infer, llvm::StringRef param,
                                llvm::ArrayRef<llvm::StringRef> choices);

/// `axes` are distinct axes of `tensor`, once that has gained `added` more.
llvm::LogicalResult checkAxes(TypeInference &infer,
                              const std::optional<Extents> &axes,
                              mlir::Value tensor, int64_t added = 0);
llvm::LogicalResult checkAxis(TypeInference &infer, std::optional<int64_t> axis,
                              mlir::Value tensor, int64_t added = 0);

/// The element type that a string parameter names, or `fallback` without it.
/// Fails unless it is one of `choices`.
mlir::FailureOr<mlir::Type>
namedElementType(TypeInference &infer, llvm::StringRef param,
                 llvm::ArrayRef<llvm::StringRef> choices, DType fallback);
/// The element type of the first of `params` that is bound, or `fallback`.
mlir::Type boundElementType(const TypeInference &infer,
                            llvm::ArrayRef<llvm::StringRef> params,
                            DType fallback);

/// Whether the shapes can turn out equal.
bool mayEqual(llvm::ArrayRef<int64_t> a, llvm::ArrayRef<int64_t> b);
/// Of two extents that must be equal, one that is known.
inline int64_t eitherExtent(int64_t a, int64_t b) { return isKnown(a) ? a : b; }
/// `extent / divisor`, rounded down, for a positive divisor.
int64_t divideExtent(int64_t extent, int64_t divisor);
/// Whether `divisor` can turn out positive and leave no remainder.
bool mayDivide(int64_t divisor, int64_t extent);
/// `extent - before - after`
inline int64_t shrinkExtent(int64_t extent, int64_t before, int64_t after) {
  return addExtents(extent, -before - after);
}
inline bool isNegative(int64_t extent) { return isKnown(extent) && extent < 0; }

/// The most exact type that covers both, or null if no value could have both.
mlir::Type joinTypes(mlir::Type a, mlir::Type b);

/// The result has the type of `x`.
llvm::LogicalResult inferLikeX(TypeInference &infer);
/// The result's extents are the values of the parameter `shape`.
llvm::LogicalResult inferFromShapeParam(TypeInference &infer,
                                        mlir::Type elementType);
/// The result of a convolution or a pool, which has `channels` channels.
llvm::LogicalResult inferWindowed(TypeInference &infer, int64_t channels);
/// `scale` and `zero_point` are scalars, or vectors along `axis` of `data`.
llvm::LogicalResult checkAffineParams(TypeInference &infer, mlir::Value data);

} // namespace mil

#endif // MIL_DIALECT_OPS_CHECKS_H
