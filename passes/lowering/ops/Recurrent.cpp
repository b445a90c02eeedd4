//===- Recurrent.cpp - rnn, gru and lstm ----------------------------------===//
//
//
// One product projects the inputs of all steps. The loop over time holds only
// the recurrent product and the gates, and keeps its states in fp32.
//
//===----------------------------------------------------------------------===//

#include "passes/lowering/ops/Families.h"

using namespace mlir;

namespace mil::lowering {
namespace {

/// One direction of a layer.
struct Layer {
  /// One of the gates that lie side by side along the last axis of `gates`.
  Array gate(const Array &gates, int64_t index) const {
    return b.slice(gates, gates.rank() - 1, {size() * index, size()});
  }
  /// The product of `state` with the recurrent weights of some gates.
  Array recur(const Array &state, int64_t first, int64_t count) const {
    return matmul(b, state,
                  b.slice(hiddenWeights, 0, {size() * first, size() * count}),
                  false, true);
  }
  Array map(ArrayRef<Array> inputs, Body body) const {
    return b.map(b.getF32Type(), inputs, body);
  }
  Scalar size() const { return hiddenWeights.shape[1]; }

  Lowerer &b;
  Array inputWeights, hiddenWeights;
  /// The bias that is added to the projected inputs, if there is one.
  Array bias;
  /// `h`, then any `c`.
  Arrays states;
};

/// Advances the layer's states, given the projected input of one step.
using Step = function_ref<void(Layer &, const Array &)>;

} // namespace

static Scalar activate(StringRef name, Scalar x) {
  if (name.equals_insensitive("sigmoid"))
    return sigmoid(x);
  if (name.equals_insensitive("relu"))
    return max(x, 0);
  if (name.equals_insensitive("hard_sigmoid") ||
      name.equals_insensitive("sigmoid_hard"))
    return clamp(0.2 * x + 0.5, 0, 1);
  return name.equals_insensitive("linear") ? x : tanh(x);
}

static Array reverseTime(Lowerer &b, const Array &x) {
  return b.slice(x, 0, {x.shape[0] - 1, x.shape[0], -1});
}

/// Gives the outputs, in the order of processing, and then the final states.
static Arrays runLayer(Layer layer, const Array &x, bool reverse,
                       bool everyStep, Step step) {
  Lowerer &b = layer.b;
  Scalar steps = x.shape[0], batch = x.shape[1];
  Array inputs = addBias(b, matmul(b, x, layer.inputWeights, false, true),
                         layer.bias, b.getF32Type());
  Array outputs = b.empty({steps, batch, layer.size()}, b.getF32Type());
  SmallVector<Variable> variables;
  for (Array &state : layer.states) {
    b.agree(state.shape[0], batch,
            "the batch extents of 'x' and of an initial state");
    b.agree(state.shape[1], layer.size(),
            "the length of an initial state and the hidden size");
    state =
        b.convert(b.withShape(state, {batch, layer.size()}), b.getF32Type());
    variables.push_back(&state);
  }
  if (everyStep)
    variables.push_back(&outputs);

  auto asOutput = [&] {
    return b.reshape(layer.states[0], {1, batch, layer.size()});
  };
  b.forEach(steps, variables, [&](Scalar time) {
    Array input = b.slice(inputs, 0, {reverse ? steps - 1 - time : time, 1});
    step(layer, b.reshape(input, inputs.extents().drop_front()));
    if (everyStep)
      outputs = b.insert(asOutput(), outputs,
                         {{time, 1}, {0, batch}, {0, layer.size()}});
  });
  Arrays results{everyStep ? outputs : asOutput()};
  results.append(layer.states);
  return results;
}

static Arrays convertResults(Lowerer &b, Operation *op, Arrays results) {
  for (Array &result : results)
    result = b.convert(result, resultTypeOf(op));
  return results;
}

template <typename Op>
static Arrays runOneWay(Lowerer &b, Op op, Value bias, const Arrays &states,
                        Step step) {
  Layer layer{b, b.in(op.getWeightIh()), b.in(op.getWeightHh()), b.in(bias),
              states};
  return convertResults(b, op,
                        runLayer(layer, b.in(op.getX()),
                                 *op.getDirectionValue() == "reverse",
                                 *op.getOutputSequenceValue(), step));
}

static Arrays lowerRnn(Lowerer &b, RnnOp op) {
  return runOneWay(
      b, op, op.getBias(), {b.in(op.getInitialH())},
      [&](Layer &layer, const Array &input) {
        Array &h = layer.states[0];
        h = layer.map({input, layer.recur(h, 0, 1)}, [&](ArrayRef<Scalar> in) {
          return activate(*op.getActivationValue(), in[0] + in[1]);
        });
      });
}

static Arrays lowerGru(Lowerer &b, GruOp op) {
  enum Gate : uint8_t { Reset, New, Update };
  return runOneWay(
      b, op, op.getInputBias(), {b.in(op.getInitialH())},
      [&](Layer &layer, const Array &input) {
        Array &h = layer.states[0];
        Array bias = b.in(op.getBias());
        auto recurrent = [&](const Array &state, Gate gate) {
          return addBias(b, layer.recur(state, gate, 1),
                         bias ? layer.gate(bias, gate) : bias, h.type);
        };
        auto opening = [&](Gate gate) {
          return layer.map({layer.gate(input, gate), recurrent(h, gate)},
                           [&](ArrayRef<Scalar> in) {
                             return activate(*op.getRecurrentActivationValue(),
                                             in[0] + in[1]);
                           });
        };
        auto reset = [&](const Array &x) {
          return layer.map({opening(Reset), x},
                           [](ArrayRef<Scalar> in) { return in[0] * in[1]; });
        };
        Array fresh = *op.getResetAfterValue() ? reset(recurrent(h, New))
                                               : recurrent(reset(h), New);
        h = layer.map({opening(Update), layer.gate(input, New), fresh, h},
                      [&](ArrayRef<Scalar> in) {
                        return (1 - in[0]) * activate(*op.getActivationValue(),
                                                      in[1] + in[2]) +
                               in[0] * in[3];
                      });
      });
}

static void stepLstm(LstmOp op, Layer &layer, const Array &input,
                     const Array &peephole) {
  enum Gate : uint8_t { Input, Forget, Output, Cell };
  Array &h = layer.states[0], &c = layer.states[1];
  Array sums = layer.map({input, layer.recur(h, Input, 4)},
                         [](ArrayRef<Scalar> in) { return in[0] + in[1]; });
  auto opening = [&](Gate gate) {
    Arrays terms{layer.gate(sums, gate)};
    if (peephole)
      terms.append({c, layer.gate(peephole, gate)});
    return layer.map(terms, [&](ArrayRef<Scalar> in) {
      return activate(*op.getRecurrentActivationValue(),
                      peephole ? in[0] + in[1] * in[2] : in[0]);
    });
  };
  c = layer.map({opening(Forget), c, opening(Input), layer.gate(sums, Cell)},
                [&](ArrayRef<Scalar> in) {
                  Scalar cell =
                      in[0] * in[1] +
                      in[2] * activate(*op.getCellActivationValue(), in[3]);
                  std::optional<double> clip = op.getClipValue();
                  return clip ? clamp(cell, -*clip, *clip) : cell;
                });
  h = layer.map({opening(Output), c}, [&](ArrayRef<Scalar> in) {
    return in[0] * activate(*op.getActivationValue(), in[1]);
  });
}

static Arrays lowerLstm(Lowerer &b, LstmOp op) {
  auto stepWith = [&](Value peephole) {
    return [&, peephole](Layer &layer, const Array &input) {
      stepLstm(op, layer, input, b.in(peephole));
    };
  };
  Array x = b.in(op.getX());
  Arrays initial{b.in(op.getInitialH()), b.in(op.getInitialC())};
  for (Array &state : initial) {
    b.require(state.shape[0] >= x.shape[1],
              "an initial state has fewer rows than the batch of 'x'");
    if (!b.hasFailed())
      state = b.slice(state, 0, {0, x.shape[1]});
  }
  if (*op.getDirectionValue() != "bidirectional")
    return runOneWay(b, op, op.getBias(), initial, stepWith(op.getPeephole()));

  Layer forward{b, b.in(op.getWeightIh()), b.in(op.getWeightHh()),
                b.in(op.getBias())};
  Layer backward{b, b.in(op.getWeightIhBack()), b.in(op.getWeightHhBack()),
                 b.in(op.getBiasBack())};
  for (const Array &state : initial) {
    b.agree(state.shape[1], 2 * forward.size(),
            "the length of an initial state and twice the hidden size");
    forward.states.push_back(forward.gate(state, 0));
    backward.states.push_back(forward.gate(state, 1));
  }
  bool everyStep = *op.getOutputSequenceValue();
  Arrays results =
      runLayer(forward, x, false, everyStep, stepWith(op.getPeephole()));
  Arrays others =
      runLayer(backward, x, true, everyStep, stepWith(op.getPeepholeBack()));
  // Unlike a reversed layer's, these outputs line up with the input.
  if (everyStep)
    others[0] = reverseTime(b, others[0]);
  for (auto [result, other] : llvm::zip(results, others))
    result = b.concat({result, other}, result.rank() - 1);
  return convertResults(b, op, results);
}

void addRecurrentRules(Rules &rules) {
  rules.add(lowerGru);
  rules.add(lowerLstm);
  rules.add(lowerRnn);
}

} // namespace mil::lowering
