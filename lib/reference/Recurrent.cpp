//===- Recurrent.cpp - rnn, gru and lstm ----------------------------------===//

#include "lib/reference/Arithmetic.h"
#include "lib/reference/Product.h"
#include "lib/reference/View.h"
#include "llvm/ADT/StringSwitch.h"

using llvm::StringRef;

namespace mil::reference {
namespace {

using Activation = float (*)(float);

/// One direction of a layer. Its states are [Batch, H].
struct Layer {
  Layer(const Call &call, int64_t direction);

  // Each advances the states, given `weight_ih * x` as [Batch, Gates * H].
  void stepRnn(const Tensor &gates);
  void stepGru(const Tensor &gates);
  void stepLstm(const Tensor &gates);

  /// The product of `state` with the recurrent weights of some gates.
  Tensor recur(const Tensor &state, int64_t firstGate, int64_t gateCount) const;
  /// The entry of a gate for element `i` of a state.
  float gate(const Tensor &gates, int64_t index, int64_t i) const {
    return rowOf<float>(gates, i / size)[index * size + i % size];
  }
  float term(const Tensor &vector, int64_t index, int64_t i) const {
    return elementOr(vector, index * size + i % size, 0);
  }

  Tensor inputWeights, hiddenWeights, bias, inputBias, peephole, h, c;
  int64_t size;
  Activation activation, gateActivation, cellActivation;
  bool resetsAfter;
  float clip;
};

} // namespace

/// The ops have no parameters for their activations, so the scaled ones have
/// their customary constants.
static Activation activationOf(StringRef name) {
  auto hardSigmoid = [](float x) { return clamp(0.2F * x + 0.5F, 0, 1); };
  return llvm::StringSwitch<Activation>(name)
      .CaseLower("sigmoid", sigmoid)
      .CaseLower("relu", [](float x) { return maximum(x, 0.0F); })
      .CaseLower("linear", [](float x) { return x; })
      .CaseLower("hard_sigmoid", hardSigmoid)
      .CaseLower("sigmoid_hard", hardSigmoid)
      .Default(tanhf);
}

static Matrix<float> matrixOf(const Tensor &x) {
  return Matrix<float>::dense(x.as<float>().data(), x.shape()[0], x.shape()[1]);
}

static Tensor timesTransposed(const Tensor &x, Matrix<float> weights) {
  Tensor y(DType::Fp32, {x.shape()[0], weights.rows});
  addProduct(matrixOf(y), matrixOf(x), weights.transposed());
  return y;
}

Layer::Layer(const Call &call, int64_t direction)
    : inputWeights(call.floats(direction ? "weight_ih_back" : "weight_ih")),
      hiddenWeights(call.floats(direction ? "weight_hh_back" : "weight_hh")),
      bias(call.floats(direction ? "bias_back" : "bias")),
      inputBias(call.floats("input_bias")),
      peephole(call.floats(direction ? "peephole_back" : "peephole")),
      size(hiddenWeights.shape()[1]),
      activation(activationOf(call.text("activation"))),
      gateActivation(activationOf(call.text("recurrent_activation"))),
      cellActivation(activationOf(call.text("cell_activation"))),
      resetsAfter(call.flag("reset_after")),
      clip(call.has("clip") ? call.number("clip") : INFINITY) {
  auto initial = [&](StringRef name) {
    return View(call.floats(name))
        .slice(0, 0, call.tensor("x").shape()[1])
        .slice(1, direction * size, size)
        .dense()
        .clone();
  };
  h = initial("initial_h");
  if (call.has("initial_c"))
    c = initial("initial_c");
}

Tensor Layer::recur(const Tensor &state, int64_t firstGate,
                    int64_t gateCount) const {
  float *weights = hiddenWeights.as<float>().data() + firstGate * size * size;
  return timesTransposed(state,
                         Matrix<float>::dense(weights, gateCount * size, size));
}

void Layer::stepRnn(const Tensor &gates) {
  Tensor hidden = recur(h, 0, 1);
  for (int64_t i = 0; i < h.size(); ++i)
    h.as<float>()[i] =
        activation(gate(gates, 0, i) + gate(hidden, 0, i) + term(bias, 0, i));
}

void Layer::stepGru(const Tensor &gates) {
  enum Gate : uint8_t { Reset, New, Update };
  Tensor hidden = recur(h, Reset, 3);
  auto input = [&](Gate index, int64_t i) {
    return gate(gates, index, i) + term(inputBias, index, i);
  };
  auto recurrent = [&](Gate index, int64_t i) {
    return gate(hidden, index, i) + term(bias, index, i);
  };

  // The reset gate scales either the state or its product with the weights.
  Tensor reset(DType::Fp32, h.shape());
  for (int64_t i = 0; i < h.size(); ++i)
    reset.as<float>()[i] =
        gateActivation(input(Reset, i) + recurrent(Reset, i)) *
        (resetsAfter ? recurrent(New, i) : h.as<float>()[i]);
  if (!resetsAfter)
    reset = recur(reset, New, 1);
  for (int64_t i = 0; i < h.size(); ++i) {
    float update = gateActivation(input(Update, i) + recurrent(Update, i));
    float fresh = activation(input(New, i) + reset.as<float>()[i] +
                             (resetsAfter ? 0 : term(bias, New, i)));
    h.as<float>()[i] = (1 - update) * fresh + update * h.as<float>()[i];
  }
}

void Layer::stepLstm(const Tensor &gates) {
  enum Gate : uint8_t { Input, Forget, Output, Cell };
  Tensor hidden = recur(h, Input, 4);
  for (int64_t i = 0; i < h.size(); ++i) {
    float &cell = c.as<float>()[i];
    auto sum = [&](Gate index) {
      return gate(gates, index, i) + gate(hidden, index, i) +
             term(bias, index, i);
    };
    auto opening = [&](Gate index) {
      return gateActivation(sum(index) +
                            (peephole ? cell * term(peephole, index, i) : 0));
    };
    cell = clamp(opening(Forget) * cell +
                     opening(Input) * cellActivation(sum(Cell)),
                 -clip, clip);
    h.as<float>()[i] = opening(Output) * activation(cell);
  }
}

template <void (Layer::*Step)(const Tensor &)>
static Results recurrent(const Call &call) {
  Tensor x = call.floats("x"), weights = call.tensor("weight_ih");
  int64_t steps = x.shape()[0], batch = x.shape()[1];
  int64_t size = call.tensor("weight_hh").shape()[1];
  StringRef direction = call.text("direction");
  int64_t directions = direction == "bidirectional" ? 2 : 1;
  bool everyStep = call.flag("output_sequence");
  Shape state{batch, directions * size};
  auto expectInitial = [&](StringRef name) {
    // An lstm leaves spare rows unread.
    int64_t rows = call.has("initial_c") ? call.tensor(name).shape()[0] : batch;
    return call.expectShape(name, {std::max(rows, batch), state[1]});
  };
  if (!call.expectShape("x", {steps, batch, weights.shape()[1]}) ||
      !expectInitial("initial_h") || !expectInitial("initial_c") ||
      !call.mayAllocate(DType::Fp32,
                        {steps, batch, directions, weights.shape()[0]}))
    return {};

  Tensor output(DType::Fp32, {everyStep ? steps : 1, batch, directions * size});
  Tensor h(DType::Fp32, state), c(DType::Fp32, state);
  for (int64_t pass = 0; pass < directions; ++pass) {
    Layer layer(call, pass);
    Tensor gates = timesTransposed(x.reshaped({steps * batch, x.shape()[2]}),
                                   matrixOf(layer.inputWeights));
    auto emit = [&](int64_t place) {
      View(output)
          .slice(0, place, 1)
          .slice(2, pass * size, size)
          .assign(layer.h.reshaped({1, batch, size}));
    };
    for (int64_t step = 0; step < steps; ++step) {
      int64_t time =
          pass == 1 || direction == "reverse" ? steps - 1 - step : step;
      (layer.*Step)(View(gates).slice(0, time * batch, batch).dense());
      // A reversed layer emits in the order of processing, but the backward
      // half of a bidirectional one lines up with the input.
      if (everyStep)
        emit(pass == 1 ? time : step);
    }
    if (!everyStep)
      emit(0);
    View(h).slice(1, pass * size, size).assign(layer.h);
    if (layer.c)
      View(c).slice(1, pass * size, size).assign(layer.c);
  }
  return std::vector{output, h, c};
}

void addRecurrent(DefinitionTable &table) {
  table["gru"] = recurrent<&Layer::stepGru>;
  table["lstm"] = recurrent<&Layer::stepLstm>;
  table["rnn"] = recurrent<&Layer::stepRnn>;
}

} // namespace mil::reference
