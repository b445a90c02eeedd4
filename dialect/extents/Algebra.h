//===- Algebra.h - Expressions for extents, and their ranges --------------===//
//
// An expression is an `AffineExpr` in a normal form: a sum of products of
// symbols. So `==` on two of them proves that they are equal in every run. A
// symbol is an input's extent, a number that only a run can tell, or a function
// such as `min` of other expressions, which has one symbol however often it is
// asked for.
//
// Arguments may be any expressions of these symbols, such as `a + b * 2`.
// Results are in normal form.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_EXTENTS_ALGEBRA_H
#define MIL_DIALECT_EXTENTS_ALGEBRA_H

#include "dialect/extents/Interval.h"
#include "mlir/IR/AffineExpr.h"
#include "llvm/ADT/DenseMap.h"

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mil {

class Polynomial;

using Exprs = llvm::SmallVector<mlir::AffineExpr, 5>;

/// The value of an expression in normal form, which may be null, if it has only
/// one.
inline std::optional<int64_t> constantOf(mlir::AffineExpr expr) {
  auto constant = llvm::dyn_cast_if_present<mlir::AffineConstantExpr>(expr);
  return constant ? std::optional(constant.getValue()) : std::nullopt;
}

class ExtentAlgebra {
public:
  explicit ExtentAlgebra(mlir::MLIRContext *context) : context(context) {}

  mlir::AffineExpr simplify(mlir::AffineExpr expr);
  /// Bounds that no run passes, though it need not reach them.
  Interval rangeOf(mlir::AffineExpr expr);
  /// Whether `a <= b` is certain.
  bool isAtMost(mlir::AffineExpr a, mlir::AffineExpr b);
  /// Whether it is certain to lie in `range`. This assumes what `rangeOf` does
  /// not: that an extent with no bound still fits the int32 of a `shape`.
  bool fits(mlir::AffineExpr expr, Interval range);
  /// `mask[3] - ids[1]`, with `?0`, `?1`... for what only a run can tell.
  std::string spell(mlir::AffineExpr expr);

  mlir::AffineExpr constant(int64_t value) const;
  /// Unlike the operators of `AffineExpr`, these three cannot overflow.
  mlir::AffineExpr sum(llvm::ArrayRef<mlir::AffineExpr> terms);
  mlir::AffineExpr difference(mlir::AffineExpr a, mlir::AffineExpr b);
  mlir::AffineExpr product(llvm::ArrayRef<mlir::AffineExpr> factors);
  /// Rounded down, and 0 if `b` is.
  mlir::AffineExpr quotient(mlir::AffineExpr a, mlir::AffineExpr b);
  /// `a / b`, where `b` is known to be positive and to leave no remainder.
  mlir::AffineExpr exactQuotient(mlir::AffineExpr a, mlir::AffineExpr b);
  mlir::AffineExpr minimum(mlir::AffineExpr a, mlir::AffineExpr b);
  mlir::AffineExpr maximum(mlir::AffineExpr a, mlir::AffineExpr b);
  /// The extent that two axes broadcast to, in a run where they do. So `b`
  /// cannot enlarge `a` if this is `a`.
  mlir::AffineExpr broadcast(mlir::AffineExpr a, mlir::AffineExpr b);

  /// What an integer type of this range makes of `expr`, by wrapping it.
  mlir::AffineExpr narrow(mlir::AffineExpr expr, Interval range);

  /// A symbol that equals no other.
  mlir::AffineExpr unknown(Interval range, std::string name = {});
  /// A function of which only the range is known, and that equal arguments give
  /// equal results.
  mlir::AffineExpr apply(llvm::StringRef name,
                         llvm::ArrayRef<mlir::AffineExpr> arguments,
                         Interval range);

protected:
  /// These state what holds in every run. Expressions from before then need
  /// `simplify` to be in normal form. What cannot be used is ignored.
  void assumeEqual(mlir::AffineExpr a, mlir::AffineExpr b);
  void assumeWithin(mlir::AffineExpr expr, Interval range);

private:
  struct Symbol {
    /// Of the input's axis, or of the function.
    std::string name;
    Exprs arguments;
    Interval range;
    /// How deeply functions nest in it.
    int depth = 0;
    /// What it is known to equal, in older symbols.
    mlir::AffineExpr replacement;
  };

  Symbol *symbolOf(mlir::AffineExpr expr);
  /// The arguments of `expr` if it is the function `name`, else itself.
  Exprs operandsOf(mlir::AffineExpr expr, llvm::StringRef name);
  Polynomial expand(mlir::AffineExpr expr);
  mlir::AffineExpr finish(const Polynomial &polynomial);
  mlir::AffineExpr resolveLeaf(mlir::AffineExpr leaf);
  mlir::AffineExpr reapply(const Symbol &symbol, const Exprs &arguments);
  Interval evaluate(mlir::AffineExpr expr, Interval limit);
  mlir::AffineExpr divideByConstant(mlir::AffineExpr a, int64_t b);
  bool solve(const Polynomial &zero);
  void replace(mlir::AffineExpr symbol, mlir::AffineExpr value);
  void matchBroadcastFactors(const Polynomial &zero);

  mlir::MLIRContext *context;
  std::deque<Symbol> symbols;
  std::map<std::pair<std::string, std::vector<const void *>>, mlir::AffineExpr>
      applications;
  llvm::DenseMap<mlir::AffineExpr, mlir::AffineExpr> normalForms;
  /// What is known of a sum besides the ranges of its symbols.
  llvm::DenseMap<mlir::AffineExpr, Interval> bounds;
  int unknowns = 0;
  /// Each replacement voids the normal forms, so their number is limited.
  int replacementsLeft = 512;
};

} // namespace mil

#endif // MIL_DIALECT_EXTENTS_ALGEBRA_H
