//===- Rules.cpp - Binds the rules of lib/graph ---------------------------===//

#include "lib/python/Rules.h"

#include "dialect/ops/Checks.h"
#include "lib/engine/HostScope.h"
#include "lib/graph/Rules.h"
#include "lib/python/Arrays.h"
#include "lib/python/Calls.h"
#include "lib/python/GraphSession.h"
#include "mlir/Pass/PassManager.h"
#include "passes/numerics/VerifyNumerics.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace mlir;

namespace mil::python {
namespace {

using namespace mil::graph;

using ModelPointer = std::shared_ptr<LoadedModel>;

/// None is any value, an int a variable, and a pair an op and its result.
Term toTerm(const std::string &name, nb::handle given) {
  if (given.is_none())
    return term::Variable{};
  if (nb::isinstance<nb::int_>(given))
    return term::Variable{nb::cast<size_t>(given)};
  if (nb::isinstance<nb::tuple>(given))
    return term::Result{nb::cast<size_t>(given[0]),
                        nb::cast<unsigned>(given[1])};
  return toTensor(name, given).clone();
}

/// From its name, its ops, its root, its number of variables and its callback.
Rule toRule(nb::handle given, const ModelPointer &model, Callbacks &callbacks) {
  Rule rule{nb::cast<std::string>(given[0])};
  for (nb::handle op : nb::cast<nb::list>(given[1])) {
    PatternOp &made = rule.pattern.ops.emplace_back();
    made.kind = nb::cast<std::string>(op[0]);
    for (auto [key, terms] : nb::cast<nb::dict>(op[1])) {
      auto &[name, list] = made.arguments.emplace_back();
      name = nb::cast<std::string>(key);
      for (nb::handle each : terms)
        list.push_back(toTerm(name, each));
    }
  }
  std::tie(rule.pattern.root.op, rule.pattern.root.number) =
      nb::cast<std::pair<size_t, unsigned>>(given[2]);
  rule.pattern.variableCount = nb::cast<size_t>(given[3]);
  rule.replace =
      [given, &model, &callbacks](
          Graph &graph,
          ArrayRef<Value> variables) -> FailureOr<std::optional<Operand>> {
    std::vector<std::optional<Id>> ids;
    for (Value value : variables)
      ids.push_back(value ? std::optional(graph.getHandles().of(value))
                          : std::nullopt);
    auto session = std::make_shared<GraphSession>();
    session->model = model;
    session->graph = &graph;
    session->holder = std::this_thread::get_id();
    std::optional<Given> made;
    LogicalResult called = callbacks.call([&] {
      if (nb::object result = given[4](session, ids); !result.is_none())
        made = toGiven("the replacement", result);
    });
    session->graph = nullptr;
    session->holder = std::thread::id();
    MIL_CHECK(called);
    if (!made)
      return std::optional<Operand>();
    FailureOr<Operand> operand = resolve(graph, *made);
    MIL_CHECK(operand);
    return std::optional<Operand>(*operand);
  };
  return rule;
}

nb::object rewrite(const ModelPointer &source, const nb::list &given,
                   bool verify, const std::vector<nb::dict> &samples,
                   std::optional<double> tolerance) {
  Callbacks callbacks;
  std::vector<Rule> rules;
  for (nb::handle rule : given)
    rules.push_back(toRule(rule, source, callbacks));
  VerifyNumericsOptions options{.tolerance = tolerance};
  for (auto [index, arrays] : llvm::enumerate(samples))
    options.samples.add(
        RawSample{fmt::format("sample {}", index), toTensors(arrays)});

  auto runOn = [&](ModuleOp program) {
    auto passes = PassManager::on<ModuleOp>(program.getContext());
    passes.addPass(createRulesPass(rules));
    if (verify)
      addNumericsVerifier(passes, options);
    return succeeded(passes.run(program));
  };
  absl::Status status;
  ModelPointer result = unlocked([&] {
    return source->edited([&](Model &copy) {
      HostScope host(&copy.context());
      options.compiler = Host::of(&copy.context()).compiler;
      status = collectErrors(&copy.context(), [&] {
        return success(llvm::all_of(copy.programs(), runOn));
      });
      return success();
    });
  });
  callbacks.rethrow();
  check(status);
  nb::list reports;
  for (const Rule &rule : rules)
    reports.append(nb::make_tuple(rule.fired, rule.nearest.matchedOps,
                                  toString(rule.nearest.reason)));
  return nb::make_tuple(result, reports);
}

} // namespace

void bindRules(nb::module_ &module) {
  module.def("rewrite", rewrite, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
}

} // namespace mil::python
