//===- Recipes.h - The pieces that programs are made of -------------------===//

#ifndef MIL_TEST_RANDOM_RECIPES_RECIPES_H
#define MIL_TEST_RANDOM_RECIPES_RECIPES_H

#include "test/random/Graph.h"

namespace mil::random {

/// Adds a few ops. A program draws each recipe in proportion to its weight.
struct Recipe {
  int weight;
  void (*add)(Graph &);
};

llvm::ArrayRef<Recipe> arithmeticRecipes();
llvm::ArrayRef<Recipe> layoutRecipes();
llvm::ArrayRef<Recipe> layerRecipes();
llvm::ArrayRef<Recipe> patternRecipes();
llvm::ArrayRef<Recipe> transformerRecipes();
llvm::ArrayRef<Recipe> controlRecipes();
llvm::ArrayRef<Recipe> extentRecipes();

void addRandomRecipe(Graph &g);

// Steps that several recipes take.

/// Mostly `number`, and sometimes one that a pattern must not take for it.
double nearly(Graph &g, double number);
Value activation(Graph &g, Value x);
Value arithmetic(Graph &g, Value x);
Value reduction(Graph &g, Value x);
Value normalization(Graph &g, Value x);
Value randomSlice(Graph &g, Value x);
Value randomReshape(Graph &g, Value x);
Value randomPad(Graph &g, Value x);
/// An op that moves elements.
Value rearrangement(Graph &g, Value x);
/// These two take `x` of rank 1 or more, and of rank 3 or more.
Value product(Graph &g, Value x);
Value convolution(Graph &g, Value x);
/// A dense or compressed constant, scaled for sums of `fanIn` terms.
Value weight(Graph &g, const Shape &shape, int64_t fanIn);

} // namespace mil::random

#endif // MIL_TEST_RANDOM_RECIPES_RECIPES_H
