// RUN: mil-opt %s --export-mil > %t.mil
// RUN: FileCheck %s --match-full-lines < %t.mil
// RUN: mil-translate %t.mil --export-mil | diff %t.mil -

// An output that is an input, or another output, gets an identity.
// CHECK-LABEL: func aliases<ios18>(fp32 x) {
// CHECK-NEXT:    fp32 b = relu(x = x);
// CHECK-NEXT:    fp32 copy = identity(x = x)[name = string("copy")];
// CHECK-NEXT:    fp32 a = identity(x = b)[name = string("a")];
// CHECK-NEXT:  } -> (copy, a, b, x);
func.func @aliases(%x: tensor<f32> {mil.name = "x"})
    -> (tensor<f32> {mil.name = "copy"}, tensor<f32> {mil.name = "a"},
        tensor<f32> {mil.name = "b"}, tensor<f32> {mil.name = "x"}) {
  %0 = mil.relu(x = %x) : (tensor<f32>) -> tensor<f32> loc(fused<[["b"]]>["m":1:1])
  return %x, %0, %0, %x : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
}

// A name that is taken, invalid or absent is replaced, and never by one that a
// later value has.
// CHECK-LABEL: func clashes<ios18>(fp32 x) {
// CHECK-NEXT:    fp32 x_0 = relu(x = x);
// CHECK-NEXT:    fp32 y_0 = relu(x = x_0);
// CHECK-NEXT:    fp32 var_1_a_0 = relu(x = y_0);
// CHECK-NEXT:    fp32 relu_1 = relu(x = var_1_a_0)[name = string("relu_1")];
// CHECK-NEXT:    fp32 relu_0 = relu(x = relu_1);
// CHECK-NEXT:    fp32 y = relu(x = relu_0)[name = string("op")];
func.func @clashes(%x: tensor<f32> {mil.name = "x"}) -> (tensor<f32> {mil.name = "y"}) {
  %0 = mil.relu(x = %x) : (tensor<f32>) -> tensor<f32> loc(fused<[["x"]]>["m":1:1])
  %1 = mil.relu(x = %0) : (tensor<f32>) -> tensor<f32> loc(fused<[["y"]]>["m":1:1])
  %2 = mil.relu(x = %1) : (tensor<f32>) -> tensor<f32> loc(fused<[["1.a"]]>["m":1:1])
  %3 = mil.relu(x = %2) : (tensor<f32>) -> tensor<f32>
  %4 = mil.relu(x = %3) : (tensor<f32>) -> tensor<f32> loc(fused<[["relu_0"]]>["m":1:1])
  %5 = mil.relu(x = %4) : (tensor<f32>) -> tensor<f32> loc(fused<[["other"], "op"]>["m":1:1])
  return %5 : tensor<f32>
}

// A literal that is also an output needs a statement.
// CHECK-LABEL: func literal<ios18>(fp32 input0) {
// CHECK-NEXT:    fp32 output1 = const()[name = string("output1"), val = fp32(0x1p+0)];
// CHECK-NEXT:    fp32 output0 = add(x = input0, y = fp32(0x1p+0))[name = string("output0")];
func.func @literal(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %one = mil.const dense<1.0> : tensor<f32> loc(fused<unit>["m":1:1])
  %0 = mil.add(x = %x, y = %one) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0, %one : tensor<f32>, tensor<f32>
}
