//===- GraphSession.h - A graph that Python holds -------------------------===//
//
// Python holds ops and values as the numbers of `Handles`, so no object of its
// can dangle. An operand is such a number, or else an array.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_PYTHON_GRAPHSESSION_H
#define MIL_LIB_PYTHON_GRAPHSESSION_H

#include "lib/engine/LoadedModel.h"
#include "lib/graph/Graph.h"

#include <nanobind/nanobind.h>

#include <atomic>
#include <exception>
#include <thread>

namespace mil::python {

using Id = graph::Handles::Id;
/// An `Operand` as Python gives it, before the graph's turn has come.
using Given = std::variant<Id, Tensor>;

Given toGiven(const std::string &name, nanobind::handle operand);
mlir::FailureOr<graph::Operand> resolve(graph::Graph &graph,
                                        const Given &given);

/// Runs `work`, and makes a status of its errors. They are about an edit, so
/// they come without the lines of the model's text.
absl::Status collectErrors(mlir::MLIRContext *context,
                           llvm::function_ref<mlir::LogicalResult()> work);

/// Carries the exception of a Python callback past the library.
class Callbacks {
public:
  mlir::LogicalResult call(llvm::function_ref<void()> work);
  void rethrow() const;

private:
  std::exception_ptr raised;
};

/// A graph, and the turns that its callers take.
struct GraphSession {
  /// These raise if `work` fails.
  void use(llvm::function_ref<mlir::LogicalResult(graph::Graph &)> work,
           const Callbacks &callbacks = {});
  void useValue(Id id,
                llvm::function_ref<mlir::LogicalResult(mlir::Value)> work);
  void useOp(Id id,
             llvm::function_ref<mlir::LogicalResult(mlir::Operation *)> work);

  std::shared_ptr<LoadedModel> model;
  /// Null once the match that lent it is over.
  graph::Graph *graph = nullptr;
  std::unique_ptr<graph::Graph> owned;
  /// Among the model's programs.
  size_t program = 0;
  /// The thread that has the model's turn, and may be in a callback.
  std::atomic<std::thread::id> holder;
};

} // namespace mil::python

#endif // MIL_LIB_PYTHON_GRAPHSESSION_H
