// RUN: mil-opt --split-input-file --verify-diagnostics --cse %s | FileCheck %s

!state = !mil.state<tensor<2xf16>>

// CHECK-LABEL: @reads_merge_but_not_across_a_write
// CHECK-NEXT: %[[BEFORE:.*]] = mil.read_state
// CHECK-NEXT: mil.write_state
// CHECK-NEXT: %[[AFTER:.*]] = mil.read_state
// CHECK-NEXT: return %[[BEFORE]], %[[BEFORE]], %[[AFTER]]
func.func @reads_merge_but_not_across_a_write(%s: !state, %x: tensor<2xf16>) -> (tensor<2xf16>, tensor<2xf16>, tensor<2xf16>) {
  %0 = mil.read_state(input = %s) : (!state) -> tensor<2xf16>
  %1 = mil.read_state(input = %s) : (!state) -> tensor<2xf16>
  mil.write_state(input = %s, data = %x) : (!state, tensor<2xf16>) -> ()
  %2 = mil.read_state(input = %s) : (!state) -> tensor<2xf16>
  %unused = mil.read_state(input = %s) : (!state) -> tensor<2xf16>
  return %0, %1, %2 : tensor<2xf16>, tensor<2xf16>, tensor<2xf16>
}

// CHECK-LABEL: @a_branch_stays_only_if_it_writes
// CHECK-NEXT: mil.cond
// CHECK-NEXT: mil.write_state
// CHECK-NOT: mil.cond
// CHECK: return
func.func @a_branch_stays_only_if_it_writes(%p: tensor<i1>, %s: !state, %x: tensor<2xf16>) {
  mil.cond(pred = %p) : (tensor<i1>) -> () {
    mil.write_state(input = %s, data = %x) : (!state, tensor<2xf16>) -> ()
    mil.yield
  }, {
    mil.yield
  }
  mil.cond(pred = %p) : (tensor<i1>) -> () {
    mil.yield
  }, {
    mil.yield
  }
  return
}

// CHECK-LABEL: @draws_stay_apart_and_unused_ones_go
// CHECK-NEXT: %[[FIRST:.*]] = mil.random_normal
// CHECK-NEXT: %[[SECOND:.*]] = mil.random_normal
// CHECK-NEXT: return %[[FIRST]], %[[SECOND]]
func.func @draws_stay_apart_and_unused_ones_go(%shape: tensor<1xi32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %0 = mil.random_normal(shape = %shape) : (tensor<1xi32>) -> tensor<?xf32>
  %1 = mil.random_normal(shape = %shape) : (tensor<1xi32>) -> tensor<?xf32>
  %unused = mil.random_normal(shape = %shape) : (tensor<1xi32>) -> tensor<?xf32>
  return %0, %1 : tensor<?xf32>, tensor<?xf32>
}

// -----

func.func @write_state_c1(%s: !mil.state<tensor<2xf16>>, %x: tensor<2xf32>) {
  // expected-error@+1 {{expected tensor<fp16, [2]>}}
  mil.write_state(input = %s, data = %x) : (!mil.state<tensor<2xf16>>, tensor<2xf32>) -> ()
  return
}

func.func @read_state(%x: tensor<2xf16>) {
  // expected-error@+1 {{expected a state}}
  %0 = mil.read_state(input = %x) : (tensor<2xf16>) -> tensor<2xf16>
  return
}
