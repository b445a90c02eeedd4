//===- Pattern.cpp - Finds a tree of ops ----------------------------------===//

#include "lib/graph/Pattern.h"

#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/ops/Checks.h"
#include "lib/graph/Graph.h"
#include "lib/package/Report.h"

#include <cmath>

using namespace mlir;

namespace mil::graph {

LogicalResult checkPattern(const Pattern &pattern, MLIRContext *context) {
  Location loc = UnknownLoc::get(context);
  if (pattern.root.op >= pattern.ops.size())
    return failAt(loc, "the pattern has no op; expected at least one");
  for (auto [index, op] : llvm::enumerate(pattern.ops)) {
    const OpSchema *schema = findSchema(context, op.kind);
    if (!schema)
      return failure();
    // The replacement is built at the root, where a state may differ.
    if (llvm::is_contained({"cond", "while_loop", "read_state", "write_state"},
                           op.kind))
      return failAt(loc,
                    "a pattern cannot hold {}; expected ops without blocks or "
                    "states",
                    op.kind);
    for (const auto &[name, terms] : op.arguments) {
      if (!schema->find(name))
        return failAt(loc, "{}: has no parameter '{}'", op.kind, name);
      for (const Term &operand : terms) {
        const auto *result = std::get_if<term::Result>(&operand);
        const auto *variable = std::get_if<term::Variable>(&operand);
        if ((result && result->op >= index) ||
            (variable && variable->index >= pattern.variableCount))
          return failAt(loc, "{}: {} is no part of the pattern", op.kind, name);
      }
    }
  }
  return success();
}

namespace {

bool isCommutative(Operation *op) {
  return isa<AddOp, MulOp, MaximumOp, MinimumOp, EqualOp, NotEqualOp,
             LogicalAndOp, LogicalOrOp, LogicalXorOp>(op);
}

/// The elements of a `const` that has `count` of them.
std::optional<Tensor> elementsOf(Value value, int64_t count) {
  auto constant = value.getDefiningOp<ConstOp>();
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!constant || !type || type.getNumElements() != count ||
      !isAvailable(value))
    return std::nullopt;
  return readTensor(constant);
}

/// The rank that the axes in this parameter count in, if it holds axes.
std::optional<int64_t> rankOfAxes(Operation *op, StringRef param) {
  if (!llvm::is_contained({"axis", "axes", "perm"}, param))
    return std::nullopt;
  return rankOf(isa<ExpandDimsOp, StackOp, OneHotOp>(op) ? op->getResult(0)
                                                         : op->getOperand(0));
}

bool isSameNumber(double found, double wanted, DType type, StringRef param) {
  if (found == wanted || !isFloat(type))
    return found == wanted;
  // Converters raise an epsilon that would round to 0.
  constexpr double leastFp16 = 0x1p-24;
  if (param == "epsilon" && type == DType::Fp16 && found <= leastFp16)
    return wanted <= leastFp16;
  constexpr double tolerance = 1e-6;
  return found == roundTo(type, wanted) ||
         (std::isfinite(found) &&
          std::abs(found - wanted) <= tolerance * std::abs(found));
}

/// Whether the argument `param` of `op`, which is `value`, holds `wanted`.
bool holds(Operation *op, StringRef param, Value value, const Tensor &wanted) {
  std::optional<Tensor> found = elementsOf(value, wanted.size());
  if (!found || (wanted.size() != 1 && found->shape() != wanted.shape()) ||
      (found->dtype() == DType::String) != (wanted.dtype() == DType::String))
    return false;
  if (wanted.dtype() == DType::String)
    return found->as<std::string>() == wanted.as<std::string>();
  std::optional<int64_t> rank = rankOfAxes(op, param);
  auto read = [&](const Tensor &tensor, int64_t index) {
    double number = tensor.getFloat(index);
    return rank && number < 0 ? number + static_cast<double>(*rank) : number;
  };
  return llvm::all_of(llvm::seq(wanted.size()), [&](int64_t i) {
    return isSameNumber(read(*found, i), read(wanted, i), found->dtype(),
                        param);
  });
}

/// Whether the op would do the same without this argument.
bool isDefault(MILOp op, const Argument &argument) {
  const ParamSchema &param = *op.getSchema().find(argument.name);
  Value value = argument.values.front();
  if (!param.optional)
    return false;
  if (param.kind == ParamKind::Bools || param.name == "stride")
    return matchSplat(value) == (param.name == "stride" ? 1.0 : 0.0);
  for (const Default &found : missingDefaults(
           op.getSchema(), argumentsWith(op, {{param.name, Value()}}),
           opsetOf(op), op.getContext()))
    if (found.param == &param)
      return holds(op, param.name, value, *readTensor(found.value, op));
  return false;
}

/// Converters write a constant anew for each use.
bool areSame(Value a, Value b) {
  if (a == b || !a || !b)
    return a == b;
  auto first = a.getDefiningOp<ConstOp>(), second = b.getDefiningOp<ConstOp>();
  return first && second && first.getVal() == second.getVal();
}

std::string spellOperand(Value value) {
  if (!value)
    return "absent";
  if (std::optional<StringRef> text = matchString(value))
    return fmt::format("\"{}\"", *text);
  if (std::optional<double> number = matchFloat(value))
    return fmt::format("{:g}", *number);
  if (Operation *op = value.getDefiningOp())
    return describe(op);
  return fmt::format("the input '{}'", nameOf(value));
}

std::string spellLiteral(const Tensor &tensor) {
  if (tensor.size() != 1)
    return "another constant";
  return tensor.dtype() == DType::String
             ? fmt::format("\"{}\"", tensor.as<std::string>()[0])
             : fmt::format("{:g}", tensor.getFloat(0));
}

/// A search with backtracking, since a later operand can rule out the order
/// that was tried for an earlier, commutative op.
class Matcher {
public:
  Matcher(const Pattern &pattern, NearMiss &nearest,
          function_ref<bool(ArrayRef<Value>)> accept)
      : pattern(pattern), nearest(nearest), accept(accept) {}

