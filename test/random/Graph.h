//===- Graph.h - What recipes build a program with ------------------------===//
//
// A recipe proposes ops. One that is invalid or ill-conditioned is left out,
// and its first operand stands in for its result, which makes a near miss.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_TEST_RANDOM_GRAPH_H
#define MIL_TEST_RANDOM_GRAPH_H

#include "dialect/Types.h"
#include "test/random/Program.h"
#include "test/random/Samples.h"

#include <variant>

namespace mil::random {

using mlir::Value;
using Values = std::vector<Value>;
using Flags = std::vector<bool>;

/// An argument. A literal becomes a constant, and a `double` has the type of
/// the op's data.
struct Arg {
  llvm::StringRef name;
  std::variant<Value, Values, int64_t, bool, double, const char *, Shape, Flags>
      value;
};

class Graph : public Dice {
public:
  Graph(mlir::MLIRContext *context, uint64_t seed);
  Program finish();

  /// Gives null if the op is refused. Parameters that the opset lacks are
  /// dropped.
  mlir::Operation *create(llvm::StringRef kind, llvm::ArrayRef<Arg> arguments);
  Value op(llvm::StringRef kind, llvm::ArrayRef<Arg> arguments);
  Value unary(llvm::StringRef kind, Value x);
  Value binary(llvm::StringRef kind, Value x, Value y);
  Value binary(llvm::StringRef kind, Value x, double y);
  /// With the operands in either order.
  Value commuted(llvm::StringRef kind, Value x, Value y);
  Value reshape(Value x, Shape target);
  Value transpose(Value x, Shape order);
  Value slice(Value x, int64_t axis, int64_t begin, int64_t end);
  /// The argument, or half of the time none.
  Arg maybe(const Arg &argument) {
    return flip() ? argument : Arg{argument.name, Value()};
  }

  /// A recent value that passes `test`, or null.
  Value find(llvm::function_ref<bool(Value)> test);
  /// A recent value of the program's float type, or else a new input.
  Value floats(int64_t leastRank = 1, int64_t mostRank = 5);
  /// One that every engine computes to the same bits.
  Value exactFloats();
  /// Mostly floats, but also integers and booleans.
  Value anything(int64_t leastRank = 1);
  /// A value of this shape, which may be old, constant or a view of an input.
  Value shaped(const Shape &shape, DType type);
  Value shaped(const Shape &shape) { return shaped(shape, floatType); }
  /// A value that broadcasts against `x`.
  Value partner(Value x);

  Value input(const Shape &shape, DType type, double low = -2, double high = 2);
  /// Of floats, and flexible on `axes` even if the program is not.
  Value flexibleInput(const Shape &shape, const Flags &axes);
  Value state(const Shape &shape);
  Value constant(const Tensor &tensor);
  Value constant(const Shape &shape, DType type, double low, double high);
  Value constant(const Shape &shape, double low = -1, double high = 1) {
    return constant(shape, floatType, low, high);
  }
  Value constantList(llvm::ArrayRef<Tensor> elements);
  Value scalar(double number, DType type);
  Value scalar(double number) { return scalar(number, floatType); }
  /// A constant or an input, of int32 from 0 to `count` - 1.
  Value indices(const Shape &shape, int64_t count);
  Tensor tensor(const Shape &shape, DType type, double low, double high);

  int64_t extent();
  Shape extents(int64_t rank);
  /// An axis of `rank`, counted from either end.
  int64_t spelled(int64_t axis, int64_t rank) {
    return flip() ? axis : axis - rank;
  }
  int64_t axisOf(Value x) { return spelled(below(rankOf(x)), rankOf(x)); }
  /// Some distinct axes; at least one.
  Shape axesOf(int64_t rank);
  /// The shape at run time.
  Shape shape(Value x) { return samples[x].value.shape(); }
  static DType dtype(Value x) { return *toDType(x.getType()); }

  /// Fills a new block of `region`, whose arguments start as `initial`.
  void fill(mlir::Region &region, const Values &initial,
            llvm::function_ref<Values(Values)> body);
  /// Adds `cond` or `while_loop`, whose regions `build` fills.
  void nest(llvm::StringRef kind, const Arg &argument,
            llvm::function_ref<void(mlir::Operation *)> build);

  const Opset opset;
  const DType floatType;
  const bool isDynamic;
  Values states;
  /// The weights so far, for sharing.
  Values weights;
  int depth = 0;

private:
  Value declare(const Shape &declared, const Tensor &contents);
  Values materialize(const Arg &argument, DType numberType);
  mlir::Operation *draft(llvm::StringRef kind, llvm::ArrayRef<Arg> arguments);
  mlir::Operation *withResults(mlir::Operation *draft);
  void offer(mlir::Operation *op);
  void name(mlir::Operation *op);

  Program program;
  mlir::OpBuilder builder;
  Samples samples;
  /// The values in scope that recipes may use, oldest first.
  Values pool;
  /// The results of `classify`, which only outputs take.
  Values labels;
  int names = 0;
};

} // namespace mil::random

#endif // MIL_TEST_RANDOM_GRAPH_H
