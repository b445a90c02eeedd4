//===- Samples.h - The values of a program as it grows --------------------===//
//
// Beside each value goes a shadow, into which every inexact op puts a little
// noise. An op is refused if the shadow strays, or if it would turn a rounding
// error into a jump. So one tight tolerance serves every program.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_TEST_RANDOM_SAMPLES_H
#define MIL_TEST_RANDOM_SAMPLES_H

#include "lib/reference/Lists.h"
#include "test/random/Dice.h"
#include "test/random/Program.h"

namespace mil::random {

class Samples {
public:
  struct Sample {
    Tensor value;
    /// Null if every correct engine gives the same bits.
    Tensor shadow;
    /// Whether it holds large or infinite numbers, as masked scores do.
    bool isExtreme = false;
    /// For a list, in place of `value` and `shadow`.
    std::shared_ptr<reference::List> list, shadowList;

    static Sample ofConstant(const Tensor &tensor);
  };

  /// Whether correct engines and rewrites agree on a program that runs.
  static bool isWellConditioned(const Program &program);

  explicit Samples(uint64_t seed) : dice(seed) {}

  Sample &operator[](mlir::Value value) { return samples[value]; }
  bool isExact(mlir::Value value) { return !samples[value].shadow; }

  /// Computes the results of `op`, and tells whether they are fit to keep.
  bool evaluate(mlir::Operation *op);

private:
  bool evaluateBlock(mlir::Block &block, llvm::ArrayRef<Sample> arguments,
                     std::vector<Sample> &results);
  bool evaluateRegions(mlir::Operation *op);
  bool evaluateConstant(ConstOp op);
  bool evaluateList(mlir::Operation *op);
  bool evaluatePlain(mlir::Operation *op);
  std::vector<Sample> samplesOf(mlir::ValueRange values);
  Tensor withNoise(const Tensor &tensor);

  Dice dice;
  /// Recipes cannot build on an empty tensor.
  bool allowsEmpty = false;
  llvm::DenseMap<mlir::Value, Sample> samples;
};

} // namespace mil::random

#endif // MIL_TEST_RANDOM_SAMPLES_H
