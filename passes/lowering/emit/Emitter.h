//===- Emitter.h - The tensor operations that lowerings are made of -------===//
//
//
// This is the only part of the lowering that names upstream ops, and it makes
// only the forms that docs/architecture.md lists.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_LOWERING_EMIT_EMITTER_H
#define MIL_PASSES_LOWERING_EMIT_EMITTER_H

#include "dialect/Format.h"
#include "passes/lowering/emit/Scalar.h"

#include <variant>

namespace mil::lowering {

/// Shapes, slice bounds and the like have no more elements than this.
constexpr int64_t maxHostElements = 16;

/// A lowered tensor, with what is known of it beyond its type.
struct Array {
  mlir::Value value;
  /// MIL's element type, which keeps the sign that `value` has lost.
  mlir::Type type;
  /// A literal for each static extent. Extents that are one value are equal.
  Scalars shape;
  /// The elements of a small integer or bool tensor, if they are known without
  /// running a kernel. This keeps arithmetic on shapes on the host.
  llvm::SmallVector<Scalar, 0> elements;
  /// Whether fp16 elements are certain to hold no more precision than that.
  bool rounded = false;
  /// If the elements stand for strings, the constant list that they index.
  mlir::Attribute labels;
  /// For a list, the rows of zeros after its last element: its room to grow.
  Scalar spareRows = 0;

  explicit operator bool() const { return static_cast<bool>(value); }
  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  Scalar size() const { return product(shape); }
  /// A negative axis counts from the end.
  Scalar extent(int64_t axis) const {
    return shape[axis < 0 ? axis + rank() : axis];
  }
  llvm::ArrayRef<Scalar> extents() const { return shape; }
};
using Arrays = llvm::SmallVector<Array, 2>;

/// Linear functions of the loops, one for each axis.
using Subscripts = llvm::SmallVector<mlir::AffineExpr, 5>;

/// An input of a structured op, and the element that each iteration reads.
struct Access {
  Array array;
  Subscripts subscripts;

  /// The same access, with `order[i]` in the place of loop `i`.
  Access reordered(llvm::ArrayRef<mlir::AffineExpr> order) const {
    Access result = *this;
    for (mlir::AffineExpr &subscript : result.subscripts)
      subscript = subscript.replaceDims(order);
    return result;
  }
};

/// `size` positions along an axis. A negative stride must be a literal.
struct Span {
  Scalar begin;
  Scalar size;
  Scalar stride = 1;
};
using Spans = llvm::SmallVector<Span, 5>;

enum class Combiner : uint8_t { Sum, Product, Min, Max, All };

/// Computes one element from those of the inputs, in their compute types.
using Body = llvm::function_ref<Scalar(llvm::ArrayRef<Scalar>)>;

/// Something that control flow changes. It names the current value inside each
/// region, and the final one afterwards.
using Variable = std::variant<Array *, Scalar *>;

class Emitter : public ScalarBuilder {
public:
  Emitter(mlir::Location loc, bool roundResults)
      : ScalarBuilder(loc, loc.getContext()), roundResults(roundResults) {}

  /// Gives what is emitted from now on the location of `op`, and its name in
  /// messages.
  void setSource(mlir::Operation *op) {
    source = op;
    setLoc(op->getLoc());
  }

  // Checks. After an error the IR may be invalid, and it is thrown away.

  void fail(const std::string &message);
  /// For a failure that has been reported.
  void markFailed() { failed = true; }
  bool hasFailed() const { return failed; }
  /// An error now if `condition` is known to be false, else when it runs.
  template <typename... Args>
  void require(Scalar condition, fmt::format_string<Args...> format,
               Args &&...args) {
    if (!condition.is(true))
      check(condition, fmt::format(format, std::forward<Args>(args)...));
  }
  /// Requires that `predicate` holds for every element.
  void requireAll(const Array &x, llvm::function_ref<Scalar(Scalar)> predicate,
                  llvm::StringRef message);
  /// Requires two sizes to be equal, and gives the better known.
  Scalar agree(Scalar lhs, Scalar rhs, llvm::StringRef what);
  /// Requires sizes that came from data to be those of a possible tensor.
  Scalars checkShape(Scalars shape);

  // Making arrays.

  /// Whether small arrays of this type may have their `elements` known.
  bool fitsHost(mlir::Type type);
  Array adopt(mlir::Value tensor, mlir::Type type);
  Array empty(llvm::ArrayRef<Scalar> shape, mlir::Type type);
  Array fill(llvm::ArrayRef<Scalar> shape, mlir::Type type, Scalar value);
  Array fromElements(llvm::ArrayRef<Scalar> shape, mlir::Type type,
                     llvm::ArrayRef<Scalar> elements);

  // Structured ops. The first loops run over the axes of the result.

  mlir::AffineExpr loop(int64_t position) { return getAffineDimExpr(position); }
  Subscripts loops(int64_t count, int64_t first = 0);
  /// Inside a body, the loops' current values.
  Scalar index(int64_t position);
  Scalars indices(int64_t count);

