//===- Graph.cpp - Binds lib/graph ----------------------------------------===//

#include "lib/python/Graph.h"

#include "dialect/Constants.h"
#include "dialect/ops/Checks.h"
#include "lib/engine/Step.h"
#include "lib/package/Report.h"
#include "lib/python/Arrays.h"
#include "lib/python/Calls.h"
#include "lib/python/GraphSession.h"
#include "lib/reference/Evaluator.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace mlir;

namespace mil::python {
namespace {

using namespace mil::graph;

using Ids = std::vector<Id>;
using GivenByName = std::vector<std::pair<std::string, std::vector<Given>>>;

GivenByName toArguments(const nb::dict &arguments) {
  GivenByName given;
  for (auto [key, operands] : arguments) {
    auto &[name, list] = given.emplace_back();
    name = nb::cast<std::string>(key);
    for (nb::handle operand : operands)
      list.push_back(toGiven(name, operand));
  }
  return given;
}

FailureOr<std::vector<GivenArgument>> resolveAll(Graph &graph,
                                                 const GivenByName &given) {
  std::vector<GivenArgument> arguments;
  for (const auto &[name, list] : given) {
    arguments.push_back({name});
    for (const Given &each : list) {
      FailureOr<Operand> operand = resolve(graph, each);
      MIL_CHECK(operand);
      arguments.back().operands.push_back(*operand);
    }
  }
  return arguments;
}

template <typename Range>
Ids idsOf(Graph &graph, Range &&items) {
  Ids ids;
  for (auto item : items)
    ids.push_back(graph.getHandles().of(item));
  return ids;
}

DType toDType(const std::string &name) {
  if (std::optional<DType> type = parseDType(name))
    return *type;
  throw Error(fmt::format("MIL has no element type '{}'; expected one such as "
                          "fp16, fp32 or int32",
                          name));
}

FailureOr<size_t> selectProgram(Model &model, std::optional<size_t> stage) {
  Location loc = UnknownLoc::get(&model.context());
  std::vector<ModuleOp> programs = model.programs();
  if (!stage && programs.size() == 1)
    return size_t{0};
  std::vector<size_t> choices;
  for (auto [index, each] : llvm::enumerate(model.stages()))
    if (each.program)
      choices.push_back(index);
  if (auto found = llvm::find(choices, stage); found != choices.end())
    return static_cast<size_t>(found - choices.begin());
  if (choices.empty())
    return failAt(loc, "no stage of the pipeline is an ML program");
  return failAt(loc, "expected the stage to edit, one of {}",
                fmt::join(choices, ", "));
}

std::shared_ptr<GraphSession> openGraph(LoadedModel &source,
                                        const std::string &function,
                                        std::optional<size_t> stage) {
  auto session = std::make_shared<GraphSession>();
  session->model = unlocked([&] {
    return source.edited([&](Model &copy) -> LogicalResult {
      FailureOr<size_t> program = selectProgram(copy, stage);
      MIL_CHECK(program);
      session->program = *program;
      func::FuncOp found = selectFunction(copy.programs()[*program], function);
      if (!found)
        return failure();
      if (!found.getBody().hasOneBlock())
        return failAt(found.getLoc(), "function '{}' is not one block of MIL",
                      found.getName());
      session->owned = std::make_unique<Graph>(found);
      return success();
    });
  });
  session->graph = session->owned.get();
  return session;
}

std::shared_ptr<LoadedModel> finish(GraphSession &self) {
  self.use([](Graph &graph) { return graph.checkIdle(); });
  return unlocked([&] {
    return self.model->edited([&](Model &copy) {
      return finishEditing(
          copy.programs()[self.program].lookupSymbol<func::FuncOp>(
              self.graph->getFunction().getName()));
    });
  });
}

Ids build(GraphSession &self, const std::string &kind,
          const nb::dict &arguments, const std::string &name,
          const nb::list &functions) {
  GivenByName given = toArguments(arguments);
  Callbacks callbacks;
  std::vector<BlockBuilder> blocks;
  for (nb::handle function : functions)
    blocks.emplace_back(
        [&, function](ValueRange variables) -> FailureOr<std::vector<Operand>> {
          GivenByName results(1);
          MIL_CHECK(callbacks.call([&] {
            for (nb::handle result : function(idsOf(*self.graph, variables)))
              results[0].second.push_back(toGiven("a block's result", result));
          }));
          FailureOr<std::vector<GivenArgument>> found =
              resolveAll(*self.graph, results);
          MIL_CHECK(found);
          return found->front().operands;
        });
  Ids results;
  self.use(
      [&](Graph &graph) -> LogicalResult {
        FailureOr<std::vector<GivenArgument>> found = resolveAll(graph, given);
        MIL_CHECK(found);
        FailureOr<Operation *> op = graph.build(kind, *found, name, blocks);
        MIL_CHECK(op);
        for (Value result : (*op)->getResults())
          results.push_back(graph.getHandles().of(result));
        return success();
      },
      callbacks);
  return results;
}

using NamedIds = std::vector<std::pair<std::string, Id>>;

std::pair<NamedIds, NamedIds> interfaceOf(GraphSession &self) {
  NamedIds inputs, outputs;
  self.use([&](Graph &graph) {
    func::FuncOp function = graph.getFunction();
    for (auto [index, value] : llvm::enumerate(function.getArguments()))
      inputs.emplace_back(inputName(function, index),
                          graph.getHandles().of(Value(value)));
    for (auto [index, value] :
         llvm::enumerate(function.front().back().getOperands()))
      outputs.emplace_back(outputName(function, index),
                           graph.getHandles().of(value));
    return success();
  });
  return {inputs, outputs};
}

/// Its name, its type, its elements, its shape with -1 for a flexible extent,
/// whether it is a constant, and its op.
nb::object describeValue(GraphSession &self, Id id) {
  std::string name, type;
  std::optional<DType> elements;
  Shape shape;
  bool constant = false;
  std::optional<Id> producer;
  self.useValue(id, [&](Value value) {
    name = nameOf(value);
    type = spell(value.getType());
    elements = mil::toDType(value.getType());
    if (elements)
      shape = shapeOf(value).vec();
    constant = isConstant(value);
    if (Operation *op = value.getDefiningOp())
      producer = self.graph->getHandles().of(op);
    return success();
  });
  llvm::replace(shape, dynamicExtent, int64_t{-1});
  nb::object dtype = nb::none();
  if (elements)
    dtype = toNumpyType(*elements);
  return nb::make_tuple(toString(name), toString(type), dtype, shape, constant,
                        producer);
}

/// Its kind, its name, its arguments and its results.
nb::object describeOp(GraphSession &self, Id id) {
  std::string kind, name;
  std::vector<std::pair<std::string, Ids>> arguments;
  Ids results;
  self.useOp(id, [&](Operation *op) {
    kind = kindOf(op);
    name = opNameOf(op).value_or(op->getNumResults() ? nameOf(op->getResult(0))
                                                     : "");
    for (const Argument &argument : getArguments(op))
      arguments.emplace_back(argument.name,
                             idsOf(*self.graph, argument.values));
    results = idsOf(*self.graph, ValueRange(op->getResults()));
    return success();
  });
  return nb::make_tuple(toString(kind), toString(name), arguments, results);
}

/// The default shape, the enumerated ones, and each axis's bounds.
using ListedShapes = std::tuple<Shape, std::vector<Shape>,
                                std::vector<std::pair<int64_t, int64_t>>>;

void setInputs(GraphSession &self,
               const std::map<std::string, ListedShapes> &listed,
               const std::map<std::string, std::string> &elements) {
  FlexibleShapes shapes;
  for (const auto &[name, parts] : listed) {
    shapes[name] = {std::get<0>(parts), std::get<1>(parts)};
    for (auto [lower, upper] : std::get<2>(parts))
      shapes[name].ranges.push_back({lower, upper});
  }
  std::map<std::string, DType> types;
  for (const auto &[name, type] : elements)
    types[name] = toDType(type);
  self.use([&](Graph &graph) { return graph.setInputs(shapes, types); });
}

void bindQueries(nb::class_<GraphSession> &graph) {
  graph.def("interface", interfaceOf)
      .def("describe_value", describeValue)
      .def("describe_op", describeOp)
      .def("is_alive",
           [](GraphSession &self, Id id) {
             bool isAlive = false;
             self.use([&](Graph &graph) {
               isAlive = graph.getHandles().isAlive(id);
               return success();
             });
             return isAlive;
           })
      .def("find",
           [](GraphSession &self, const std::string &name) {
             std::optional<Id> id;
             self.use([&](Graph &graph) {
               if (Value value = graph.find(name))
                 id = graph.getHandles().of(value);
               return success();
             });
             return id;
           })
      .def("ops",
           [](GraphSession &self, const std::vector<std::string> &kinds) {
             Ids ids;
             self.use([&](Graph &graph) -> LogicalResult {
               FailureOr<std::vector<Operation *>> ops = graph.ops(kinds);
               MIL_CHECK(ops);
               ids = idsOf(graph, *ops);
               return success();
             });
             return ids;
           })
      .def("users",
           [](GraphSession &self, Id id) {
             Ids ids;
             self.useValue(id, [&](Value value) {
               SetVector<Operation *> users;
               for (Operation *user : value.getUsers())
                 if (!isa<func::ReturnOp>(user))
                   users.insert(isa<YieldOp>(user) ? user->getParentOp()
                                                   : user);
               ids = idsOf(*self.graph, llvm::reverse(users));
               return success();
             });
             return ids;
           })
      .def("data", [](GraphSession &self, Id id) {
        FailureOr<Tensor> data;
        self.useValue(id, [&](Value value) -> LogicalResult {
          MIL_CHECK(data = evaluateConstant(value));
          // It may lie in a mapped file.
          if (value.getDefiningOp<ConstOp>())
            data = data->clone();
          return success();
        });
        return toArray(*data);
      });
}

void bindEdits(nb::class_<GraphSession> &graph) {
  using Name = const std::string &;
  graph.def("build", build)
      .def("constant",
           [](GraphSession &self, nb::handle array, Name elements, Name name) {
             Tensor data = toTensor("val", array);
             std::optional<DType> type;
             if (!elements.empty())
               type = toDType(elements);
             Id id = 0;
             self.use([&](Graph &graph) -> LogicalResult {
               FailureOr<Value> value = graph.constant(data, type, name);
               MIL_CHECK(value);
               id = graph.getHandles().of(*value);
               return success();
             });
             return id;
           })
      .def("replace",
           [](GraphSession &self, Id old, nb::handle with) {
             Given given = toGiven("the replacement", with);
             self.useValue(old, [&](Value value) {
               FailureOr<Operand> operand = resolve(*self.graph, given);
               return failed(operand) ? failure()
                                      : self.graph->replace(value, *operand);
             });
           })
      .def("set_data",
           [](GraphSession &self, Id id, nb::handle array) {
             Tensor data = toTensor("data", array);
             self.useValue(id, [&](Value value) {
               return self.graph->setData(value, data);
             });
           })
      .def("update",
           [](GraphSession &self, Id id, const nb::dict &arguments) {
             GivenByName given = toArguments(arguments);
             self.useOp(id, [&](Operation *op) {
               auto changes = resolveAll(*self.graph, given);
               return failed(changes) ? failure()
                                      : self.graph->update(op, *changes);
             });
           })
      .def("erase",
           [](GraphSession &self, Id id) {
             self.useOp(id,
                        [&](Operation *op) { return self.graph->erase(op); });
           })
      .def("remove_unused",
           [](GraphSession &self) {
             self.use([](Graph &graph) { return graph.removeUnused(); });
           })
      .def("rename",
           [](GraphSession &self, Name from, Name to) {
             self.use([&](Graph &graph) { return graph.rename(from, to); });
           })
      .def("rename_value",
           [](GraphSession &self, Id id, Name to) {
             self.useValue(id, [&](Value value) {
               return self.graph->rename(value, to);
             });
           })
      .def(
          "add_input",
          [](GraphSession &self, Name name, const Shape &shape, Name elements) {
            DType type = toDType(elements);
            self.use([&](Graph &graph) -> LogicalResult {
              return graph.addInput(name, shape, type);
            });
          })
      .def("remove_input",
           [](GraphSession &self, Name name) {
             self.use([&](Graph &graph) { return graph.removeInput(name); });
           })
      .def("add_output",
           [](GraphSession &self, Id id, Name name) {
             self.useValue(id, [&](Value value) {
               return self.graph->addOutput(value, name);
             });
           })
      .def("remove_output",
           [](GraphSession &self, Name name) {
             self.use([&](Graph &graph) { return graph.removeOutput(name); });
           })
      .def("set_inputs", setInputs)
      .def("finish", finish);
}

/// For each op, its parameters: their names, and whether they are optional and
/// variadic.
auto schemas() {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<MILDialect>();
  std::map<std::string, std::vector<std::tuple<std::string, bool, bool>>> all;
  for (const OpSchema *schema : allSchemas(&context))
    for (const ParamSchema &param : schema->params)
      all[schema->name.str()].emplace_back(param.name, param.optional,
                                           param.variadic);
  return all;
}

} // namespace

void bindGraph(nb::module_ &module) {
  nb::class_<GraphSession> graph(module, "Graph");
  graph.def_static("open", openGraph, nb::arg(), nb::arg(), nb::arg().none());
  bindQueries(graph);
  bindEdits(graph);
  module.def("schemas", schemas);
}

} // namespace mil::python
