//===- Recurrent.cpp - rnn, gru and lstm, as loops ------------------------===//

#include "lib/decompose/Speller.h"

using namespace mlir;

namespace mil::spelling {

using Terms = SmallVector<Term, 3>;

/// The variables after `step(i, variables)` has run `count` times.
static Terms repeat(Speller &s, Term count, ArrayRef<Term> initial,
                    function_ref<Terms(Term, ArrayRef<Term>)> step) {
  OpBuilder &builder = s.builder.getOpBuilder();
  Location loc = s.builder.getLoc();
  SmallVector<Value> variables = {s.index(0)};
  llvm::append_range(variables, initial);
  SmallVector<Type> types(ValueRange(variables).getTypes());
  auto loop = s.builder.create<WhileLoopOp>(
      {{"loop_vars", ValueRange(variables)}}, types);
  auto termsOf = [&](ValueRange values) {
    return llvm::map_to_vector<3>(values.drop_front(),
                                  [&](Value value) { return s.term(value); });
  };

  OpBuilder::InsertionGuard guard(builder);
  SmallVector<Location> locs(types.size(), loc);
  Block *test = builder.createBlock(&loop.getCondRegion(), {}, types, locs);
  SmallVector<Value> yielded = {less(s.term(test->getArgument(0)), count)};
  YieldOp::create(builder, loc, yielded);
  Block *body = builder.createBlock(&loop.getBodyRegion(), {}, types, locs);
  Term i = s.term(body->getArgument(0));
  yielded = {i + 1};
  llvm::append_range(yielded, step(i, termsOf(body->getArguments())));
  YieldOp::create(builder, loc, yielded);
  return termsOf(loop.getResults());
}

namespace {

/// One direction of a layer.
class Layer {
public:
  Layer(Speller &s, bool isBack)
      : s(s), isBack(isBack), size(s.shape("weight_hh")[1]),
        hiddenWeights(weights("weight_hh")), bias(weights("bias")),
        peephole(weights("peephole")) {}

  /// The output, and then the final states.
  Terms run() {
    Term x = s.floats("x"), steps = s.extent(x, 0), batch = s.extent(x, 1);
    Term inputs = s.matmul(x, weights("weight_ih"), /*transposeY=*/true);
    if (s.has("input_bias"))
      inputs = inputs + s.floats("input_bias");
    Terms initial;
    for (StringRef name : {"initial_h", "initial_c"}) {
      if (!s.has(name))
        continue;
      Term rows = s.gather(s.floats(name), s.range(batch), 0);
      initial.push_back(gate(rows, isBack));
    }
    bool keepsAll = s.flag("output_sequence");
    if (keepsAll)
      initial.push_back(s.fill({steps, batch, static_cast<double>(size)},
                               s.toFloat(s.index(0))));
    bool reverses = isBack || s.text("direction") == "reverse";
    Terms last = repeat(s, steps, initial, [&](Term i, ArrayRef<Term> states) {
      Term time = reverses ? steps - 1 - i : i;
      Terms next = step(s.gather(inputs, time, 0), states);
      // A reversed layer emits in the order of processing, but the backward
      // half of a bidirectional one lines up with the input.
      if (keepsAll)
        next.push_back(
            s.make<ScatterOp>({{"data", states.back()},
                               {"indices", s.expand(isBack ? time : i, 0)},
                               {"updates", s.expand(next.front(), 0)},
                               {"mode", s.builder.string("update")}}));
      return next;
    });
    Term output = keepsAll ? last.pop_back_val() : s.expand(last.front(), 0);
    last.insert(last.begin(), output);
    return last;
  }

private:
  Term weights(StringRef name) {
    return s.floats(name.str() + (isBack ? "_back" : ""));
  }

  Term gate(Term gates, int64_t index) {
    return s.slice(gates, -1, index * size, (index + 1) * size);
  }

  Term activate(StringRef parameter, Term x) {
    StringRef name = s.text(parameter);
    if (name == "sigmoid")
      return s.apply<SigmoidOp>(x);
    if (name == "relu")
      return s.apply<ReluOp>(x);
    if (name == "hard_sigmoid")
      return clamp(x * 0.2 + 0.5, 0, 1);
    return name == "linear" ? x : s.apply<TanhOp>(x);
  }

  Term recur(Term h) {
    Term product = s.matmul(h, hiddenWeights, /*transposeY=*/true);
    return bias ? product + bias : product;
  }

  Terms step(Term inputs, ArrayRef<Term> states) {
    if (isa<GruOp>(s.op))
      return {stepGru(inputs, states[0])};
    Term gates = inputs + recur(states[0]);
    if (isa<LstmOp>(s.op))
      return stepLstm(gates, states[1]);
    return {activate("activation", gates)};
  }

  Term stepGru(Term inputs, Term h) {
    enum Gate : uint8_t { Reset, New, Update };
    Term hidden = recur(h), sums = inputs + hidden;
    Term reset = activate("recurrent_activation", gate(sums, Reset));
    Term update = activate("recurrent_activation", gate(sums, Update));
    Term carried = s.flag("reset_after") ? reset * gate(hidden, New)
                                         : gate(recur(reset * h), New);
    Term fresh = activate("activation", gate(inputs, New) + carried);
    return fresh + update * (h - fresh);
  }

  Terms stepLstm(Term gates, Term c) {
    enum Gate : uint8_t { Input, Forget, Output, Cell };
    auto opening = [&](Gate index) {
      Term sum = gate(gates, index);
      return activate("recurrent_activation",
                      peephole ? sum + c * gate(peephole, index) : sum);
    };
    Term kept = opening(Forget) * c, input = opening(Input);
    c = kept + input * activate("cell_activation", gate(gates, Cell));
    if (s.has("clip"))
      c = clamp(c, -s.number("clip"), s.number("clip"));
    Term output = opening(Output);
    return {output * activate("activation", c), c};
  }

  Speller &s;
  bool isBack;
  int64_t size;
  Term hiddenWeights, bias, peephole;
};

} // namespace

static Results recurrent(Speller &s) {
  Terms results = Layer(s, /*isBack=*/false).run();
  if (s.text("direction") == "bidirectional")
    for (auto [ahead, back] :
         llvm::zip(results, Layer(s, /*isBack=*/true).run()))
      ahead = s.term(s.builder.concat(SmallVector<Value>{ahead, back}, -1));
  return ArrayRef(results);
}

void addRecurrent(Table &table) {
  for (StringRef name : {"gru", "lstm", "rnn"})
    table[name] = recurrent;
}

} // namespace mil::spelling
