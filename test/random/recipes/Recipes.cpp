//===- Recipes.cpp - Draws the recipes of a program -----------------------===//

#include "test/random/recipes/Recipes.h"

namespace mil::random {

void addRandomRecipe(Graph &g) {
  static const std::vector<Recipe> lots = [] {
    std::vector<Recipe> all;
    for (llvm::ArrayRef<Recipe> family :
         {arithmeticRecipes(), layoutRecipes(), layerRecipes(),
          patternRecipes(), transformerRecipes(), controlRecipes(),
          extentRecipes()})
      for (const Recipe &recipe : family)
        all.insert(all.end(), recipe.weight, recipe);
    return all;
  }();
  lots[g.below(lots.size())].add(g);
}

Program generate(mlir::MLIRContext *context, uint64_t seed) {
  mlir::ScopedDiagnosticHandler refusals(context, [](mlir::Diagnostic &) {});
  Graph g(context, seed);
  for (int64_t count = g.between(2, g.percent(90) ? 5 : 12); count > 0; --count)
    addRandomRecipe(g);
  return g.finish();
}

} // namespace mil::random
