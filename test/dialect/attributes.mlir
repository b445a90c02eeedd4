// RUN: mil-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  // expected-error @+1 {{'mil.scale' is not an attribute of an op; expected one of mil.attributes, mil.opset}}
  %0 = mil.scaled_dot_product_attention(query = %x, key = %x, value = %x) {mil.scale = 2.0} : (tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

// -----
// expected-error @+1 {{'mil.opsett' is not an attribute of a function}}
func.func @main() attributes {mil.opsett = "ios16"} {
  return
}

// -----
// expected-error @+1 {{'mil.opset' is not an attribute of a program}}
module attributes {mil.opset = "ios16"} {
}

// -----
// expected-error @+1 {{'mil.nme' is not an attribute of an input}}
func.func @main(%x: tensor<f32> {mil.nme = "x"}) {
  return
}

// -----
// expected-error @+1 {{'mil.image' is not an attribute of an output}}
func.func @main(%x: tensor<f32>) -> (tensor<f32> {mil.image}) {
  return %x : tensor<f32>
}

// -----
// Other dialects' attributes are theirs to judge.
func.func @main() attributes {user.note = "kept"} {
  return
}
