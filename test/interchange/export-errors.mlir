// RUN: mil-opt %s --split-input-file --verify-diagnostics --export-mil

func.func @main() {
  // expected-error @+1 {{cannot write MIL: 'arith.constant' is not a MIL op}}
  %0 = arith.constant 1 : i32
  return
}

// -----
// expected-error @+1 {{the body of 'declared' is not one block}}
func.func private @declared()

// -----
// expected-error @+1 {{MIL has no type memref<2xf32>}}
func.func @main(%x: memref<2xf32>) {
  return
}

// -----
// expected-error @+1 {{cannot write MIL: the name 'input.1' is not an identifier}}
func.func @main(%x: tensor<f32> {mil.name = "input.1"}) {
  return
}

// -----
// expected-error @+1 {{cannot write MIL: two inputs or outputs of 'main' are named 'x'}}
func.func @main(%x: tensor<f32> {mil.name = "x"}) -> (tensor<f32> {mil.name = "x"}) {
  %0 = mil.relu(x = %x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----
// expected-error @+1 {{MIL has no value like "bare"}}
func.func @main() attributes {mil.attributes = {note = "bare"}} {
  return
}

// -----
// expected-error @+1 {{element 0 of 1 is fp32, which does not fit list<int32, 1>}}
func.func @main() attributes {mil.attributes = {
    note = #mil.aggregate<[dense<1.0> : tensor<f32>]> : !mil.list<tensor<i32>, 1>}} {
  return
}

// -----
func.func @main() {
  // expected-error @+1 {{a constant takes 4000000000000 bytes, more than the limit}}
  %0 = mil.const dense<0.0> : tensor<1000000x1000000xf32>
  return
}
