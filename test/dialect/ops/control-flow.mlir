// RUN: mil-opt --split-input-file --verify-diagnostics %s | mil-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @branches_may_differ_in_flexible_extents
// CHECK: mil.cond(pred = %{{.*}}) : (tensor<i1>) -> tensor<?xf32> {
// CHECK: }, {
func.func @branches_may_differ_in_flexible_extents(%p: tensor<i1>, %a: tensor<2xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %0 = mil.cond(pred = %p) : (tensor<i1>) -> tensor<?xf32> {
    mil.yield %a : tensor<2xf32>
  }, {
    mil.yield %b : tensor<?xf32>
  }
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @loop_variable_grows
// CHECK: mil.while_loop(loop_vars = (%{{.*}}, %{{.*}})) : (tensor<i1>, tensor<1xf32>) -> (tensor<i1>, tensor<?xf32>) {
func.func @loop_variable_grows(%p: tensor<i1>, %x: tensor<1xf32>) -> tensor<?xf32> {
  %axis = mil.const dense<0> : tensor<i32>
  %0:2 = mil.while_loop(loop_vars = (%p, %x)) : (tensor<i1>, tensor<1xf32>) -> (tensor<i1>, tensor<?xf32>) {
  ^bb0(%go: tensor<i1>, %v: tensor<?xf32>):
    mil.yield %go : tensor<i1>
  }, {
  ^bb0(%go: tensor<i1>, %v: tensor<?xf32>):
    %stop = mil.logical_not(x = %go) : (tensor<i1>) -> tensor<i1>
    %more = mil.concat(values = (%v, %x), axis = %axis) : (tensor<?xf32>, tensor<1xf32>, tensor<i32>) -> tensor<?xf32>
    mil.yield %stop, %more : tensor<i1>, tensor<?xf32>
  }
  return %0#1 : tensor<?xf32>
}

// -----

func.func @cond_c1(%p: tensor<i1>) {
  // expected-error@+1 {{the true block takes (bool); expected ()}}
  mil.cond(pred = %p) : (tensor<i1>) -> () {
  ^bb0(%q: tensor<i1>):
    mil.yield
  }, {
    mil.yield
  }
  return
}

func.func @cond_c2(%p: tensor<i1>, %a: tensor<f32>) {
  // expected-error@+1 {{the false block yields (bool); expected (fp32)}}
  %0 = mil.cond(pred = %p) : (tensor<i1>) -> tensor<f32> {
    mil.yield %a : tensor<f32>
  }, {
    mil.yield %p : tensor<i1>
  }
  return
}

func.func @while_loop_c1(%p: tensor<i1>) {
  // expected-error@+1 {{the condition block takes (); expected (bool)}}
  %0 = mil.while_loop(loop_vars = %p) : (tensor<i1>) -> tensor<i1> {
    mil.yield %p : tensor<i1>
  }, {
    mil.yield %p : tensor<i1>
  }
  return
}

func.func @while_loop_c2(%n: tensor<i32>) {
  // expected-error@+1 {{the condition block yields (int32); expected (bool)}}
  %0 = mil.while_loop(loop_vars = %n) : (tensor<i32>) -> tensor<i32> {
  ^bb0(%i: tensor<i32>):
    mil.yield %i : tensor<i32>
  }, {
  ^bb0(%i: tensor<i32>):
    mil.yield %i : tensor<i32>
  }
  return
}

func.func @while_loop_c3(%p: tensor<i1>) {
  // expected-error@+1 {{the body block yields (); expected (bool)}}
  %0 = mil.while_loop(loop_vars = %p) : (tensor<i1>) -> tensor<i1> {
  ^bb0(%q: tensor<i1>):
    mil.yield %q : tensor<i1>
  }, {
  ^bb0(%q: tensor<i1>):
    mil.yield
  }
  return
}
