//===- Description.h - Attention, apart from its spelling -----------------===//
//
//
// The result is a set of rows, each the average of the values under
// `softmax(scale * query . key + masks)`. Rows are indexed by the result's own
// axes, so batches, heads and queries are all alike: a query axis, or a group
// of heads, is simply one along which the keys and values are broadcast. Pieces
// that a `concat` puts together are then joined operand by operand.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_DESCRIPTION_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_DESCRIPTION_H

#include "passes/transforms/attention/Rounding.h"

#include <limits>

namespace mil {

enum class AttentionLayout : uint8_t { Fused, Matmul, Einsum };

struct Mask {
  enum class Kind : uint8_t { Added, AttendsWhereTrue, BlocksWhereTrue };

  /// [rows..., keys]
  View view;
  Kind kind = Kind::Added;
  /// The factor on an added mask.
  double weight = 1;
  /// For a bool mask: what takes the place of a blocked score.
  double fill = -std::numeric_limits<double>::infinity();

  /// Whether adding the fill would differ from selecting it: a row that is all
  /// blocked has equal weights, unless the fill is so large that it absorbs any
  /// score. Such a mask is the only one of its attention.
  bool mustSelect() const { return fill > -1e30; }
};

/// How the scores are cut into tensors. Extents are those of the largest one.
struct Tiling {
  /// The number of products with the values.
  int64_t count = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  /// Dynamic extents count as 1.
  double elements = 1;

  bool operator==(const Tiling &) const = default;
};

struct Attention {
  /// [rows..., channels]
  View query;
  /// [rows..., keys, channels]
  View key;
  /// [rows..., keys, value channels]
  View value;
  llvm::SmallVector<Mask, 0> masks;
  double scale = 1;
  /// A factor on the result.
  double outputScale = 1;
  /// A factor on the weights that is taken out of the result again, to keep
  /// small weights above fp16's subnormal range.
  double weightGain = 1;
  Roundings roundings;

  /// The axis of the result whose innermost part is the value channels.
  int64_t channelAxis = 0;
  /// The axis of the result that the program treats as the queries, if any.
  std::optional<int64_t> queryAxis;

  // How the program spells it.

  AttentionLayout layout = AttentionLayout::Matmul;
  Tiling tiling;
  bool spellsOutSoftmax = false;
  /// The ops that give the result and its pieces.
  std::vector<mlir::Operation *> results;

  bool mustSelect() const {
    return !masks.empty() && masks.front().mustSelect();
  }
  int64_t rowRank() const { return query.rank() - 1; }
  int64_t keyCount() const { return key.extent(rowRank()); }
  int64_t channels() const { return query.extent(rowRank()); }
  int64_t valueChannels() const { return value.extent(rowRank() + 1); }
  mlir::Type elementType() const { return query.elementType(); }
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_DESCRIPTION_H
