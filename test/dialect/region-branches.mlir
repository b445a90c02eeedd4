// RUN: mil-opt %s --sccp | FileCheck %s

// Upstream's constant propagation follows `cond` and `while_loop`.

// CHECK-LABEL: @taken_branch
// CHECK: %[[ONE:.*]] = mil.const dense<1>
// CHECK: return %[[ONE]]
func.func @taken_branch(%x: tensor<i32>) -> tensor<i32> {
  %true = mil.const dense<true> : tensor<i1>
  %0 = mil.cond(pred = %true) : (tensor<i1>) -> tensor<i32> {
    %one = mil.const dense<1> : tensor<i32>
    mil.yield %one : tensor<i32>
  }, {
    mil.yield %x : tensor<i32>
  }
  return %0 : tensor<i32>
}

// CHECK-LABEL: @either_branch
// CHECK: %[[RESULT:.*]] = mil.cond
// CHECK: return %[[RESULT]]
func.func @either_branch(%x: tensor<i32>, %flag: tensor<i1>) -> tensor<i32> {
  %0 = mil.cond(pred = %flag) : (tensor<i1>) -> tensor<i32> {
    %one = mil.const dense<1> : tensor<i32>
    mil.yield %one : tensor<i32>
  }, {
    mil.yield %x : tensor<i32>
  }
  return %0 : tensor<i32>
}

// The condition sees the variable that no trip changes, but not the counter.
// CHECK-LABEL: @loop
// CHECK: %[[LIMIT:.*]] = mil.const dense<5>
// CHECK: %[[LOOP:.*]]:2 = mil.while_loop
// CHECK: mil.less(x = %arg{{[0-9]+}}, y = %[[LIMIT]])
// CHECK: return %[[LOOP]]#0
func.func @loop() -> tensor<i32> {
  %one = mil.const dense<1> : tensor<i32>
  %five = mil.const dense<5> : tensor<i32>
  %0:2 = mil.while_loop(loop_vars = (%one, %five)) : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  ^bb0(%i: tensor<i32>, %limit: tensor<i32>):
    %more = mil.less(x = %i, y = %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    mil.yield %more : tensor<i1>
  }, {
  ^bb0(%i: tensor<i32>, %limit: tensor<i32>):
    %next = mil.add(x = %i, y = %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    mil.yield %next, %five : tensor<i32>, tensor<i32>
  }
  return %0#0 : tensor<i32>
}
