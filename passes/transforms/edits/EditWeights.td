//===- EditWeights.td - Puts other weights into a model ----*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

defvar shared = [
  Option<"prefix", "prefix", "std::string", "",
         "What the constants' names have before the keys; by default it is worked out">,
  Option<"partial", "partial", "bool", "false",
         "Warn of keys that match no constant, and go on">,
  Option<"functionName", "function", "std::string", "",
         "The one function to edit; by default all that it fits">,
];

def ReplaceWeightsPass : Pass<"mil-replace-weights", "::mlir::ModuleOp"> {
  let summary = "Replace weights with those of a file";
  let description = [{
    A key is a constant's name, or the parameter's in PyTorch: `fc.weight` finds
    `model_fc_weight_to_fp16`. All keys must differ from their constants by the same
    start. A value must have its constant's shape, axes of 1 aside, and fit its
    element type. A compressed weight becomes dense, with a warning.

    Edit weights before other passes. A weight into which `--mil-optimize` has folded
    other ops is refused, and one that a converter or a pass has rebuilt under
    another name is not found.

    In the example, the file's `fc.weight` is `[[1, 2], [3, 4]]`.
  }];
  let options = [
    Option<"file", "file", "std::string", "", "An .npz or .safetensors file">
  ] # shared;
}

def MergeLoraPass : Pass<"mil-merge-lora", "::mlir::ModuleOp"> {
  let summary = "Add a LoRA adapter to the weights";
  let description = [{
    Adds `scale * alpha / rank * up * down` to each weight, which is found as by
    `--mil-replace-weights`. It reads the names of PEFT (`lora_A`, `lora_B`), diffusers
    (`lora.down`, `lora.up`) and kohya (`lora_down`, `lora_up`), for linear layers,
    convolutions and embeddings. Other tensors in the file, such as a new head,
    replace their weights.

    `alpha` comes from the option, or else from a layer's `alpha` in the file, or from
    the `adapter_config.json` beside it, whose `use_rslora` and `fan_in_fan_out` count
    too. With none of them it is the rank, with a warning. DoRA is refused.

    In the example, `fc.lora_A.weight` is `[[1, 2]]` and `fc.lora_B.weight` is `[[1], [3]]`.
  }];
  let options = [
    Option<"file", "file", "std::string", "",
           "An .npz or .safetensors file, or a folder that PEFT saved">,
    Option<"alpha", "alpha", "double", "", "The adapter's alpha">,
    Option<"scale", "scale", "double", "1", "Its strength; -1 takes it out again">,
  ] # shared;
}
