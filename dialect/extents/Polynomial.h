//===- Polynomial.h - Sums of products of symbols -------------------------===//
//
// Upstream's affine expressions can hold a product of symbols, such as a batch
// size times a length, but have no normal form for one. This is that form.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_EXTENTS_POLYNOMIAL_H
#define MIL_DIALECT_EXTENTS_POLYNOMIAL_H

#include "mlir/IR/AffineExpr.h"
#include "llvm/ADT/SmallVector.h"

#include <map>
#include <optional>

namespace mil {

class Polynomial {
public:
  /// The positions of the symbols that a term multiplies, sorted.
  using Monomial = llvm::SmallVector<unsigned, 2>;
  struct HigherDegreeFirst {
    bool operator()(const Monomial &a, const Monomial &b) const {
      return a.size() != b.size() ? a.size() > b.size() : a < b;
    }
  };
  /// No coefficient is 0.
  using Terms = std::map<Monomial, int64_t, HigherDegreeFirst>;

  Polynomial(int64_t coefficient = 0, const Monomial &monomial = {});

  /// Reads sums and products. `leaf` may give what any other part stands for,
  /// as a sum of products; without it, those parts must be symbols.
  static Polynomial
  of(mlir::AffineExpr expr,
     llvm::function_ref<mlir::AffineExpr(mlir::AffineExpr)> leaf = {});
  /// Equal polynomials give the same expression. Null if this one overflowed,
  /// or outgrew the size that keeps every operation constant in time.
  mlir::AffineExpr toExpr(mlir::MLIRContext *context) const;

  bool isValid() const { return valid; }
  const Terms &getTerms() const { return terms; }

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator*(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const {
    return *this + other * -1;
  }
  /// The quotient, if it is a polynomial.
  std::optional<Polynomial> divideExactly(const Polynomial &divisor) const;

private:
  void addTerm(const Monomial &monomial, std::optional<int64_t> coefficient);

  Terms terms;
  bool valid = true;
};

} // namespace mil

#endif // MIL_DIALECT_EXTENTS_POLYNOMIAL_H
