//===- FoldExtents.td - Folds the arithmetic on extents ------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FoldExtentsPass : Pass<"mil-fold-extents", "::mlir::ModuleOp"> {
  let summary = "Compute each flexible extent once";
  let description = [{
    Works out each flexible extent from those of the inputs and their listed
    ranges. With that it:

    - computes each extent and each shape once, from an input where it can, and
      without the casts that its range proves lossless;
    - makes constants of what does not vary, such as the counts of the `tile`
      that spells `expand`, and writes fixed extents into types;
    - gives a `reshape` with one unknown extent a constant shape, and merges
      reshapes with more;
    - drops slices that take everything, and merges and joins those whose
      bounds are computed;
    - drops a flexible `tile` or `fill` whose user would broadcast anyway.

    It never adds ops. The results are the same for all inputs of the listed
    shapes that the model accepted. It may now accept others, such as a mask
    whose length disagrees with the tokens'.
  }];
}
