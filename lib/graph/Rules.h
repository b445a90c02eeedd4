//===- Rules.h - Rewrites given as a pattern and a replacement ------------===//

#ifndef MIL_LIB_GRAPH_RULES_H
#define MIL_LIB_GRAPH_RULES_H

#include "lib/graph/Graph.h"
#include "lib/graph/Pattern.h"
#include "mlir/Pass/Pass.h"

namespace mil::graph {

struct Rule {
  std::string name;
  Pattern pattern;
  /// Builds in the graph what is to stand for the root. Gives nothing to
  /// decline the match, or fails to end the whole rewrite.
  std::function<mlir::FailureOr<std::optional<Operand>>(
      Graph &graph, llvm::ArrayRef<mlir::Value> variables)>
      replace;

  // What the pass found.
  int64_t fired = 0;
  NearMiss nearest;
};

/// A pass on programs, which the rules must outlive. They are applied until
/// none matches, but never to an op that comes of their own replacement, so
/// that this always ends. Time is linear in the ops.
std::unique_ptr<mlir::Pass> createRulesPass(llvm::MutableArrayRef<Rule> rules);

} // namespace mil::graph

#endif // MIL_LIB_GRAPH_RULES_H
