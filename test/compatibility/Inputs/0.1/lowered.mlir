#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  func.func @main(%arg0: tensor<1x2x?xf16> {mil.name = "x"}) -> (tensor<1x2x?xf16> {mil.name = "y"}) attributes {mil.opset = "ios18"} {
    %c2 = arith.constant 2 : index
    %dim = tensor.dim %arg0, %c2 : tensor<1x2x?xf16>
    %c1 = arith.constant 1 : index
    %0 = arith.maxsi %dim, %c1 : index
    %c4294967296 = arith.constant 4294967296 : index
    %1 = arith.cmpi sle, %0, %c4294967296 : index
    cf.assert %1, "func: the extents of 'x' (tensor<fp16, [1, 2, ?]>) pass the limit of 17179869184 bytes; --max-allocation raises it"
    %2 = tensor.empty(%dim) : tensor<1x2x?xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x2x?xf16>) outs(%2 : tensor<1x2x?xf32>) {
    ^bb0(%in: f16, %out: f32):
      %11 = arith.extf %in : f16 to f32
      %12 = arith.index_cast %dim : index to i64
      %13 = arith.sitofp %12 : i64 to f32
      %14 = math.rsqrt %13 : f32
      %15 = arith.mulf %11, %14 : f32
      linalg.yield %15 : f32
    } -> tensor<1x2x?xf32>
    %4 = tensor.empty(%dim) : tensor<1x2x?xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x2x?xf16>) outs(%4 : tensor<1x2x?xf32>) {
    ^bb0(%in: f16, %out: f32):
      %11 = arith.extf %in : f16 to f32
      linalg.yield %11 : f32
    } -> tensor<1x2x?xf32>
    %6 = tensor.empty(%dim) : tensor<1x2x?xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x2x?xf16>) outs(%6 : tensor<1x2x?xf32>) {
    ^bb0(%in: f16, %out: f32):
      %11 = arith.extf %in : f16 to f32
      linalg.yield %11 : f32
    } -> tensor<1x2x?xf32>
    %8 = mil.scaled_dot_product_attention(query = %3, key = %5, value = %7) {mil.scale = 1.000000e+00 : f64} : (tensor<1x2x?xf32>, tensor<1x2x?xf32>, tensor<1x2x?xf32>) -> tensor<1x2x?xf32>
    %9 = tensor.empty(%dim) : tensor<1x2x?xf16>
    %10 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%8 : tensor<1x2x?xf32>) outs(%9 : tensor<1x2x?xf16>) {
    ^bb0(%in: f32, %out: f16):
      %11 = arith.truncf %in : f32 to f16
      linalg.yield %11 : f16
    } -> tensor<1x2x?xf16>
    return %10 : tensor<1x2x?xf16>
  }
}
