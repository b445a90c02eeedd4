//===- Activation.td - Nonlinearities ---------------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_ACTIVATION_TD
#define MIL_DIALECT_OPS_ACTIVATION_TD

include "dialect/ElementTypes.td"

class MIL_ActivationOp<string mnemonic, list<MIL_Param> options = [],
                       list<string> opsets = ["ios15"]>
    : MIL_Op<mnemonic, !listconcat([Data<"x", Floats>], options), opsets,
             [Pure, MIL_Elementwise]>;
class MIL_AlphaOp<string mnemonic>
    : MIL_ActivationOp<mnemonic, [Float<"alpha">], ["ios15", "ios17"]>;
class MIL_AlphaBetaOp<string mnemonic>
    : MIL_ActivationOp<mnemonic, [Float<"alpha">, Float<"beta">],
                       ["ios15", "ios17"]>;

def MIL_ClampedReluOp : MIL_AlphaBetaOp<"clamped_relu"> {
  let summary = "Leaky rectifier with an upper limit";
  let description = [{
    Computes `min(x >= 0 ? x : alpha * x, beta)`.
  }];
}

def MIL_EluOp : MIL_AlphaOp<"elu"> {
  let summary = "Exponential linear unit";
  let description = [{
    Computes `x > 0 ? x : alpha * (exp(x) - 1)`.
  }];
}

def MIL_GeluOp : MIL_ActivationOp<"gelu", [Str<"mode", "EXACT">]> {
  let summary = "Gaussian error linear unit";
  let description = [{
    `EXACT` computes `x / 2 * (1 + erf(x / sqrt(2)))`. `TANH_APPROXIMATION` puts
    `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))` in place of the `erf`, and
    `SIGMOID_APPROXIMATION` computes `x * sigmoid(1.702 * x)`.

    - (C1) `mode` is one of those three.
  }];
}

def MIL_LeakyReluOp : MIL_AlphaOp<"leaky_relu"> {
  let summary = "Rectifier with a slope below zero";
  let description = [{
    Computes `x >= 0 ? x : alpha * x`.
  }];
}

def MIL_LinearActivationOp : MIL_AlphaBetaOp<"linear_activation"> {
  let summary = "Computes `alpha * x + beta`";
}

def MIL_PreluOp : MIL_Op<"prelu",
    [Data<"x", Floats>, Data<"alpha", Floats, constant = 1>], ["ios15",
     "ios17"]> {
  let summary = "Leaky rectifier with a slope for each channel";
  let description = [{
    Computes `x >= 0 ? x : alpha[c] * x`, where `c` is the position along axis
    1.

    - (C1) `x` has rank 3 to 5.
    - (C2) `alpha` is a vector with an element for each channel.
  }];
}

def MIL_ReluOp : MIL_ActivationOp<"relu"> {
  let summary = "Computes `max(x, 0)`";
}

def MIL_Relu6Op : MIL_ActivationOp<"relu6"> {
  let summary = "Computes `min(max(x, 0), 6)`";
}

def MIL_ScaledTanhOp : MIL_AlphaBetaOp<"scaled_tanh"> {
  let summary = "Computes `alpha * tanh(beta * x)`";
}

def MIL_SigmoidOp : MIL_ActivationOp<"sigmoid"> {
  let summary = "Computes `1 / (1 + exp(-x))`";
}

def MIL_SigmoidHardOp : MIL_AlphaBetaOp<"sigmoid_hard"> {
  let summary = "Computes `min(max(alpha * x + beta, 0), 1)`";
}

def MIL_SiluOp : MIL_ActivationOp<"silu"> {
  let summary = "Computes `x * sigmoid(x)`";
}

def MIL_SoftmaxOp : MIL_Op<"softmax", [Data<"x", Floats>, Int<"axis", "-1">]> {
  let summary = "Normalizes exponentials along one axis";
  let description = [{
    Computes `exp(x - m) / sum(exp(x - m))` along `axis`, where `m` is the
    maximum along it.

    - (C1) `axis` is an axis of `x`.
  }];
}

def MIL_SoftplusOp : MIL_ActivationOp<"softplus"> {
  let summary = "Computes `log(1 + exp(x))`";
}

def MIL_SoftplusParametricOp : MIL_Op<"softplus_parametric",
    [Data<"x", Floats>, Data<"alpha", Floats, "U", constant = 1>,
     Data<"beta", Floats, "U", constant = 1>], ["ios15", "ios17"]> {
  let summary = "Softplus with two scales for each channel";
  let description = [{
    Computes `alpha[c] * log(1 + exp(beta[c] * x))`, where `c` is the position
    along axis 1.

    - (C1) `x` has rank 3 or more.
    - (C2) `alpha` and `beta` are vectors with an element for each channel.
  }];
}

def MIL_SoftsignOp : MIL_ActivationOp<"softsign"> {
  let summary = "Computes `x / (1 + abs(x))`";
}

def MIL_ThresholdedReluOp : MIL_AlphaOp<"thresholded_relu"> {
  let summary = "Zeroes the elements below `alpha`";
}

#endif // MIL_DIALECT_OPS_ACTIVATION_TD
