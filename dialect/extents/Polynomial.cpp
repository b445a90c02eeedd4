//===- Polynomial.cpp - Sums of products of symbols -----------------------===//

#include "dialect/extents/Polynomial.h"

#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace mil {

static constexpr size_t mostTerms = 16;
static constexpr size_t highestDegree = 8;

Polynomial::Polynomial(int64_t coefficient, const Monomial &monomial) {
  addTerm(monomial, coefficient);
}

void Polynomial::addTerm(const Monomial &monomial,
                         std::optional<int64_t> coefficient) {
  if (coefficient)
    coefficient = llvm::checkedAdd(terms[monomial], *coefficient);
  // The least integer has no negative.
  if (!coefficient || coefficient == INT64_MIN)
    valid = false;
  if (!valid || coefficient == 0)
    terms.erase(monomial);
  else
    terms[monomial] = *coefficient;
  valid &= terms.size() <= mostTerms && monomial.size() <= highestDegree;
}

Polynomial Polynomial::of(AffineExpr expr,
                          function_ref<AffineExpr(AffineExpr)> leaf) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (expr.getKind() == AffineExprKind::Add)
    return of(binary.getLHS(), leaf) + of(binary.getRHS(), leaf);
  if (expr.getKind() == AffineExprKind::Mul)
    return of(binary.getLHS(), leaf) * of(binary.getRHS(), leaf);
  if (leaf)
    return of(leaf(expr));
  return {1, {cast<AffineSymbolExpr>(expr).getPosition()}};
}

AffineExpr Polynomial::toExpr(MLIRContext *context) const {
  if (!valid)
    return nullptr;
  AffineExpr sum;
  for (const auto &[monomial, coefficient] : terms) {
    AffineExpr term = getAffineConstantExpr(coefficient, context);
    for (unsigned symbol : monomial)
      term = term * getAffineSymbolExpr(symbol, context);
    sum = sum ? sum + term : term;
  }
  return sum ? sum : getAffineConstantExpr(0, context);
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = *this;
  sum.valid &= other.valid;
  for (const auto &[monomial, coefficient] : other.terms)
    sum.addTerm(monomial, coefficient);
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product;
  product.valid = valid && other.valid;
  for (const auto &[left, a] : terms)
    for (const auto &[right, b] : other.terms) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      product.addTerm(both, llvm::checkedMul(a, b));
    }
  return product;
}

std::optional<Polynomial>
Polynomial::divideExactly(const Polynomial &divisor) const {
  if (!divisor.valid || divisor.terms.empty())
    return std::nullopt;
  const auto &[factors, scale] = *divisor.terms.begin();
  Polynomial quotient, rest = *this;
  while (rest.valid && quotient.valid) {
    if (rest.terms.empty())
      return quotient;
    const auto &[monomial, coefficient] = *rest.terms.begin();
    if (coefficient % scale != 0 || !std::ranges::includes(monomial, factors))
      break;
    Monomial others;
    std::ranges::set_difference(monomial, factors, std::back_inserter(others));
    Polynomial term(coefficient / scale, others);
    quotient = quotient + term;
    rest = rest - term * divisor;
  }
  return std::nullopt;
}

} // namespace mil
