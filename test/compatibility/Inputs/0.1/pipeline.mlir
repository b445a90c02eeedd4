module attributes {mil.container = {format = 1 : i32, kind = 202 : i32}} {
  module attributes {mil.container = {format = 1 : i32}, mil.version = "1.3"} {
    func.func @main(%arg0: tensor<1x2xf32> {mil.name = "x"} loc(fused<[["x"]]>["model.mil":3:43])) -> (tensor<1x2xf32> {mil.name = "y"}) attributes {mil.opset = "ios18"} {
      %0 = mil.const #mil.blob<"@model_path/pipeline.mlir.weights.bin", 64> : tensor<2x2xf32> loc(fused<[["w"]]>["model.mil":4:38])
      %1 = mil.linear(x = %arg0, weight = %0) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32> loc(fused<[["y"]]>["model.mil":5:38])
      return %1 : tensor<1x2xf32> loc("model.mil":6:11)
    } loc("model.mil":3:10)
  } loc("model.mil":1:1)
  module attributes {mil.container = {format = 1 : i32}, mil.version = "1.3"} {
    func.func @main(%arg0: tensor<1x2xf32> {mil.name = "y"} loc(fused<[["y"]]>["model.mil":3:43])) -> (tensor<1x2xf32> {mil.name = "z"}) attributes {mil.opset = "ios18"} {
      %0 = mil.const #mil.blob<"@model_path/pipeline.mlir.weights.bin", 192> : tensor<2x2xf32> loc(fused<[["w"]]>["model.mil":4:38])
      %1 = mil.linear(x = %arg0, weight = %0) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32> loc(fused<[["z"]]>["model.mil":5:38])
      return %1 : tensor<1x2xf32> loc("model.mil":6:11)
    } loc("model.mil":3:10)
  } loc("model.mil":1:1)
} loc(unknown)
