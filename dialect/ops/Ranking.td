//===- Ranking.td - Ordering and choosing by score --------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_RANKING_TD
#define MIL_DIALECT_OPS_RANKING_TD

include "dialect/ElementTypes.td"

def MIL_ArgsortOp : MIL_Op<"argsort",
    [Data<"x", Numbers>, Int<"axis", "-1">, Bool<"ascending", "false">]> {
  let summary = "The positions that would sort an axis";
  let description = [{
    - (C1) `axis` is an axis of `x`.
  }];
}

def MIL_TopkOp : MIL_Op<"topk",
    [Data<"x", Sortable>, Int<"k", "1", types = Positions>, Int<"axis", "-1">,
     Bool<"ascending", "false">, Bool<"sort", "true", since = "ios16">,
     Bool<"return_indices", "true", since = "ios16">,
     Str<"output_indices_dtype", "int32", since = "ios17">], ["ios15", "ios16",
     "ios17"]> {
  let summary = "The largest elements along an axis";
  let description = [{
    Gives the `k` largest, or with `ascending` the smallest, and their positions
    if `return_indices`. MIL leaves open the order of equal elements, and
    without `sort` that of all.

    - (C1) `axis` is an axis of `x`.
    - (C2) `k` is between 0 and its extent, or from ios17 is -1 for all.
    - (C3) `output_indices_dtype` is `int32` or `uint16`.
  }];
  let results = (outs AnyType:$values, Optional<AnyType>:$indices);
}

def MIL_NonMaximumSuppressionOp : MIL_Op<"non_maximum_suppression",
    [Data<"boxes", Floats, "T">, Data<"scores", Floats, "T">,
     Float<"iou_threshold">,
     Float<"score_threshold", optional = 1, until = "ios17">, Int<"max_boxes">,
     Bool<"per_class_suppression", "false">], ["ios15", "ios17"]> {
  let summary = "Keeps the best of overlapping boxes";
  let description = [{
    Takes boxes in order of their best score, and drops each whose intersection
    over union with a kept one exceeds `iou_threshold`. With
    `per_class_suppression` only boxes of one best class compete. A box is its
    centre and its size.

    The results have `max_boxes` places; unused ones hold zeros and the index
    -1. Up to ios16, boxes below `score_threshold` are dropped first, and
    `count` says how many were kept.

    - (C1) Up to ios16 `boxes` is `[N, B, 4]` and `scores` is `[N, B, Classes]`.
      From ios17 the last two axes of both, and of their results, are swapped.
    - (C2) `max_boxes` is not negative.
  }];
  let results = (outs AnyType:$kept_boxes, AnyType:$kept_scores,
                      AnyType:$indices, Optional<AnyType>:$count);
}

def MIL_ClassifyOp : MIL_Op<"classify", [Data<"probabilities", "fp32">,
     List<"classes">]> {
  let summary = "Labels probabilities";
  let description = [{
    Gives the class with the highest probability, and a dictionary from each
    class to its probability.

    - (C1) `classes` is a list of strings or of int64, one for each probability.
  }];
  let results = (outs AnyType:$label, AnyType:$scores);
}

#endif // MIL_DIALECT_OPS_RANKING_TD
