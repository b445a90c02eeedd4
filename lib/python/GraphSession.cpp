//===- GraphSession.cpp - A graph that Python holds -----------------------===//

#include "lib/python/GraphSession.h"

#include "dialect/ops/Checks.h"
#include "lib/python/Arrays.h"
#include "lib/python/Calls.h"
#include "lib/support/Status.h"

namespace nb = nanobind;
using namespace mlir;

namespace mil::python {

using namespace mil::graph;

Given toGiven(const std::string &name, nb::handle operand) {
  if (nb::isinstance<nb::int_>(operand))
    return nb::cast<Id>(operand);
  return toTensor(name, operand);
}

FailureOr<Operand> resolve(Graph &graph, const Given &given) {
  if (const auto *data = std::get_if<Tensor>(&given))
    return Operand(*data);
  FailureOr<Value> value = graph.getHandles().value(std::get<Id>(given));
  MIL_CHECK(value);
  return Operand(*value);
}

absl::Status collectErrors(MLIRContext *context,
                           function_ref<LogicalResult()> work) {
  std::vector<std::string> lines;
  ScopedDiagnosticHandler collect(context, [&](Diagnostic &said) {
    if (said.getSeverity() != DiagnosticSeverity::Error)
      return failure();
    lines.push_back(said.str());
    for (Diagnostic &note : said.getNotes())
      lines.push_back(note.str());
    return success();
  });
  return succeeded(work()) ? absl::OkStatus()
                           : invalid("{}", fmt::join(lines, "\n"));
}

LogicalResult Callbacks::call(function_ref<void()> work) {
  nb::gil_scoped_acquire acquire;
  try {
    work();
  } catch (...) {
    raised = std::current_exception();
  }
  return failure(raised != nullptr);
}

void Callbacks::rethrow() const {
  if (raised)
    std::rethrow_exception(raised);
}

void GraphSession::use(function_ref<LogicalResult(Graph &)> work,
                       const Callbacks &callbacks) {
  absl::Status status;
  auto run = [&] {
    status = graph ? collectErrors(graph->getFunction().getContext(),
                                   [&] { return work(*graph); })
                   : invalid("the values of a match exist only while its "
                             "rule's functions run");
  };
  if (holder == std::this_thread::get_id())
    run();
  else
    unlocked([&] {
      return model->use([&](Model &) {
        holder = std::this_thread::get_id();
        run();
        holder = std::thread::id();
        return success();
      });
    });
  callbacks.rethrow();
  check(status);
}

void GraphSession::useValue(Id id, function_ref<LogicalResult(Value)> work) {
  use([&](Graph &graph) {
    FailureOr<Value> value = graph.getHandles().value(id);
    return failed(value) ? failure() : work(*value);
  });
}

void GraphSession::useOp(Id id, function_ref<LogicalResult(Operation *)> work) {
  use([&](Graph &graph) {
    FailureOr<Operation *> op = graph.getHandles().op(id);
    return failed(op) ? failure() : work(*op);
  });
}

} // namespace mil::python
