//===- StaticCache.td - A language model with fixed shapes ---*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def StaticCachePass : Pass<"mil-static-cache", "::mlir::ModuleOp"> {
  let summary = "Give a language model fixed shapes, and its cache position as an input";
  let description = [{
    A stock language model writes its new tokens to the cache at the mask's
    length less their number. This replaces the default function by one for each
    count of new tokens, `tokens_1`, `tokens_64` and so on. They share weights
    and states, and the first is the default. In each:

    - the new input `position`, an int32 of shape [1], is the number of tokens
      that are already cached;
    - the mask spans the whole cache, and must hide what lies past the new tokens;
    - any other flexible extent, such as a batch, has its default.

    The pass names the op and fails if the cache's unused tokens could reach a
    result: through attention that no mask reaches, a sum over all tokens, or an
    output as long as the cache. [The guide](language-model.md) has a generation
    loop.
  }];
  let options = [
    ListOption<"tokens", "tokens", "int64_t",
               "How many new tokens each function takes; 1 by default">,
  ];
}
