//===- EditImages.td - Turns arrays into images, and back --*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

defvar shared = [
  Option<"feature", "feature", "std::string", "", "The input or output">,
  ListOption<"scale", "scale", "double", "One factor, or one for each channel">,
  ListOption<"bias", "bias", "double", "What is added after it, likewise">,
  Option<"functionName", "function", "std::string", "",
         "The one function to edit; by default all that it fits">,
];

def MakeImagePass : Pass<"mil-make-image", "::mlir::ModuleOp"> {
  let summary = "Make an input or an output an image";
  let description = [{
    For an input, the old program gets `scale * pixel + bias`, as with
    coremltools' `ImageType`. For an output, the pixels are `scale * value + bias`.
    `colors` is the order of the program's channels, which `scale` and `bias`
    follow.

    The array is `[1, C, H, W]` or `[C, H, W]`, the same with its channels last, or
    `[H, W]`; `C` is 1 or 3. Flexible heights and widths stay flexible.
  }];
  let options = shared # [
    Option<"colors", "colors", "std::string", "",
           "rgb, bgr, gray or gray-fp16; by default rgb or gray">,
    Option<"channelsLast", "channels-last", "bool", "false",
           "Take the last axis for the channels, where the first could be too">,
  ];
}

def MakeArrayPass : Pass<"mil-make-array", "::mlir::ModuleOp"> {
  let summary = "Make an image input or output an array";
  let description = [{
    The array is `[1, C, H, W]`, and holds the pixels in the image's order of
    colours. `scale` and `bias` apply as for `--mil-make-image`, so they can undo a
    scaling that the program has.
  }];
  let options = shared;
}
