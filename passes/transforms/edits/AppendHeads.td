//===- AppendHeads.td - Adds the last steps of a task ------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

defvar ofOutput = Option<"output", "output", "std::string", "",
                         "The output to start from; by default the only one">;
defvar alongAxis = Option<"axis", "axis", "int64_t", "-1", "The axis to work along">;
defvar shared = [
  Option<"keep", "keep", "bool", "false", "Keep the old outputs beside the new ones">,
  Option<"functionName", "function", "std::string", "",
         "The one function to edit; by default all that it fits">,
];

class Names<string usual> : ListOption<"names", "names", "std::string",
                                       "For the new outputs; by default " # usual>;

def AppendSoftmaxPass : Pass<"mil-append-softmax", "::mlir::ModuleOp"> {
  let summary = "Turn an output's scores into probabilities";
  let description = [{
    The probabilities take the output's place, and may take its name.
  }];
  let options = [ofOutput, alongAxis, Names<"OUTPUT_softmax">] # shared;
}

def AppendArgmaxPass : Pass<"mil-append-argmax", "::mlir::ModuleOp"> {
  let summary = "Turn an output into the positions of its largest elements";
  let description = [{
    The axis goes, unless it is the only one.
  }];
  let options = [ofOutput, alongAxis, Names<"OUTPUT_argmax">] # shared;
}

def AppendTopkPass : Pass<"mil-append-topk", "::mlir::ModuleOp"> {
  let summary = "Turn an output into its largest elements and their positions";
  let description = [{
    The largest comes first.
  }];
  let options = [
    ofOutput, Option<"k", "k", "int64_t", "5", "How many to give">, alongAxis,
    Names<"OUTPUT_values,OUTPUT_indices">
  ] # shared;
}

def AppendNmsPass : Pass<"mil-append-nms", "::mlir::ModuleOp"> {
  let summary = "Keep the best of a detector's overlapping boxes";
  let description = [{
    `boxes` is `[N, B, 4]` and `scores` is `[N, B, Classes]`; either may have its
    last two axes swapped, and the batch axis may be absent. Without `scores`, each
    box's four numbers are followed by its scores, along the shorter of the two
    axes, as in YOLOv8.

    The outputs are `[N, max-boxes, 4]`, `[N, max-boxes, Classes]` and the boxes'
    positions, `[N, max-boxes]`, best first. Unused places hold zeros and the
    position -1.
  }];
  let options = [
    Option<"boxes", "boxes", "std::string", "",
           "The output with the boxes; by default the only one">,
    Option<"scores", "scores", "std::string", "", "The output with their scores">,
    Option<"corners", "corners", "bool", "false",
           "A box is two corners, and not its centre and size">,
    Option<"iouThreshold", "iou-threshold", "double", "0.45",
           "A box goes if it overlaps a better one by more">,
    Option<"scoreThreshold", "score-threshold", "double", "0.25",
           "A box goes if its best score is less">,
    Option<"maxBoxes", "max-boxes", "int64_t", "100", "The most to keep">,
    Option<"perClass", "per-class", "bool", "false",
           "Only boxes of one best class compete">,
    Names<"kept_boxes,kept_scores,kept_indices">
  ] # shared;
}

def MakeClassifierPass : Pass<"mil-make-classifier", "::mlir::ModuleOp"> {
  let summary = "Give the best label, and a dictionary of probabilities";
  let description = [{
    The output must have one number for each label. It is used as it is, so run
    `--mil-append-softmax` first on logits.

    `file` has a label on each line. One whose name ends in `.json` holds a list of
    strings or of integers, or an object with `id2label`, as a Hugging Face
    `config.json` does.
  }];
  let options = [
    ofOutput, ListOption<"labels", "labels", "std::string", "The labels, in order">,
    Option<"file", "file", "std::string", "", "A file with the labels">,
    Names<"classLabel,classLabel_probs">
  ] # shared;
}
