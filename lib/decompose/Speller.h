//===- Speller.h - Writes a decomposition as a formula --------------------===//
//
// Arithmetic on terms builds mil ops, and folds scalars that are known. So one
// formula serves fixed and flexible extents:
//
//   Term rows = s.extent(x, 0) * s.extent(x, 1);
//   return s.reshape(x, {rows, -1}) * 0.5;
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_DECOMPOSE_SPELLER_H
#define MIL_LIB_DECOMPOSE_SPELLER_H

#include "dialect/Builder.h"
#include "lib/decompose/Parameters.h"
#include "llvm/ADT/StringMap.h"

namespace mil::spelling {

class Speller;

struct Term : mlir::Value {
  Term() = default;
  Term(Speller *speller, mlir::Value value) : Value(value), speller(speller) {}

  Speller *speller = nullptr;
};

/// A term, or a number that takes the element type of the terms beside it.
struct Operand {
  Operand(Term term) : term(term) {}
  Operand(double number) : number(number) {}

  Term term;
  double number = 0;
};

Term operator+(Operand x, Operand y);
Term operator-(Operand x, Operand y);
Term operator*(Operand x, Operand y);
/// Integers round down.
Term operator/(Operand x, Operand y);
Term operator%(Operand x, Operand y);
Term minimum(Operand x, Operand y);
Term maximum(Operand x, Operand y);
Term less(Operand x, Operand y);
/// One of `a` and `b` has the result's shape, as Core ML wants.
Term select(Term condition, Operand a, Operand b);
inline Term clamp(Term x, Operand low, Operand high) {
  return minimum(maximum(x, low), high);
}

/// Builds the ops that stand for one op.
class Speller : public Parameters {
public:
  Speller(mlir::Operation *op, mlir::OpBuilder &builder)
      : Parameters(op), builder(builder, op->getLoc()) {}

  Term term(mlir::Value value) { return {this, value}; }
  Term operator[](llvm::StringRef name) { return term(value(name)); }
  /// The operand in fp32, or null without it.
  Term floats(llvm::StringRef name) {
    return has(name) ? toFloat((*this)[name]) : Term();
  }
  /// `x`, widened to fp32 unless its type holds each of `numbers`.
  Term holding(Term x, llvm::ArrayRef<double> numbers);
  /// A term as it is, and a number as a scalar of `type`.
  Term typed(Operand operand, mlir::Type type);
  Term index(Operand operand);

  template <typename Op>
  Term make(llvm::ArrayRef<Argument> arguments) {
    return term(builder.create(Op::getSchema(), arguments)->getResult(0));
  }
  template <typename Op>
  Term apply(Term x) {
    return make<Op>({{"x", x}});
  }
  template <typename Op>
  Term reduce(Term x, llvm::ArrayRef<int64_t> axes) {
    return term(builder.reduce<Op>(x, axes, /*keepDims=*/true));
  }

  Term convert(Term x, mlir::Type type);
  Term toFloat(Term x);
  Term toInt(Term x);

  /// An int32 scalar. A negative axis counts from the end.
  Term extent(Term x, int64_t axis);
  llvm::SmallVector<Operand> extents(Term x);
  /// The int32 vector of these scalars.
  Term vector(llvm::ArrayRef<Operand> elements);
  /// The integers from 0 up to `count`.
  Term range(Operand count);
  Term fill(llvm::ArrayRef<Operand> shape, mlir::Value value);

  Term reshape(Term x, llvm::ArrayRef<Operand> shape);
  /// A vector as a tensor of `rank` axes, in which it lies along `axis`.
  Term along(Term vector, int64_t axis, int64_t rank);
  Term expand(Term x, llvm::ArrayRef<int64_t> axes);
  Term transpose(Term x, llvm::ArrayRef<int64_t> permutation) {
    return term(builder.transpose(x, permutation));
  }
  Term slice(Term x, int64_t axis, int64_t begin, int64_t end) {
    return term(builder.slice(x, axis, begin, end));
  }
  Term gather(Term x, Term indices, int64_t axis);
  Term matmul(Term x, Term y, bool transposeY = false) {
    return term(builder.matmul(x, y, /*transposeX=*/false, transposeY));
  }

  Builder builder;
};

/// The op's results, in any element type. None leaves the op as it is.
struct Results {
  Results() = default;
  Results(Term term) : terms{term} {}
  Results(llvm::ArrayRef<Term> terms) : terms(terms) {}

  llvm::SmallVector<Term, 3> terms;
};

using Decomposition = Results (*)(Speller &);
using Table = llvm::StringMap<Decomposition>;

void addFormulas(Table &table);
void addImages(Table &table);
void addLayouts(Table &table);
void addRecurrent(Table &table);

} // namespace mil::spelling

#endif // MIL_LIB_DECOMPOSE_SPELLER_H
