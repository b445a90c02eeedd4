//===- Decompose.td - Spells out ops in simpler ones ---------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def DecomposePass : Pass<"mil-decompose", "::mlir::ModuleOp"> {
  let summary = "Spell out ops in simpler ones";
  let description = [{
    For a backend that lacks an op, or to edit what happens inside one. The
    [export to ONNX](onnx.md) uses the same decompositions where ONNX has no op
    that fits. Extents may be flexible, and results keep their names and types.

    | ops | become |
    | --- | --- |
    | `clamped_relu`, `exp2`, `gelu`, `inverse`, `linear_activation`, `rsqrt`, `scaled_tanh`, `silu`, `softplus_parametric`, `square`, `threshold`, `thresholded_relu` | their formulas |
    | `l2_norm`, `layer_norm`, `local_response_norm` | reductions or a pool, and arithmetic |
    | `einsum`, `scaled_dot_product_attention` | `matmul`, with transposes or `softmax` |
    | `batch_to_space`, `concat` with `interleave`, `crop`, `pixel_unshuffle`, `reshape_like`, `sliding_windows`, `space_to_batch` | reshapes, transposes, slices or a gather |
    | `fill_like`, `one_hot` | `fill` and `select` |
    | `affine`, `crop_resize`, `resample`, `resize`, `resize_bilinear`, `resize_nearest_neighbor`, `upsample_bilinear`, `upsample_nearest_neighbor` | gathers and blends |
    | `gru`, `lstm`, `rnn` | a `while_loop` over the steps |
    | `random_bernoulli`, `random_categorical` | `random_uniform` and comparisons |

    An op in fp16 is computed in fp32 where fp16 would lose one of its
    constants or positions, or could overflow on the way. Attention keeps its
    products in fp16. A flexible extent must not turn out to be 0.
  }];
  let options = [
    ListOption<"ops", "ops", "std::string",
               "The kinds of op, such as gelu,lstm; by default all of the above">,
  ];
}
