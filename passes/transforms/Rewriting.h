//===- Rewriting.h - What all mil-to-mil rewrites share -------------------===//

#ifndef MIL_PASSES_TRANSFORMS_REWRITING_H
#define MIL_PASSES_TRANSFORMS_REWRITING_H

#include "dialect/DeadOps.h"
#include "dialect/Ops.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace mil {

/// Applies `patterns` inside `function`, from the top down and until none
/// matches, and removes dead ops. Constants are neither merged nor hoisted, so
/// they keep their names and places. Fails, with an error, if the patterns
/// never settle or one of them reports an error.
///
/// Time is linear if each pattern looks at a bounded neighbourhood. So do not
/// walk the users of a constant, and do not call `isBeforeInBlock`, which
/// renumbers the whole block after insertions.
mlir::LogicalResult applyPatterns(
    mlir::func::FuncOp function, const mlir::FrozenRewritePatternSet &patterns,
    bool *changed = nullptr, mlir::RewriterBase::Listener *listener = nullptr);

/// Applies the patterns that `populate` adds to every function.
mlir::LogicalResult
applyPatterns(mlir::ModuleOp program,
              llvm::function_ref<void(mlir::RewritePatternSet &)> populate);

/// `replace`, for values whose types may know other extents than the results.
/// Where the difference would show, an `identity` keeps the declared type.
void substitute(mlir::RewriterBase &rewriter, mlir::Operation *op,
                mlir::ValueRange values);

/// Whether the typed accessors can read each constant axis, flag or scalar of
/// `op`. One that comes from an unknown op or a compressed weight has no value.
bool hasKnownParameters(mlir::Operation *op);

/// Makes the function's type agree with its arguments and with what it returns,
/// after a rewrite has narrowed their types.
void updateResultTypes(mlir::func::FuncOp function);

/// An attribute that ops on constants share if they compute the same, whatever
/// function they are in.
mlir::Attribute constantKey(mlir::Operation *op);

/// Whether `value` is a constant whose elements can be read. Ask this last,
/// once a step is otherwise certain: the first time that a weight file turns
/// out to be absent, it emits the model's one remark about skipped steps.
bool requireWeights(mlir::Value value);

/// Whether the opset of the function that is or holds `where` has the op.
bool opsetHas(mlir::Operation *where, const OpSchema &schema);
/// Whether it also has `param`, and there takes `elementType`.
bool opsetAccepts(mlir::Operation *where, const OpSchema &schema,
                  llvm::StringRef param, mlir::Type elementType);

template <typename Op>
bool opsetHas(mlir::Operation *where) {
  return opsetHas(where, Op::getSchema());
}
template <typename Op>
bool opsetAccepts(mlir::Operation *where, llvm::StringRef param,
                  mlir::Type elementType) {
  return opsetAccepts(where, Op::getSchema(), param, elementType);
}

/// Why a pass declines, for an error or a remark: `<what> needs ios18, but
/// function 'main' is ios17; run --mil-raise-opset=opset=ios18 first`.
std::string needsOpset(mlir::Operation *where, llvm::StringRef what,
                       Opset needed);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_REWRITING_H
