//===- Expressible.h - Whether MIL has a type or a value ------------------===//
//
// IR that was written by hand may hold any MLIR type or attribute.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_INTERCHANGE_EXPRESSIBLE_H
#define MIL_LIB_INTERCHANGE_EXPRESSIBLE_H

#include "absl/status/status.h"
#include "dialect/Ops.h"
#include "llvm/ADT/StringExtras.h"

namespace mil {

/// Refuses a rank beyond the limit, and extents whose product overflows.
absl::Status checkShape(llvm::ArrayRef<int64_t> shape);
absl::Status checkExpressible(mlir::Type type);
absl::Status checkExpressible(mlir::Attribute value);

/// Whether a value of type `actual` may stand where `declared` is written: the
/// two are equal, but for extents and lengths that only `actual` knows.
bool refinesType(mlir::Type actual, mlir::Type declared);

/// Whether MIL allows `name` for a value, a function or a parameter.
bool isIdentifier(llvm::StringRef name);
inline bool startsIdentifier(char c) { return llvm::isAlpha(c) || c == '_'; }
inline bool continuesIdentifier(char c) {
  return llvm::isAlnum(c) || c == '_' || c == '@';
}

} // namespace mil

#endif // MIL_LIB_INTERCHANGE_EXPRESSIBLE_H
