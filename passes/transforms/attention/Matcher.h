//===- Matcher.h - Finding attention in any spelling ----------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_MATCHER_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_MATCHER_H

#include "dialect/Builder.h"
#include "passes/transforms/attention/Description.h"

namespace mil {

/// What a rewrite does with one attention.
struct Verdict {
  /// Stands for the attention's result. If null, the ops built are discarded.
  mlir::Value replacement;
  /// Whether to offer its pieces in turn, if it is not replaced.
  bool offerPieces = false;
};

using AttentionRewrite =
    llvm::function_ref<Verdict(Builder &, const Attention &)>;

/// Offers each attention of `function` to `rewrite`, whole layers before their
/// pieces, and erases what the replacements leave unused. With `mayCopyKeys`,
/// pieces whose keys or values have no common source still count as one
/// attention. Returns whether anything changed.
bool rewriteAttentions(mlir::func::FuncOp function, bool mayCopyKeys,
                       AttentionRewrite rewrite);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_MATCHER_H
