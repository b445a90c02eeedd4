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

    It needs ios16, or ios18 for 3 bits and for groups. A weight stays dense if
    it is not finite, if it would not shrink, or if `group-size` does not divide
    its output channels.
  }];
  let options = [
    Option<"bits", "bits", "unsigned", "6", "Bits in an index: 1, 2, 3, 4, 6 or 8">,
    Option<"groupSize", "group-size", "unsigned", "0",
           "Output channels for each palette; 0 is one palette for the tensor">,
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
  }];
  let options = [
    Option<"bits", "bits", "unsigned", "8", "Bits in an integer: 4 or 8">,
    Option<"blockSize", "block-size", "unsigned", "0",
           "Input channels for each scale; 0 is one scale for each output channel">,
    Option<"symmetric", "symmetric", "bool", "true",
           "Whether to do without a zero point">,
  ] # WeightSelection<"2048">.options;
}