  bool run(Operation *root) {
    State state;
    state.variables.resize(pattern.variableCount);
    state.ops.resize(pattern.ops.size());
    return enter(state, pattern.root.op, root);
  }

private:
  /// `value` is the argument `param` of `user`, and must match `term`.
  struct Goal {
    const Term *term;
    Value value;
    Operation *user;
    StringRef param;
  };
  struct State {
    SmallVector<std::optional<Value>> variables;
    SmallVector<Operation *> ops;
    SmallVector<Goal> goals;
    size_t matchedOps = 0;
  };

  bool miss(const State &state, Operation *op,
            function_ref<std::string()> explain) {
    if (state.matchedOps > nearest.matchedOps)
      nearest = {state.matchedOps,
                 fmt::format("{}: {}", describe(op), explain())};
    return false;
  }
  bool enter(State state, size_t index, Operation *op);
  bool solve(State state);

  const Pattern &pattern;
  NearMiss &nearest;
  function_ref<bool(ArrayRef<Value>)> accept;
};

bool Matcher::enter(State state, size_t index, Operation *op) {
  state.ops[index] = op;
  ++state.matchedOps;
  const auto &wanted = pattern.ops[index].arguments;
  for (const Argument &argument : getArguments(op))
    if (!llvm::is_contained(llvm::make_first_range(wanted), argument.name) &&
        !isDefault(cast<MILOp>(op), argument))
      return miss(state, op, [&] {
        return fmt::format("{} is {}; expected its default, since the pattern "
                           "leaves it out",
                           argument.name,
                           spellOperand(argument.values.front()));
      });

  size_t first = state.goals.size();
  for (const auto &[name, terms] : llvm::reverse(wanted)) {
    SmallVector<Value> values = llvm::map_to_vector(
        getArgument(op, name), [](OpOperand &use) { return use.get(); });
    if (values.empty() && terms.size() == 1)
      values.emplace_back();
    if (values.size() != terms.size())
      return miss(state, op, [&] {
        return fmt::format("{} has {} values; expected {}", name, values.size(),
                           terms.size());
      });
    for (auto [term, value] : llvm::zip(terms, values))
      state.goals.push_back({&term, value, op, name});
  }
  if (solve(state))
    return true;
  if (!isCommutative(op) || state.goals.size() != first + 2 ||
      op->getOperand(0) == op->getOperand(1))
    return false;
  std::swap(state.goals[first].term, state.goals[first + 1].term);
  std::swap(state.goals[first], state.goals[first + 1]);
  return solve(std::move(state));
}

bool Matcher::solve(State state) {
  while (!state.goals.empty()) {
    Goal goal = state.goals.pop_back_val();
    auto expected = [&](function_ref<std::string()> what) {
      return miss(state, goal.user, [&] {
        return fmt::format("{} is {}; expected {}", goal.param,
                           spellOperand(goal.value), what());
      });
    };
    if (const auto *variable = std::get_if<term::Variable>(goal.term)) {
      if (!variable->index)
        continue;
      std::optional<Value> &bound = state.variables[*variable->index];
      if (bound && !areSame(*bound, goal.value))
        return expected([&] { return spellOperand(*bound); });
      bound = goal.value;
    } else if (const auto *data = std::get_if<Tensor>(goal.term)) {
      auto isImplied = [&](const Default &found) {
        return found.param->name == goal.param &&
               spellLiteral(*readTensor(found.value, goal.user)) ==
                   spellLiteral(*data) &&
               data->size() == 1;
      };
      if (goal.value ? !holds(goal.user, goal.param, goal.value, *data)
                     : llvm::none_of(missingDefaults(cast<MILOp>(goal.user)),
                                     isImplied))
        return expected([&] { return spellLiteral(*data); });
    } else {
      const auto &[index, number] = std::get<term::Result>(*goal.term);
      const std::string &kind = pattern.ops[index].kind;
      auto result = dyn_cast_if_present<OpResult>(goal.value);
      if (!result || !isa<MILOp>(result.getOwner()) ||
          kindOf(result.getOwner()) != kind)
        return expected([&] { return kind; });
      if (result.getResultNumber() != number)
        return expected([&] { return fmt::format("its result {}", number); });
      if (!state.ops[index])
        return enter(state, index, result.getOwner());
      if (state.ops[index] != result.getOwner())
        return expected([&] { return describe(state.ops[index]); });
    }
  }
  return accept(
      llvm::map_to_vector(state.variables, [](std::optional<Value> bound) {
        return bound.value_or(Value());
      }));
}

} // namespace

bool matchPattern(const Pattern &pattern, Operation *root, NearMiss &nearest,
                  function_ref<bool(ArrayRef<Value>)> accept) {
  return Matcher(pattern, nearest, accept).run(root);
}

} // namespace mil::graph
