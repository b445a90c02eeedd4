// RUN: split-file %s %t
// RUN: mil-opt %t/valid.mlir | mil-opt | FileCheck %s
// RUN: not mil-opt %t/valid.mlir --export-mil 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not mil-translate %t/valid.mlir -o %t/m.mlpackage 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not mil-translate %t/valid.mlir -o %t/m.mlmodelc 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not mil-run %t/valid.mlir --random-inputs 2>&1 | FileCheck %s --check-prefix=LOWERED
// RUN: mil-opt %t/invalid.mlir --split-input-file --verify-diagnostics

// CHECK: mil.fused_attention(%arg0, %arg0, %arg0) {scale = 2.0
// REFUSED: valid.mlir:2:{{.*}} 'mil.fused_attention' is not a MIL op
// LOWERED: cannot run a program that has been lowered

//--- valid.mlir
func.func @main(%x: tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  %0 = mil.fused_attention(%x, %x, %x) {scale = 2.0} : (tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

//--- invalid.mlir
func.func @main(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{expected floats of rank 3 or more}}
  %0 = mil.fused_attention(%x, %x, %x) {scale = 2.0} : (tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----
func.func @main(%x: tensor<1x2x4xf32>, %k: tensor<1x3x4xf32>) {
  // expected-error @+1 {{value is a value of type tensor<fp32, [1, 2, 4]>; expected tensor<fp32, [1, 3, ?]>}}
  %0 = mil.fused_attention(%x, %k, %x) {scale = 2.0} : (tensor<1x2x4xf32>, tensor<1x3x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return
}

// -----
func.func @main(%x: tensor<1x2x4xf32>) {
  // expected-error @+1 {{expected a shape that broadcasts to [1, 2, 2]}}
  %0 = mil.fused_attention(%x, %x, %x, %x) {scale = 2.0} : (tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return
}
