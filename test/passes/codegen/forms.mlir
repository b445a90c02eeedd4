// RUN: mil-opt %s --mil-prepare-cpu --split-input-file --verify-diagnostics

// A function with a signature is prepared already, so it is only checked.

func.func @linear_map(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  %y = linalg.generic {
      indexing_maps = [affine_map<(d0) -> (3 - d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @map_with_a_quotient(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  // expected-error @below {{the planner cannot take this linalg.generic; expected indexing maps that are linear}}
  %y = linalg.generic {
      indexing_maps = [affine_map<(d0) -> (d0 floordiv 2)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @region_in_a_body(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  %y = linalg.generic {
      indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    // expected-error @below {{expected a body of scalar ops, with no regions}}
    %same = scf.execute_region -> f32 {
      scf.yield %in : f32
    }
    linalg.yield %same : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @mil_op(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  // expected-error @below {{the planner cannot take this mil.relu}}
  %y = mil.relu(x = %x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @padding_that_varies(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  // expected-error @below {{expected one value for all of the padding}}
  %padded = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    %edge = tensor.extract %x[%i] : tensor<4xf32>
    tensor.yield %edge : f32
  } : tensor<4xf32> to tensor<5xf32>
  %y = tensor.extract_slice %padded[0] [4] [1] : tensor<5xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @scalar_loop(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %x) -> tensor<4xf32> {
    %first = tensor.extract %old[%c0] : tensor<4xf32>
    %new = tensor.insert %first into %old[%i] : tensor<4xf32>
    scf.yield %new : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @read_after_an_insert(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %x) -> tensor<4xf32> {
    %first = tensor.extract %old[%c0] : tensor<4xf32>
    // expected-error @below {{expected no later use of the tensor that it replaces}}
    %new = tensor.insert %first into %old[%i] : tensor<4xf32>
    %stale = tensor.extract %old[%i] : tensor<4xf32>
    scf.yield %new : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @insert_into_a_tensor_from_outside(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %x) -> tensor<4xf32> {
    %first = tensor.extract %old[%c0] : tensor<4xf32>
    // expected-error @below {{expected a tensor that its loop carries}}
    %new = tensor.insert %first into %x[%i] : tensor<4xf32>
    scf.yield %new : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @insert_on_the_host(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  %i = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  // expected-error @below {{expected it in a loop that holds only scalar ops}}
  %y = tensor.insert %one into %x[%i] : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @below {{'state_without_a_result' does not fit its mil.signature}}
func.func @state_without_a_result(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {mil.signature = (!mil.state<tensor<4xf32>>) -> tensor<4xf32>} {
  return %x : tensor<4xf32>
}
