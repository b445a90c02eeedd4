//===- Compression.td - Compresses and expands weights -------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

class WeightSelection<string minimum> {
  list<Option> options = [
    ListOption<"names", "names", "std::string",
               "Only weights whose names match one of these globs or regular expressions">,
    ListOption<"exclude", "exclude", "std::string",
               "No weights whose names match one of these">,
    Option<"minSize", "min-size", "uint64_t", minimum,
           "Only weights of at least this many elements">,
    Option<"maxSize", "max-size", "uint64_t", "0",
           "Only weights of at most this many elements; 0 is no limit">,
  ];
}

class SampleInputs<string purpose> : ListOption<"inputs", "inputs", "std::string",
    "Samples " # purpose # ": .npz files, pictures, or folders of them">;

def CompressPass : Pass<"mil-compress", "::mlir::ModuleOp"> {
  let summary = "Compress weights to a size, to an error or by a recipe";
  let description = [{
    Measures what each weight costs at each setting, and picks the forms, bits
    and group sizes that lose the least within `max-bytes`, or that are the
    smallest within `max-error`. It then calibrates as `--mil-palettize` does. An
    eighth of the samples are held back, and it prints the error on those. See
    [Compressing with data](compression.md).

    With `recipe`, the file gives the settings, and samples are optional. Forms
    that a function's opset lacks are not tried.
  }];
  let options = [
    SampleInputs<"to calibrate and measure on">,
    Option<"maxBytes", "max-bytes", "std::string", "\"\"",
           "The most that the weight file may take, such as 76000000 or 76MB">,
    Option<"maxError", "max-error", "double", "0",
           "The most error that an output may have on the held-back samples">,
    Option<"metric", "metric", "std::string", "\"\"",
           "What an error is: relative (L2) or kl. The default is kl for max-bytes if all outputs are logits or probabilities, else relative">,
    ListOption<"forms", "forms", "std::string",
               "Only these: palette, grouped-palette, scaled-palette, channel-int, block-int, or ane for those that suit the Neural Engine">,
    ListOption<"bits", "bits", "unsigned", "Only these numbers of bits">,
    Option<"trials", "trials", "unsigned", "0",
           "Samples on which each weight is tried; 0 is 1 to 8, by the number of weights">,
    Option<"recipe", "recipe", "std::string", "\"\"", "Apply the settings of this JSON file">,
    Option<"saveRecipe", "save-recipe", "std::string", "\"\"",
           "Write the settings and the findings as JSON">,
    Option<"html", "html", "std::string", "\"\"", "Write them as a web page">,
  ] # WeightSelection<"2048">.options;
}

def DequantizePass : Pass<"mil-dequantize", "::mlir::ModuleOp"> {
  let summary = "Turn compressed weights into dense constants";
  let description = [{
    Expands every `constexpr_*` form and every chain of them, bit for bit as MIL
    defines them. It holds one weight in memory at a time, and a weight that
    functions share is written once.
  }];
  let options = WeightSelection<"0">.options;
}

def PalettizePass : Pass<"mil-palettize", "::mlir::ModuleOp"> {
  let summary = "Compress dense weights to palettes";
  let description = [{
    Replaces weights with indices into palettes, and
    prints each weight's error and the bytes saved. The palettes come from an
    exact k-means, so no others have less squared error; in fp32, past 65,536
    distinct values, close neighbours are taken together. Palettizing a weight
    that was expanded from the same setting loses nothing.

    A weight is a float constant of rank 2 or more that only products and
    embedding lookups read. Other tables, such as masks and biases, need `names`.

    It needs ios16, or ios18 for 3 bits, groups and scales. A weight stays dense if
    it is not finite, if it would not shrink, or if `group-size` does not divide
    its output channels.

    With `inputs`, it runs the model, and minimizes the error of each product's
    outputs instead; see [Compressing with data](compression.md).
  }];
  let options = [
    Option<"bits", "bits", "unsigned", "6", "Bits in an index: 1, 2, 3, 4, 6 or 8">,
    Option<"groupSize", "group-size", "unsigned", "0",
           "Output channels for each palette; 0 is one palette for the tensor">,
    Option<"channelScales", "channel-scales", "bool", "false",
           "Whether each output channel multiplies the palette by a scale of its own">,
    SampleInputs<"to calibrate on">,
  ] # WeightSelection<"2048">.options;
}

def QuantizePass : Pass<"mil-quantize", "::mlir::ModuleOp"> {
  let summary = "Compress dense weights to int8 or int4";
  let description = [{
    Replaces weights with integers and a scale for
    each output channel, or for each block of its input channels, and prints
    each weight's error and the bytes saved. Each scale is the best of eight,
    from the one that spans the range to some that clip its extremes.

    A weight is a float constant of rank 2 or more that only products and
    embedding lookups read. Other tables, such as masks and biases, need `names`.

    It needs ios16, or ios18 for 4 bits and for blocks. A weight stays dense if
    it is not finite, if it would not shrink, or if `block-size` does not divide
    its input channels.

    With `inputs`, it runs the model, and minimizes the error of each product's
    outputs instead; see [Compressing with data](compression.md).
  }];
  let options = [
    Option<"bits", "bits", "unsigned", "8", "Bits in an integer: 4 or 8">,
    Option<"blockSize", "block-size", "unsigned", "0",
           "Input channels for each scale; 0 is one scale for each output channel">,
    Option<"symmetric", "symmetric", "bool", "true",
           "Whether to do without a zero point">,
    SampleInputs<"to calibrate on">,
  ] # WeightSelection<"2048">.options;
}

def QuantizeActivationsPass : Pass<"mil-quantize-activations", "::mlir::ModuleOp"> {
  let summary = "Round activations to int8, for a W8A8 model";
  let description = [{
    Puts a `quantize` and a `dequantize` on the operands of each chosen op, and on
    its result or that of the activation after it. A pair has one scale, which
    spans what the samples gave. It prints the error that this adds.

    It needs ios17. It leaves alone the model's outputs, ops in loops and branches,
    sums with a constant or an attention mask, and ops that meet an infinity.
  }];
  let options = [
    SampleInputs<"to measure the ranges on">,
    ListOption<"ops", "ops", "std::string",
               "The kinds of op; by default conv, linear, add, avg_pool and max_pool, and conv_transpose and matmul on request">,
    ListOption<"exclude", "exclude", "std::string",
               "No op whose result or weight has a name that matches one of these">,
    Option<"symmetric", "symmetric", "bool", "true",
           "Whether the zero point is 0">,
  ];
}
