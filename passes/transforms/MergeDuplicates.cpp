//===- MergeDuplicates.cpp - Merges repeated ops and weights --------------===//

#include "passes/transforms/MergeDuplicates.h"

#include "dialect/Constants.h"
#include "lib/weights/WeightStore.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/CSE.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_MERGEDUPLICATESPASS
#include "passes/transforms/MergeDuplicates.h.inc"

namespace {

ArrayRef<uint8_t> bytesOf(const Tensor &tensor) {
  return {reinterpret_cast<const uint8_t *>(tensor.bytes()),
          static_cast<size_t>(tensor.byteSize())};
}

struct Weight {
  TypedAttr blob;
  Tensor elements;
};

/// The sets of two or more weights whose first `limit` bytes hash alike.
SmallVector<SmallVector<Weight>> groupByHash(ArrayRef<Weight> weights,
                                             size_t limit) {
  llvm::MapVector<uint64_t, SmallVector<Weight>, std::map<uint64_t, unsigned>>
      groups;
  for (const Weight &weight : weights) {
    groups[llvm::xxh3_64bits(bytesOf(weight.elements).take_front(limit))]
        .push_back(weight);
    weightsOf(weight.blob.getContext()).release(weight.elements);
  }
  SmallVector<SmallVector<Weight>> alike;
  for (auto &[hash, group] : groups)
    if (group.size() > 1)
      alike.push_back(std::move(group));
  return alike;
}

/// Only these states are certain to differ from each other.
bool isFunctionInput(Value state) {
  return isa<BlockArgument>(state) &&
         isa<func::FuncOp>(state.getParentBlock()->getParentOp());
}

/// Upstream's CSE takes a write of one state to change them all. The first read
/// after a write stays, since Core ML expects it in place of the written value.
void mergeStateReads(Block *block, RewriterBase &rewriter) {
  DenseMap<Value, Value> current;
  for (Operation &op : llvm::make_early_inc_range(*block)) {
    if (auto read = dyn_cast<ReadStateOp>(op);
        read && isFunctionInput(read.getInput())) {
      Value &earlier = current[read.getInput()];
      if (earlier && earlier.getType() == read.getType())
        rewriter.replaceOp(read, earlier);
      else
        earlier = read;
    } else if (auto write = dyn_cast<WriteStateOp>(op);
               write && isFunctionInput(write.getInput())) {
      current.erase(write.getInput());
    } else if (!current.empty() && !isMemoryEffectFree(&op)) {
      current.clear();
    }
  }
}

struct MergeDuplicatesPass
    : impl::MergeDuplicatesPassBase<MergeDuplicatesPass> {
  void runOnOperation() override {
    if (failed(mergeDuplicates(getOperation())))
      signalPassFailure();
  }
};

} // namespace

LogicalResult mergeEqualWeights(ModuleOp program) {
  llvm::MapVector<Type, llvm::MapVector<Attribute, ConstOp>> byType;
  program.walk([&](ConstOp op) {
    if (isa<BlobAttr>(op.getVal()))
      byType[op.getType()].try_emplace(op.getVal(), op);
  });

  DenseMap<Attribute, TypedAttr> firstEqual;
  for (auto &[type, blobs] : byType) {
    SmallVector<Weight> weights;
    for (ConstOp op : llvm::make_second_range(blobs)) {
      if (blobs.size() == 1 || !requireWeights(op))
        continue;
      FailureOr<Tensor> elements = readTensor(op);
      if (failed(elements))
        return failure();
      weights.push_back({op.getVal(), *elements});
    }
    // Their starts tell nearly all weights apart, so few are read whole.
    for (ArrayRef<Weight> similar : groupByHash(weights, 256))
      for (ArrayRef<Weight> alike : groupByHash(similar, SIZE_MAX))
        for (const Weight &weight : alike.drop_front())
          if (bytesOf(weight.elements) == bytesOf(alike.front().elements))
            firstEqual[weight.blob] = alike.front().blob;
  }
  if (!firstEqual.empty())
    program.walk([&](ConstOp op) {
      if (TypedAttr first = firstEqual.lookup(op.getVal()))
        op.setValAttr(first);
    });
  return success();
}

LogicalResult mergeDuplicates(ModuleOp program) {
  if (failed(mergeEqualWeights(program)))
    return failure();
  IRRewriter rewriter(program.getContext());
  program.walk([&](Block *block) { mergeStateReads(block, rewriter); });
  DominanceInfo dominance(program);
  eliminateCommonSubExpressions(rewriter, dominance, program);
  return success();
}

} // namespace mil
