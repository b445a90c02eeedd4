//===- FoldIntoProducts.td - Folds scales, biases and pads ---*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FoldIntoProductsPass : Pass<"mil-fold-into-products", "::mlir::ModuleOp"> {
  let summary = "Fold scales, biases, pads and norms into their products";
  let description = [{
    Into `linear`, `conv` and `conv_transpose` go `batch_norm` and arithmetic by
    constants along the channels of the result, a single factor on the far side
    of reshapes and transposes, and a factor on the operand. A `matmul` by a
    weight takes single factors, and becomes a `linear` to take a bias. Padding
    with zeros goes into `conv`. A compressed weight stays compressed, and takes
    a single factor in its palette or its scales.

    A norm's scale and shift go into the `linear` ops and `conv` ops of width 1
    that follow it, if those are its only users and their weights are dense.

    Biases of zero go, but for that of `linear`, which Core ML requires. The
    bias of attention's keys goes, since softmax ignores it, and that of its
    values moves into the bias of the projection that follows.

    An op stays if a scaled channel would overflow or lose precision, or if the
    weight has another use that does not change in the same way. In fp16 a
    single factor above 1 on the result stays too, because it may restore a
    product that was scaled down to keep its sums in range.
  }];
}
