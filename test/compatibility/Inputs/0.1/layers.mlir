module attributes {mil.container = {format = 1 : i32}, mil.version = "1.3"} {
  func.func @main(%arg0: tensor<?x4xf16> {mil.name = "x"} loc(fused<[["x"]]>["model.mil":3:43]), %arg1: !mil.state<tensor<1x4xf16>> {mil.name = "total"} loc(fused<[["total"]]>["model.mil":3:74])) -> (tensor<?x4xf16> {mil.name = "y"}) attributes {mil.attributes = {FlexibleShapeInformation = #mil.aggregate<[#mil.aggregate<[dense<"DefaultShapes"> : tensor<!mil.string>, #mil.aggregate<[dense<"x"> : tensor<!mil.string>, dense<[1, 4]> : tensor<2xi32>]> : !mil.dict<tensor<!mil.string>, tensor<?xi32>>]> : tuple<tensor<!mil.string>, !mil.dict<tensor<!mil.string>, tensor<?xi32>>>, #mil.aggregate<[dense<"RangeDims"> : tensor<!mil.string>, #mil.aggregate<[dense<"x"> : tensor<!mil.string>, #mil.aggregate<[dense<[1, 8]> : tensor<2xi32>, dense<4> : tensor<2xi32>]> : !mil.list<tensor<2xi32>, ?>]> : !mil.dict<tensor<!mil.string>, !mil.list<tensor<2xi32>, ?>>]> : tuple<tensor<!mil.string>, !mil.dict<tensor<!mil.string>, !mil.list<tensor<2xi32>, ?>>>]> : tuple<tuple<tensor<!mil.string>, !mil.dict<tensor<!mil.string>, tensor<?xi32>>>, tuple<tensor<!mil.string>, !mil.dict<tensor<!mil.string>, !mil.list<tensor<2xi32>, ?>>>>}, mil.opset = "ios18"} {
    %0 = mil.const #mil.blob<"@model_path/layers.mlir.weights.bin", 64> : tensor<4x4xui4> loc(fused<unit>["model.mil":4:94])
    %1 = mil.const dense<[[[[-1.000000e+00], [-8.750000e-01], [-7.500000e-01], [-6.250000e-01], [-5.000000e-01], [-3.750000e-01], [-2.500000e-01], [-1.250000e-01], [0.000000e+00], [1.250000e-01], [2.500000e-01], [3.750000e-01], [5.000000e-01], [6.250000e-01], [7.500000e-01], [8.750000e-01]]]]> : tensor<1x1x16x1xf16> loc(fused<unit>["model.mil":4:203])
    %2 = mil.constexpr_lut_to_dense(indices = %0, lut = %1) : (tensor<4x4xui4>, tensor<1x1x16x1xf16>) -> tensor<4x4xf16> loc(fused<[["constexpr_lut_to_dense_1"]]>["model.mil":4:61])
    %3 = mil.const #mil.blob<"@model_path/layers.mlir.weights.bin", 192> : tensor<4x4xi4> loc(fused<unit>["model.mil":5:109])
    %4 = mil.const dense<[[5.000000e-01, 2.500000e-01], [5.000000e-01, 2.500000e-01], [5.000000e-01, 2.500000e-01], [5.000000e-01, 2.500000e-01]]> : tensor<4x2xf16> loc(fused<unit>["model.mil":5:220])
    %5 = mil.constexpr_blockwise_shift_scale(data = %3, scale = %4) : (tensor<4x4xi4>, tensor<4x2xf16>) -> tensor<4x4xf16> loc(fused<[["constexpr_blockwise_shift_scale_2"]]>["model.mil":5:70])
    %6 = mil.linear(x = %arg0, weight = %2) : (tensor<?x4xf16>, tensor<4x4xf16>) -> tensor<?x4xf16> loc(fused<[["linear_3"]]>["model.mil":6:45])
    %7 = mil.linear(x = %6, weight = %5) : (tensor<?x4xf16>, tensor<4x4xf16>) -> tensor<?x4xf16> loc(fused<[["linear_4"]]>["model.mil":7:45])
    %8 = mil.read_state(input = %arg1) : (!mil.state<tensor<1x4xf16>>) -> tensor<1x4xf16> loc(fused<[["read_state_5"]]>["model.mil":8:49])
    %9 = mil.add(x = %7, y = %8) : (tensor<?x4xf16>, tensor<1x4xf16>) -> tensor<?x4xf16> loc(fused<[["add_6"]]>["model.mil":9:42])
    %10 = mil.const dense<2.000000e+00> : tensor<1x4xf16> loc(fused<[["const_7"]]>["model.mil":10:44])
    mil.write_state(input = %arg1, data = %10) : (!mil.state<tensor<1x4xf16>>, tensor<1x4xf16>) -> () loc(fused<[[]]>["model.mil":11:13])
    %11 = mil.const dense<0> : tensor<i32> loc(fused<[["const_8"]]>["model.mil":12:29])
    %12:2 = mil.while_loop(loop_vars = (%11, %9)) : (tensor<i32>, tensor<?x4xf16>) -> (tensor<i32>, tensor<?x4xf16>) {
    ^bb0(%arg2: tensor<i32> loc(fused<[["arg_9"]]>["model.mil":14:8]), %arg3: tensor<?x4xf16> loc(fused<[["arg_10"]]>["model.mil":14:36])):
      %13 = mil.const dense<2> : tensor<i32> loc(fused<unit>["model.mil":15:36])
      %14 = mil.less(x = %arg2, y = %13) : (tensor<i32>, tensor<i32>) -> tensor<i1> loc(fused<[["less_11"]]>["model.mil":15:16])
      mil.yield %14 : tensor<i1> loc("model.mil":16:3)
    }, {
    ^bb0(%arg2: tensor<i32> loc(fused<[["arg_12"]]>["model.mil":17:8]), %arg3: tensor<?x4xf16> loc(fused<[["arg_13"]]>["model.mil":17:37])):
      %13 = mil.const dense<1> : tensor<i32> loc(fused<unit>["model.mil":18:36])
      %14 = mil.add(x = %arg2, y = %13) : (tensor<i32>, tensor<i32>) -> tensor<i32> loc(fused<[["add_14"]]>["model.mil":18:16])
      %15 = mil.add(x = %arg3, y = %arg3) : (tensor<?x4xf16>, tensor<?x4xf16>) -> tensor<?x4xf16> loc(fused<[["add_15"]]>["model.mil":19:31])
      mil.yield %14, %15 : tensor<i32>, tensor<?x4xf16> loc("model.mil":20:3)
    } loc(fused<[["n", "y"]]>["model.mil":13:47])
    return %12#1 : tensor<?x4xf16> loc("model.mil":21:11)
  } loc("model.mil":3:10)
  func.func @rectify(%arg0: tensor<1x4xf16> {mil.name = "x"} loc(fused<[["x"]]>["model.mil":22:46])) -> (tensor<1x4xf16> {mil.name = "y"}) attributes {mil.opset = "ios18"} {
    %0 = mil.relu(x = %arg0) : (tensor<1x4xf16>) -> tensor<1x4xf16> loc(fused<[["y"]]>["model.mil":23:38])
    return %0 : tensor<1x4xf16> loc("model.mil":24:11)
  } loc("model.mil":22:10)
} loc("model.mil":1:1)
