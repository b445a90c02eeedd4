//===- Recurrent.td - Recurrent layers --------------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_RECURRENT_TD
#define MIL_DIALECT_OPS_RECURRENT_TD

include "dialect/ElementTypes.td"

defvar RecurrentTypes = "fp32 ios17:fp16";

class Activations<string name> : Data<name, RecurrentTypes, "T">;
class Weights<string name, bit optional = 0, string since = "ios15">
    : Data<name, RecurrentTypes, "T", optional, constant = 1, since = since>;

class MIL_RecurrentOp<string mnemonic, list<MIL_Param> options,
                      list<string> opsets = ["ios15", "ios17"]>
    : MIL_Op<mnemonic,
             [Activations<"x">, Activations<"initial_h">, Weights<"weight_ih">,
              Weights<"weight_hh">, Weights<"bias", 1>,
              Str<"direction", "forward">, Bool<"output_sequence", "false">]
                 # options,
             opsets> {
  let results = (outs AnyType:$output, AnyType:$final_h);
}

def MIL_RnnOp : MIL_RecurrentOp<"rnn", [Str<"activation", "tanh">]> {
  let summary = "Simple recurrent layer";
  let description = [{
    Each step computes `h = activation(weight_ih * x + weight_hh * h + bias)`.
    `output` holds the last `h`, or with `output_sequence` that of every step,
    in the order of processing.

    - (C1) `x` is `[Steps, Batch, In]` and `initial_h` is `[Batch, H]`.
    - (C2) With `G` gates, here one, `weight_ih` is `[G * H, In]`, `weight_hh`
      is `[G * H, H]` and `bias` is `[G * H]`.
    - (C3) `direction` is `forward` or `reverse`.
    - (C4) An activation is `tanh`, `scaled_tanh`, `sigmoid`, `hard_sigmoid`,
      `relu` or `linear`.
  }];
}

def MIL_GruOp : MIL_RecurrentOp<"gru",
    [Str<"recurrent_activation", "sigmoid">, Str<"activation", "tanh">,
     Bool<"reset_after", "false", since = "ios18">,
     Weights<"input_bias", 1, "ios18">], ["ios15", "ios17", "ios18"]> {
  let summary = "Gated recurrent unit";
  let description = [{
    As `rnn`, with three gates stacked in the weights: reset, new and update.
    The reset gate scales the recurrent part of the new one, and each step
    computes `h = (1 - update) * new + update * h`. From ios18, `input_bias` is
    a second bias, and `reset_after` selects the variant that adds one to each
    of the two products.

    - (C1) Those of `rnn`, C1 to C4, hold with three gates.
  }];
}

def MIL_LstmOp : MIL_RecurrentOp<"lstm",
    [Activations<"initial_c">, Weights<"peephole", 1>,
     Weights<"weight_ih_back", 1>, Weights<"weight_hh_back", 1>,
     Weights<"bias_back", 1>, Weights<"peephole_back", 1>,
     Str<"recurrent_activation", "sigmoid">, Str<"cell_activation", "tanh">,
     Str<"activation", "tanh">, Float<"clip", optional = 1>]> {
  let summary = "Long short-term memory";
  let description = [{
    As `rnn`, with four gates stacked in the weights: input, forget, output and
    cell. Each step computes `c = forget * c + input * cell` and `h = output *
    activation(c)`. `peephole` lets the first three gates see `c`, and `clip`
    bounds the cell.

    `direction` may also be `bidirectional`, which runs the `_back` weights in
    reverse and joins the two directions along the last axis of the states and
    the results.

    - (C1) Those of `rnn`, C1 to C4, hold with four gates, and `initial_c` is
      shaped as `initial_h`. They may have more rows than `Batch`, as for a
      packed sequence; the first `Batch` are read.
  }];
  let results = (outs AnyType:$output, AnyType:$final_h, AnyType:$final_c);
}

#endif // MIL_DIALECT_OPS_RECURRENT_TD
