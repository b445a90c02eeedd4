//===- Indexing.cpp - Gathers and scatters --------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Indexing.cpp.inc"

using namespace mlir;

namespace mil {

namespace {

/// What a gather reads of a tensor, and so what the matching scatter writes.
class Selection {
public:
  Selection(TypeInference &infer, StringRef param)
      : infer(infer), source(argumentOf(infer, param)),
        extents(shapeOf(source)),
        indices(shapeOf(argumentOf(infer, "indices"))), axis(read("axis")),
        batchDims(read("batch_dims")) {}

  /// Each gives the shape of the selection, or nothing if its rank is unknown.
  using Result = FailureOr<std::optional<Extents>>;
  Result slices();
  Result elements();
  Result tuples();

private:
  std::optional<int64_t> read(StringRef param) {
    Value value = argumentOf(infer, param);
    return value ? matchInt(value) : 0;
  }
  LogicalResult checkBatch(int64_t most);

  TypeInference &infer;
  Value source;
  ArrayRef<int64_t> extents;
  ArrayRef<int64_t> indices;
  std::optional<int64_t> axis;
  std::optional<int64_t> batchDims;
};

LogicalResult Selection::checkBatch(int64_t most) {
  if (*batchDims < 0 || *batchDims > most)
    return infer.error("batch_dims is {}; expected 0 to {}", *batchDims, most);
  Extents expected(indices);
  llvm::copy(extents.take_front(*batchDims), expected.begin());
  return checkShape(infer, "indices", expected);
}

Selection::Result Selection::slices() {
  MIL_CHECK(checkAxis(infer, axis, source));
  if (!axis || !batchDims)
    return Result(std::optional<Extents>());
  int64_t along = positiveAxis(*axis, rankOf(source));
  MIL_CHECK(checkBatch(std::min<int64_t>(along, std::ssize(indices))));
  Extents shape(extents.take_front(along));
  llvm::append_range(shape, indices.drop_front(*batchDims));
  llvm::append_range(shape, extents.drop_front(along + 1));
  return std::optional(shape);
}

Selection::Result Selection::elements() {
  MIL_CHECK(checkAxis(infer, axis, source));
  Extents expected(extents);
  if (axis) {
    expected[positiveAxis(*axis, rankOf(source))] = dynamicExtent;
    MIL_CHECK(checkShape(infer, "indices", expected));
  }
  return std::optional(Extents(indices));
}

Selection::Result Selection::tuples() {
  MIL_CHECK(checkRank(infer, "indices", 1, anyRank));
  if (!batchDims)
    return Result(std::optional<Extents>());
  MIL_CHECK(
      checkBatch(std::min<int64_t>(std::ssize(indices) - 1, rankOf(source))));
  int64_t length = indices.back();
  int64_t longest = rankOf(source) - *batchDims;
  if (!isKnown(length))
    return Result(std::optional<Extents>());
  if (length > longest)
    return mismatch(infer, "indices",
                    fmt::format("a last extent of at most {}", longest));
  Extents shape(indices.drop_back());
  llvm::append_range(shape, extents.drop_front(*batchDims + length));
  return std::optional(shape);
}

template <Selection::Result (Selection::*Select)()>
LogicalResult inferGather(TypeInference &infer) {
  Selection::Result shape = (Selection(infer, "x").*Select)();
  MIL_CHECK(shape);
  return *shape ? infer.result(**shape, elementTypeOf(argumentOf(infer, "x")))
                : infer.declaredResults();
}

template <Selection::Result (Selection::*Select)()>
LogicalResult inferScatter(TypeInference &infer) {
  Selection::Result shape = (Selection(infer, "data").*Select)();
  MIL_CHECK(shape);
  if (*shape)
    MIL_CHECK(checkShape(infer, "updates", **shape));
  MIL_CHECK(checkChoice(infer, "mode",
                        {"update", "add", "sub", "mul", "div", "max", "min"}));
  return infer.result(argumentOf(infer, "data").getType());
}

} // namespace

MIL_INFER_WITH(GatherOp, inferGather<&Selection::slices>)
MIL_INFER_WITH(GatherAlongAxisOp, inferGather<&Selection::elements>)
MIL_INFER_WITH(GatherNdOp, inferGather<&Selection::tuples>)
MIL_INFER_WITH(ScatterOp, inferScatter<&Selection::slices>)
MIL_INFER_WITH(ScatterAlongAxisOp, inferScatter<&Selection::elements>)
MIL_INFER_WITH(ScatterNdOp, inferScatter<&Selection::tuples>)

void registerIndexingOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Indexing.cpp.inc"
      >(dialect);
}

} // namespace mil
