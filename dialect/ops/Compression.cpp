//===- Compression.cpp - Compressed constants -----------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Compression.cpp.inc"

using namespace mlir;

namespace mil {

/// Each of the leading extents of `param` divides one of `data`.
static LogicalResult checkBlocks(TypeInference &infer, StringRef param,
                                 Value data, int64_t trailingAxes = 0) {
  MIL_CHECK(checkRank(infer, param, rankOf(data) + trailingAxes));
  for (auto [blocks, extent] :
       llvm::zip(shapeOf(argumentOf(infer, param)), shapeOf(data)))
    if (!mayDivide(blocks, extent))
      return mismatch(infer, param,
                      "extents that divide " + spellShape(shapeOf(data)));
  return success();
}

static LogicalResult checkBlockScales(TypeInference &infer, Value data) {
  MIL_CHECK(checkBlocks(infer, "scale", data));
  return checkShape(infer, "offset", shapeOf(argumentOf(infer, "scale")));
}

/// The shape that palettes give `layout`, whose indices are in `indices`.
static FailureOr<Extents> lookedUpShape(TypeInference &infer, Value layout,
                                        Value indices) {
  MIL_CHECK(checkBlocks(infer, "lut", layout, /*trailingAxes=*/2));
  Extents lut(shapeOf(argumentOf(infer, "lut")));
  lut.end()[-2] = int64_t{1}
                  << std::min(bitWidth(*toDType(indices.getType())), 32);
  MIL_CHECK(checkShape(infer, "lut", lut));
  Extents shape(shapeOf(layout));
  std::optional<int64_t> axis = matchInt(argumentOf(infer, "vector_axis"));
  MIL_CHECK(checkAxis(infer, axis, layout));
  if (lut.back() == 1)
    return shape;
  if (!axis)
    return mismatch(infer, "vector_axis",
                    "an axis, since the entries are vectors");
  int64_t &extent = shape[positiveAxis(*axis, rankOf(layout))];
  extent = multiplyExtents(extent, lut.back());
  return shape;
}

/// The form before ios18, in which `param` packs `bits` for each element.
static LogicalResult inferPacked(TypeInference &infer, StringRef param,
                                 int64_t bits, Type elementType) {
  Value packed = argumentOf(infer, param);
  if (!argumentOf(infer, "shape"))
    return mismatch(infer, "shape", "it before ios18");
  MIL_CHECK(checkRank(infer, param, 1));
  if (std::optional<Extents> shape = matchInts(argumentOf(infer, "shape"))) {
    int64_t bytes = divideExtent(
        addExtents(multiplyExtents(productOf(*shape), bits), 7), 8);
    if (!isKnown(bytes) || !mayEqual(shapeOf(packed)[0], bytes))
      return mismatch(infer, param,
                      fmt::format("shape {}, for {} bits at each place of {}",
                                  spellShape(bytes), bits, spellShape(*shape)));
  }
  return inferFromShapeParam(infer, elementType);
}

LogicalResult ConstexprAffineDequantizeOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAffineParams(infer, getQuantizedData()));
  return infer.result(shapeOf(getQuantizedData()), elementTypeOf(getScale()));
}

LogicalResult ConstexprBlockwiseShiftScaleOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkBlockScales(infer, getData()));
  return infer.result(shapeOf(getData()), elementTypeOf(getScale()));
}

LogicalResult ConstexprCastOp::inferTypes(TypeInference &infer) {
  FailureOr<Type> type =
      namedElementType(infer, "output_dtype", {"fp32"}, DType::Fp32);
  MIL_CHECK(type);
  return infer.result(shapeOf(getSourceVal()), *type);
}

LogicalResult ConstexprLutToDenseOp::inferTypes(TypeInference &infer) {
  Type type = elementTypeOf(getLut());
  if (opsetOf(*this) >= Opset::ios18) {
    FailureOr<Extents> shape = lookedUpShape(infer, getIndices(), getIndices());
    MIL_CHECK(shape);
    return infer.result(*shape, type);
  }
  if (rankOf(getLut()) != 1 ||
      !llvm::is_contained({2, 4, 16, 64, 256}, shapeOf(getLut())[0]))
    return mismatch(infer, "lut", "a vector of 2, 4, 16, 64 or 256 entries");
  return inferPacked(infer, "indices", llvm::Log2_64(shapeOf(getLut())[0]),
                     type);
}

LogicalResult ConstexprLutToSparseOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "indices_nonzero_data", 1));
  FailureOr<Extents> shape =
      lookedUpShape(infer, getIndicesMask(), getIndicesNonzeroData());
  MIL_CHECK(shape);
  MIL_CHECK(infer.result(*shape, elementTypeOf(getIndicesMask())));
  return infer.result(multiplyExtents(shapeOf(getIndicesNonzeroData())[0],
                                      shapeOf(getLut()).back()),
                      elementTypeOf(getLut()));
}

LogicalResult
ConstexprSparseBlockwiseShiftScaleOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkBlockScales(infer, getDataMask()));
  MIL_CHECK(checkRank(infer, "nonzero_data", 1));
  MIL_CHECK(infer.result(getDataMask().getType()));
  return infer.result(shapeOf(getNonzeroData()), elementTypeOf(getScale()));
}

LogicalResult ConstexprSparseToDenseOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "nonzero_data", 1));
  Type type = elementTypeOf(getNonzeroData());
  if (opsetOf(*this) < Opset::ios18)
    return inferPacked(infer, "mask", 1, type);
  if (toDType(getMask().getType()) != DType::UInt1)
    return mismatch(infer, "mask", "elements of uint1");
  return infer.result(shapeOf(getMask()), type);
}

void registerCompressionOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Compression.cpp.inc"
      >(dialect);
}

} // namespace mil
