//===- Algebra.cpp - Expressions for extents, and their ranges ------------===//

#include "dialect/extents/Algebra.h"

#include "dialect/extents/Polynomial.h"
#include "fmt/format.h"
#include "fmt/ranges.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <numeric>

using namespace mlir;

namespace mil {

// The functions that the algebra knows more of than a range.
static constexpr StringLiteral quotientName = "floordiv";
static constexpr StringLiteral exactQuotientName = "div";
static constexpr StringLiteral minimumName = "min";
static constexpr StringLiteral maximumName = "max";
static constexpr StringLiteral broadcastName = "broadcast";

/// A function that is deeper or wider keeps only its range.
static constexpr int deepestFunction = 24;
static constexpr size_t mostArguments = 8;

//===----------------------------------------------------------------------===//
// Symbols and normal forms
//===----------------------------------------------------------------------===//

AffineExpr ExtentAlgebra::constant(int64_t value) const {
  return getAffineConstantExpr(value, context);
}

AffineExpr ExtentAlgebra::unknown(Interval range, std::string name) {
  if (range.lower == range.upper)
    return constant(range.lower);
  symbols.push_back({name.empty() ? fmt::format("?{}", unknowns++) : name,
                     /*arguments=*/{}, range});
  return getAffineSymbolExpr(symbols.size() - 1, context);
}

AffineExpr ExtentAlgebra::apply(StringRef name, ArrayRef<AffineExpr> arguments,
                                Interval range) {
  if (range.lower == range.upper)
    return constant(range.lower);
  Symbol symbol{name.str(), {}, range};
  std::vector<const void *> key;
  for (AffineExpr argument : arguments) {
    key.push_back(
        symbol.arguments.emplace_back(simplify(argument)).getAsOpaquePointer());
    symbol.arguments.back().walk([&](AffineExpr part) {
      if (Symbol *inner = symbolOf(part))
        symbol.depth = std::max(symbol.depth, inner->depth + 1);
    });
  }
  if (llvm::is_contained({minimumName, maximumName, broadcastName}, name))
    llvm::sort(key);
  AffineExpr &known = applications[{name.str(), key}];
  if (known)
    return simplify(known);
  if (symbol.depth > deepestFunction || arguments.size() > mostArguments)
    return known = unknown(range);
  symbols.push_back(std::move(symbol));
  return known = getAffineSymbolExpr(symbols.size() - 1, context);
}

ExtentAlgebra::Symbol *ExtentAlgebra::symbolOf(AffineExpr expr) {
  auto symbol = dyn_cast<AffineSymbolExpr>(expr);
  return symbol ? &symbols[symbol.getPosition()] : nullptr;
}

Exprs ExtentAlgebra::operandsOf(AffineExpr expr, StringRef name) {
  Symbol *symbol = symbolOf(expr);
  return symbol && symbol->name == name ? symbol->arguments : Exprs{expr};
}

AffineExpr ExtentAlgebra::reapply(const Symbol &symbol,
                                  const Exprs &arguments) {
  if (symbol.name == quotientName)
    return quotient(arguments[0], arguments[1]);
  if (symbol.name == exactQuotientName)
    return exactQuotient(arguments[0], arguments[1]);
  if (symbol.name == minimumName)
    return minimum(arguments[0], arguments[1]);
  if (symbol.name == maximumName)
    return maximum(arguments[0], arguments[1]);
  if (symbol.name != broadcastName)
    return apply(symbol.name, arguments, symbol.range);
  AffineExpr result = constant(1);
  for (AffineExpr argument : arguments)
    result = broadcast(result, argument);
  return result;
}

AffineExpr ExtentAlgebra::resolveLeaf(AffineExpr leaf) {
  if (auto binary = dyn_cast<AffineBinaryOpExpr>(leaf)) {
    AffineExpr a = binary.getLHS(), b = binary.getRHS();
    if (leaf.getKind() == AffineExprKind::FloorDiv)
      return quotient(a, b);
    if (leaf.getKind() == AffineExprKind::CeilDiv)
      return quotient(sum({a, b, constant(-1)}), b);
    return difference(a, product({quotient(a, b), b}));
  }
  // Standing for itself meanwhile ends a cycle of symbols that are all equal.
  if (auto [known, isNew] = normalForms.try_emplace(leaf, leaf); !isNew)
    return known->second;
  const Symbol &symbol = *symbolOf(leaf);
  AffineExpr result = leaf;
  if (symbol.replacement) {
    result = simplify(symbol.replacement);
  } else {
    Exprs arguments = symbol.arguments;
    for (AffineExpr &argument : arguments)
      argument = simplify(argument);
    if (arguments != symbol.arguments)
      result = reapply(symbol, arguments);
  }
  return normalForms[leaf] = result;
}

Polynomial ExtentAlgebra::expand(AffineExpr expr) {
  return Polynomial::of(expr,
                        [&](AffineExpr leaf) { return resolveLeaf(leaf); });
}

AffineExpr ExtentAlgebra::finish(const Polynomial &polynomial) {
  AffineExpr expr = polynomial.toExpr(context);
  return expr ? expr : unknown({});
}

AffineExpr ExtentAlgebra::simplify(AffineExpr expr) {
  if (isa<AffineConstantExpr>(expr))
    return expr;
  if (AffineExpr known = normalForms.lookup(expr))
    return known;
  AffineExpr result = finish(expand(expr));
  return normalForms[expr] = result;
}

std::string ExtentAlgebra::spell(AffineExpr expr) {
  Polynomial polynomial = Polynomial::of(simplify(expr));
  std::string text;
  for (const auto &[monomial, coefficient] : polynomial.getTerms()) {
    SmallVector<std::string> factors;
    if (monomial.empty() || std::abs(coefficient) != 1)
      factors.push_back(std::to_string(std::abs(coefficient)));
    for (unsigned position : monomial) {
      const Symbol &symbol = symbols[position];
      auto arguments = llvm::map_to_vector(
          symbol.arguments, [&](AffineExpr inner) { return spell(inner); });
      factors.push_back(
          arguments.empty()
              ? symbol.name
              : fmt::format("{}({})", symbol.name, fmt::join(arguments, ", ")));
    }
    if (!text.empty())
      text += coefficient < 0 ? " - " : " + ";
    else if (coefficient < 0)
      text += "-";
    text += fmt::format("{}", fmt::join(factors, " * "));
  }
  return text.empty() ? "0" : text;
}

//===----------------------------------------------------------------------===//
// Ranges
//===----------------------------------------------------------------------===//

/// The range of a normal form, if each of its symbols is also within `limit`.
Interval ExtentAlgebra::evaluate(AffineExpr expr, Interval limit) {
  if (std::optional<int64_t> value = constantOf(expr))
    return {*value, *value};
  if (Symbol *symbol = symbolOf(expr))
    return symbol->range.intersect(limit);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Interval a = evaluate(binary.getLHS(), limit);
  Interval b = evaluate(binary.getRHS(), limit);
  return bounds.lookup(expr).intersect(
      expr.getKind() == AffineExprKind::Add ? a + b : a * b);
}

Interval ExtentAlgebra::rangeOf(AffineExpr expr) {
  return evaluate(simplify(expr), {});
}

bool ExtentAlgebra::fits(AffineExpr expr, Interval range) {
  return range.contains(evaluate(simplify(expr), {-Interval::infinity,
                                                  /*upper=*/INT32_MAX}));
}

bool ExtentAlgebra::isAtMost(AffineExpr a, AffineExpr b) {
  Exprs smaller = operandsOf(simplify(a), minimumName);
  Exprs larger = operandsOf(simplify(b), maximumName);
  smaller.push_back(a);
  larger.push_back(b);
  for (AffineExpr low : smaller)
    for (AffineExpr high : larger)
      if (rangeOf(low).upper < rangeOf(high).lower ||
          rangeOf(difference(high, low)).lower >= 0)
        return true;
  return false;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

AffineExpr ExtentAlgebra::sum(ArrayRef<AffineExpr> terms) {
  Polynomial result;
  for (AffineExpr term : terms)
    result = result + expand(term);
  return finish(result);
}

AffineExpr ExtentAlgebra::difference(AffineExpr a, AffineExpr b) {
  Polynomial result = expand(a);
  return finish(result - expand(b));
}

AffineExpr ExtentAlgebra::product(ArrayRef<AffineExpr> factors) {
  Polynomial result = 1;
  for (AffineExpr factor : factors)
    result = result * expand(factor);
  return finish(result);
}

/// The range of `floor(a / b)`, where `b` is positive.
static Interval divide(Interval a, Interval b) {
  auto bound = [](int64_t value, int64_t divisor) {
    return std::abs(value) == Interval::infinity
               ? value
               : llvm::divideFloorSigned(value, divisor);
  };
  return {bound(a.lower, a.lower < 0 ? b.lower : b.upper),
          bound(a.upper, a.upper < 0 ? b.upper : b.lower)};
}

/// Takes out all that `b` divides, so that `(n + 3) / 2` and `(n + 1) / 2 + 1`
/// share a symbol.
AffineExpr ExtentAlgebra::divideByConstant(AffineExpr a, int64_t b) {
  Polynomial dividend = Polynomial::of(a), whole, rest;
  int64_t common = b;
  for (const auto &[monomial, coefficient] : dividend.getTerms()) {
    if (monomial.empty() || coefficient % b == 0)
      whole =
          whole + Polynomial(llvm::divideFloorSigned(coefficient, b), monomial);
    else
      common = std::gcd(common, coefficient);
  }
  Polynomial remainder = dividend - whole * b;
  if (!remainder.isValid())
    return unknown({});
  for (const auto &[monomial, coefficient] : remainder.getTerms())
    rest = rest + Polynomial(coefficient / common, monomial);
  b /= common;
  AffineExpr reduced = finish(rest);
  AffineExpr part = apply(quotientName, {reduced, constant(b)},
                          divide(rangeOf(reduced), {b, b}));
  return finish(whole + Polynomial::of(part));
}

AffineExpr ExtentAlgebra::quotient(AffineExpr a, AffineExpr b) {
  a = simplify(a);
  b = simplify(b);
  Interval dividend = rangeOf(a), divisor = rangeOf(b);
  if (constantOf(b) > 0)
    return divideByConstant(a, divisor.lower);
  if (divisor.lower > 0) {
    auto exact = Polynomial::of(a).divideExactly(Polynomial::of(b));
    return exact ? finish(*exact)
                 : apply(quotientName, {a, b}, divide(dividend, divisor));
  }
  Interval range;
  if (a == b)
    range = {0, 1};
  else if (dividend.lower >= 0 && divisor.lower >= 0)
    range = {0, dividend.upper};
  return apply(quotientName, {a, b}, range);
}

AffineExpr ExtentAlgebra::exactQuotient(AffineExpr a, AffineExpr b) {
  a = simplify(a);
  b = simplify(b);
  if (auto exact = Polynomial::of(a).divideExactly(Polynomial::of(b)))
    return finish(*exact);
  Interval dividend = rangeOf(a), divisor = rangeOf(b);
  Interval range = divide(dividend, {std::max<int64_t>(divisor.lower, 1),
                                     std::max<int64_t>(divisor.upper, 1)});
  if (dividend.lower > 0 && range.upper > 0)
    range.lower = std::max<int64_t>(range.lower, 1);
  return apply(exactQuotientName, {a, b}, range);
}

AffineExpr ExtentAlgebra::minimum(AffineExpr a, AffineExpr b) {
  if (isAtMost(a, b))
    return simplify(a);
  if (isAtMost(b, a))
    return simplify(b);
  Interval x = rangeOf(a), y = rangeOf(b);
  return apply(minimumName, {a, b},
               {std::min(x.lower, y.lower), std::min(x.upper, y.upper)});
}

AffineExpr ExtentAlgebra::maximum(AffineExpr a, AffineExpr b) {
  if (isAtMost(b, a))
    return simplify(a);
  if (isAtMost(a, b))
    return simplify(b);
  Interval x = rangeOf(a), y = rangeOf(b);
  return apply(maximumName, {a, b},
               {std::max(x.lower, y.lower), std::max(x.upper, y.upper)});
}

AffineExpr ExtentAlgebra::broadcast(AffineExpr a, AffineExpr b) {
  a = simplify(a);
  b = simplify(b);
  if (a == b || b == 1)
    return a;
  if (a == 1 || (constantOf(b) && !constantOf(a)))
    return b;
  Interval x = rangeOf(a), y = rangeOf(b);
  if (!x.contains(1))
    return a;
  if (!y.contains(1))
    return b;
  Exprs all = operandsOf(a, broadcastName);
  for (AffineExpr operand : operandsOf(b, broadcastName))
    if (!llvm::is_contained(all, operand))
      all.push_back(operand);
  return apply(broadcastName, all, x.hull(y));
}

AffineExpr ExtentAlgebra::narrow(AffineExpr expr, Interval range) {
  if (fits(expr, range))
    return simplify(expr);
  return apply("narrow", {expr, constant(range.lower), constant(range.upper)},
               range);
}

//===----------------------------------------------------------------------===//
// Assumptions
//===----------------------------------------------------------------------===//

void ExtentAlgebra::assumeWithin(AffineExpr expr, Interval range) {
  expr = simplify(expr);
  Interval known = rangeOf(expr), both = known.intersect(range);
  if (both == known || both.isEmpty())
    return;
  if (Symbol *symbol = symbolOf(expr))
    symbol->range = both;
  else
    bounds[expr] = both;
  if (both.lower == both.upper)
    assumeEqual(expr, constant(both.lower));
}

void ExtentAlgebra::replace(AffineExpr symbol, AffineExpr value) {
  Symbol &known = *symbolOf(symbol);
  if (known.range.intersect(rangeOf(value)).isEmpty())
    return;
  --replacementsLeft;
  known.replacement = value;
  normalForms.clear();
  assumeWithin(value, known.range);

  // The value of a function can settle its arguments.
  const Exprs &arguments = known.arguments;
  if (known.name == exactQuotientName)
    assumeEqual(arguments[0], product({value, arguments[1]}));
  if (known.name == minimumName || known.name == maximumName)
    for (int index : {0, 1})
      if (!rangeOf(difference(value, arguments[1 - index])).contains(0))
        assumeEqual(arguments[index], value);
}

/// Solves for the newest symbol, so that an input's extent is never given in
/// terms of what follows from it.
bool ExtentAlgebra::solve(const Polynomial &zero) {
  unsigned newest = 0;
  for (const auto &[monomial, coefficient] : zero.getTerms())
    if (!monomial.empty())
      newest = std::max(newest, monomial.back());
  Polynomial factor, rest;
  for (const auto &[monomial, coefficient] : zero.getTerms()) {
    if (!llvm::is_contained(monomial, newest))
      rest = rest - Polynomial(coefficient, monomial);
    else if (llvm::count(monomial, newest) > 1)
      return false;
    else
      factor = factor + Polynomial(coefficient, {monomial.begin(),
                                                 std::prev(monomial.end())});
  }
  std::optional<Polynomial> value = rest.divideExactly(factor);
  if (!value || rangeOf(finish(factor)).contains(0))
    return false;
  replace(getAffineSymbolExpr(newest, context), finish(*value));
  return true;
}

/// Broadcasting shrinks no positive extent. So if `broadcast(a, c) *
/// broadcast(b, d)` is `a * b`, as when masked scores are reshaped to the
/// queries' extents, neither has grown.
void ExtentAlgebra::matchBroadcastFactors(const Polynomial &zero) {
  if (zero.getTerms().size() != 2)
    return;
  using Term = std::pair<Polynomial::Monomial, int64_t>;
  auto [small, scale] = Term(*zero.getTerms().begin());
  auto [large, opposite] = Term(*zero.getTerms().rbegin());
  if (scale != -opposite || small.size() != large.size())
    return;
  if (small.back() > large.back())
    std::swap(small, large);
  SmallVector<std::pair<AffineExpr, AffineExpr>> pairs;
  for (unsigned position : large) {
    AffineExpr factor = getAffineSymbolExpr(position, context);
    Exprs operands = operandsOf(factor, broadcastName);
    operands.push_back(factor);
    auto *partner = llvm::find_if(small, [&](unsigned other) {
      return symbols[other].range.lower > 0 &&
             llvm::is_contained(operands, getAffineSymbolExpr(other, context));
    });
    if (partner == small.end() || symbols[position].range.lower <= 0)
      return;
    pairs.emplace_back(factor, getAffineSymbolExpr(*partner, context));
    small.erase(partner);
  }
  for (auto [factor, partner] : pairs)
    if (pairs.size() > 1)
      assumeEqual(factor, partner);
}

void ExtentAlgebra::assumeEqual(AffineExpr a, AffineExpr b) {
  if (a == b || replacementsLeft == 0)
    return;
  AffineExpr zero = difference(a, b);
  if (Polynomial terms = Polynomial::of(zero);
      !constantOf(zero) && !solve(terms))
    matchBroadcastFactors(terms);
}

} // namespace mil
