//===- Dialect.cpp - Registration of the mil dialect ----------------------===//

#include "dialect/Notices.h"
#include "dialect/Ops.h"
#include "dialect/ops/Families.h"
#include "lib/weights/WeightStore.h"
#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace mil;

static ParseResult parseExtent(AsmParser &parser, int64_t &extent) {
  if (failed(parser.parseOptionalQuestion()))
    return parser.parseInteger(extent);
  extent = ShapedType::kDynamic;
  return success();
}

static void printExtent(AsmPrinter &printer, int64_t extent) {
  if (ShapedType::isDynamic(extent))
    printer << '?';
  else
    printer << extent;
}

#include "dialect/Dialect.cpp.inc"
#include "dialect/Interfaces.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialect/Types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Attributes.cpp.inc"

void MILDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialect/Types.cpp.inc"
      >();
}

void MILDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialect/Attributes.cpp.inc"
      >();
}

void MILDialect::initialize() {
  weights = std::make_shared<WeightStore>();
  registerTypes();
  registerAttributes();
  registerAllOps(*this);
  addInterfaces<Notices>();
}

MILDialect::~MILDialect() = default;

Operation *MILDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location loc) {
  auto typed = dyn_cast<TypedAttr>(value);
  if (!typed || typed.getType() != type)
    return nullptr;
  return ConstOp::create(builder, loc, typed);
}
