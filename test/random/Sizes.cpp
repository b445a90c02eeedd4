//===- Sizes.cpp - The other sizes that a flexible program runs at --------===//

#include "test/random/Sizes.h"

#include "dialect/FlexibleShapes.h"
#include "dialect/FlexibleTypes.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/support/Limits.h"

using namespace mlir;

namespace mil::random {

static constexpr int64_t mostElements = 6000;

static ExtentRange rangeAround(int64_t extent, Dice &dice) {
  // 128 is the first extent that a cast to int8 changes.
  int64_t most = dice.percent(8) ? std::max(extent, dice.between(127, 128))
                                 : extent + dice.between(0, 4);
  return {dice.percent(5) ? 0
          : dice.flip()   ? 1
                          : dice.between(1, extent),
          most};
}

void listSizes(Program &program, Dice &dice) {
  if (dice.percent(20))
    return;
  bool enumerates = dice.percent(15);
  std::map<int64_t, ExtentRange> ranges;
  FlexibleShapes listed;
  func::FuncOp main = program.function();
  for (auto [index, input] : llvm::enumerate(main.getArguments())) {
    if (!isFlexible(input.getType()))
      continue;
    Shapes shapes{.usual = program.inputs[index].shape()};
    Shape least, most;
    for (auto [extent, declared] : llvm::zip(shapes.usual, shapeOf(input))) {
      ExtentRange range{extent, extent};
      if (ShapedType::isDynamic(declared))
        range =
            ranges.try_emplace(extent, rangeAround(extent, dice)).first->second;
      shapes.ranges.push_back(range);
      least.push_back(std::max<int64_t>(range.lower, 1));
      most.push_back(range.upper + ShapedType::isDynamic(declared));
    }
    if (enumerates)
      shapes = {shapes.usual, {shapes.usual, least, most}};
    listed[inputName(main, index)] = shapes;
  }
  setFlexibleShapes(main, listed);
}

void unlistBrokenSizes(Program &program) {
  func::FuncOp main = program.function();
  FlexibleShapes listed = getFlexibleShapes(main);
  for (auto [index, input] : llvm::enumerate(program.inputs))
    if (auto found = listed.find(inputName(main, index));
        found != listed.end() && found->second.usual != input.shape())
      return setFlexibleShapes(main, {});
  pruneFlexibleShapes(main);
}

/// Repeats the elements, which keeps them in the range that a recipe chose.
static Tensor resized(const Tensor &tensor, const Shape &shape) {
  Tensor result(tensor.dtype(), shape);
  for (int64_t i = 0; i < result.size() && tensor.size() > 0; ++i)
    result.setFloat(i, tensor.getFloat(i % tensor.size()));
  return result;
}

namespace {
enum class Choice : uint8_t {
  Least,
  Most,
  /// Anywhere in the range, with equal extents kept equal.
  Together,
  /// Some axes drop to their least, so that they may broadcast.
  Apart,
};
} // namespace

static Shape chooseShape(Shape shape, ArrayRef<int64_t> declared,
                         const Shapes &listed, Choice choice, Dice &dice) {
  if (!listed.enumerated.empty())
    return listed
        .enumerated[static_cast<size_t>(choice) % listed.enumerated.size()];
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (ShapedType::isStatic(declared[axis]))
      continue;
    auto [least, most] = listed.ranges.empty() ? ExtentRange{1, extent + 2}
                                               : listed.ranges[axis];
    if (choice == Choice::Together)
      extent = Dice(extent).between(least, most);
    else if (choice == Choice::Most)
      extent = most;
    else if (choice == Choice::Least || dice.percent(30))
      extent = least;
  }
  return shape;
}

std::vector<std::vector<Tensor>> resizedInputs(const Program &program) {
  func::FuncOp main = program.function();
  FlexibleShapes listed = getFlexibleShapes(main);
  Dice dice(program.inputs.size());
  std::vector<std::vector<Tensor>> sets;
  for (Choice choice :
       {Choice::Least, Choice::Most, Choice::Together, Choice::Apart}) {
    std::vector<Tensor> inputs = program.inputs;
    bool differs = false, isSmall = true;
    for (auto [index, input] : llvm::enumerate(inputs)) {
      if (!isFlexible(main.getArgument(index).getType()) ||
          input.dtype() == DType::String)
        continue;
      Shape shape = chooseShape(input.shape(), shapeOf(main.getArgument(index)),
                                listed[inputName(main, index)], choice, dice);
      differs |= shape != input.shape();
      isSmall &= checkedElementCount(shape).value_or(INT64_MAX) <= mostElements;
      if (isSmall)
        input = resized(input, shape);
    }
    if (differs && isSmall)
      sets.push_back(std::move(inputs));
  }
  return sets;
}

bool partsEqualExtents(const Program &program, ArrayRef<Tensor> inputs) {
  std::map<int64_t, int64_t> resizedTo;
  for (auto [argument, before, after] :
       llvm::zip(program.function().getArguments(), program.inputs, inputs))
    if (isFlexible(argument.getType()))
      for (auto [declared, from, to] :
           llvm::zip(shapeOf(argument), before.shape(), after.shape()))
        if (ShapedType::isDynamic(declared) &&
            resizedTo.try_emplace(from, to).first->second != to)
          return true;
  return false;
}

} // namespace mil::random