  Array generate(llvm::ArrayRef<Scalar> shape, mlir::Type type,
                 llvm::ArrayRef<Access> inputs, Body body);
  /// Element-wise, with broadcasting.
  Array map(mlir::Type type, llvm::ArrayRef<Array> inputs, Body body);
  Array convert(const Array &x, mlir::Type type);
  using ScalarBuilder::convert;
  /// Rounds to a float type, whatever the precision that the model runs in.
  Array round(const Array &x, mlir::Type type);
  /// Combines `term` over the loops that only the inputs use. The result has
  /// the compute type of `type`.
  Array reduce(Combiner combiner, llvm::ArrayRef<Scalar> shape, mlir::Type type,
               llvm::ArrayRef<Access> inputs, Body term);
  /// Combines `term` of broadcast inputs along `axes` of the first.
  Array reduceAxes(Combiner combiner, llvm::ArrayRef<Array> inputs,
                   llvm::ArrayRef<int64_t> axes, bool keepDims,
                   Body term = nullptr);
  /// The sum of products.
  Array contract(llvm::ArrayRef<Scalar> shape, const Access &lhs,
                 const Access &rhs);

  Scalars broadcastShapes(llvm::ArrayRef<Scalar> lhs,
                          llvm::ArrayRef<Scalar> rhs);
  /// Reads the leading axes of `x`, all but `keep`, as the last of `shape`,
  /// which they must broadcast to.
  Access broadcast(const Array &x, llvm::ArrayRef<Scalar> shape,
                   int64_t keep = 0);

  // Views and updates, which trust their arguments.

  Array view(llvm::ArrayRef<Scalar> shape, const Access &access);
  Array transpose(const Array &x, llvm::ArrayRef<int64_t> permutation);
  Array reshape(const Array &x, llvm::ArrayRef<Scalar> shape);
  /// `x` under equal extents, which may be static where its own are not.
  Array withShape(const Array &x, llvm::ArrayRef<Scalar> shape);
  /// The value of `x` under a type with the same or fewer static extents.
  mlir::Value castTo(const Array &x, llvm::ArrayRef<int64_t> shape);
  /// As `castTo`, but requires `x` to have the static extents of `shape`.
  mlir::Value checkedCastTo(const Array &x, llvm::ArrayRef<int64_t> shape);
  static Spans whole(const Array &x);
  Array slice(const Array &x, llvm::ArrayRef<Span> spans);
  Array slice(const Array &x, int64_t axis, Span span);

  Array insert(const Array &update, const Array &into,
               llvm::ArrayRef<Span> spans);
  Array concat(llvm::ArrayRef<Array> parts, int64_t axis);
  Array pad(const Array &x, llvm::ArrayRef<Scalar> before,
            llvm::ArrayRef<Scalar> after, Scalar value);

  // Single elements, at positions that must be in range.

  Scalar load(const Array &x, llvm::ArrayRef<Scalar> position);
  void store(Array &x, llvm::ArrayRef<Scalar> position, Scalar value);

  // Control flow. An array keeps its static extents; if `reshapes`, its
  // dynamic ones may change.

  void forEach(Scalar count, llvm::ArrayRef<Variable> variables,
               llvm::function_ref<void(Scalar)> body);
  /// A loop for each axis, in row-major order.
  void forEachIndex(llvm::ArrayRef<Scalar> shape,
                    llvm::ArrayRef<Variable> variables,
                    llvm::function_ref<void(llvm::ArrayRef<Scalar>)> body);
  void loopWhile(llvm::ArrayRef<Variable> variables,
                 llvm::function_ref<Scalar()> condition,
                 llvm::function_ref<void()> body, bool reshapes = false);
  void branch(Scalar condition, llvm::ArrayRef<Variable> variables,
              llvm::function_ref<void()> ifTrue,
              llvm::function_ref<void()> ifFalse = nullptr,
              bool reshapes = false);

private:
  void check(Scalar condition, const std::string &message);
  mlir::RankedTensorType tensorType(llvm::ArrayRef<Scalar> shape,
                                    mlir::Type type);
  Array makeArray(mlir::Value value, mlir::Type type,
                  llvm::ArrayRef<Scalar> shape);
  llvm::SmallVector<mlir::OpFoldResult> mixed(llvm::ArrayRef<Scalar> sizes);
  Array extractSlice(const Array &x, llvm::ArrayRef<Span> spans);
  /// Reverses the axes whose span runs backwards.
  Array flipBackward(const Array &x, llvm::ArrayRef<Span> spans);
  /// `body` takes the inputs' elements and the result's, and gives the latter.
  Array
  generic(const Array &init, llvm::ArrayRef<Access> inputs,
          llvm::function_ref<mlir::Value(llvm::ArrayRef<Scalar>, mlir::Value)>
              body);

  bool roundResults;
  bool failed = false;
  mlir::Operation *source = nullptr;
};

/// The extents of a type, with `kDynamic` for those that are not literals.
llvm::SmallVector<int64_t> staticShape(llvm::ArrayRef<Scalar> shape);

/// The lists, one after another.
Scalars join(std::initializer_list<llvm::ArrayRef<Scalar>> lists);

/// The position of the `flat`th element, in row-major order, and the reverse.
Scalars unflatten(Scalar flat, llvm::ArrayRef<Scalar> shape);
Scalar flatten(llvm::ArrayRef<Scalar> position, llvm::ArrayRef<Scalar> shape);

} // namespace mil::lowering

#endif // MIL_PASSES_LOWERING_EMIT_EMITTER_H
