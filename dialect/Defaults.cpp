//===- Defaults.cpp - The values of parameters that an op leaves out ------===//

#include "dialect/Defaults.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"

#include <numeric>

using namespace mlir;

namespace mil {
namespace {

/// Gives the defaults of one op.
class DefaultFinder {
public:
  DefaultFinder(const OpSchema &schema, ArrayRef<Argument> arguments)
      : schema(schema), arguments(arguments) {}

  /// The first value of a parameter, or null.
  Value bound(StringRef name) const {
    for (const Argument &argument : arguments)
      if (argument.name == name && !argument.values.empty())
        return argument.values.front();
    return {};
  }

  /// Null if the op needs none for `param`.
  TypedAttr find(const ParamSchema &param, MLIRContext *context) const {
    if (param.defaultValue.empty())
      return fromShapes(param, context);
    return isWritten(param) ? fromSchema(param, context) : TypedAttr();
  }

private:
  /// Converters leave out these two, so Apple's compiler does without them.
  bool isWritten(const ParamSchema &param) const {
    if (param.name == "output_indices_dtype")
      return matchBool(bound("return_indices")) != false;
    return param.name != "reset_after";
  }

  TypedAttr fromSchema(const ParamSchema &param, MLIRContext *context) const {
    StringRef text = param.defaultValue;
    if (param.kind == ParamKind::String)
      return DenseStringElementsAttr::get(
          RankedTensorType::get({}, StringType::get(context)), text.trim('"'));
    if (param.kind == ParamKind::Bool)
      return toDenseAttr(context,
                         Tensor::fromInts(DType::Bool, {}, {text == "true"}));
    double number = 0;
    llvm::to_float(text, number);
    DType type = param.kind == ParamKind::Int ? DType::Int32 : typeOf(param);
    return toDenseAttr(context, Tensor::fromFloats(type, {}, {number}));
  }

  /// Core ML wants one element type among an op's constant numbers, which
  /// before ios17 is also that of `x`.
  DType typeOf(const ParamSchema &param) const {
    if (param.name == "spatial_scale")
      return DType::Fp32;
    for (const ParamSchema &peer : schema.params)
      if (Value value = bound(peer.name); value && peer.constant &&
                                          peer.types == param.types &&
                                          peer.name != "spatial_scale")
        return *toDType(value.getType());
    if (schema.name == "one_hot")
      return DType::Int32;
    Value x = bound("x");
    return x && !param.name.starts_with("scale_factor") ? *toDType(x.getType())
                                                        : DType::Fp32;
  }

  /// The defaults that depend on the operands, which a schema cannot hold.
  TypedAttr fromShapes(const ParamSchema &param, MLIRContext *context) const {
    auto integers = [&](const Shape &values) -> TypedAttr {
      return toDenseAttr(
          context,
          Tensor::fromInts(DType::Int32, {std::ssize(values)}, values));
    };
    auto upTo = [&](int64_t count) {
      Shape values(count);
      std::iota(values.begin(), values.end(), 0);
      return integers(values);
    };
    if (schema.find("pad_type")) {
      int64_t axes = std::max<int64_t>(rankOf(bound("x")) - 2, 0);
      if (param.name == "strides" || param.name == "dilations")
        return integers(Shape(axes, 1));
      if (param.name == "pad")
        return integers(Shape(2 * axes, 0));
    } else if (schema.name == "layer_norm" && param.name == "axes") {
      return upTo(rankOf(bound("x")));
    } else if (schema.name == "layer_norm" && param.name == "gamma") {
      // coremltools cannot load a beta alone.
      if (Value beta = bound("beta");
          beta && tensorTypeOf(beta).hasStaticShape())
        return cast<TypedAttr>(DenseElementsAttr::get(
            tensorTypeOf(beta), FloatAttr::get(elementTypeOf(beta), 1)));
    } else if (schema.name == "linear" && param.name == "bias") {
      RankedTensorType weight = tensorTypeOf(bound("weight"));
      if (weight.getRank() == 2 && !weight.isDynamicDim(0))
        return mlir::Builder(context).getZeroAttr(
            weight.clone({weight.getDimSize(0)}));
    } else if (param.name == "box_indices" && bound("boxes")) {
      // Any more, and a small text would make a large constant.
      constexpr int64_t mostBoxes = 1 << 16;
      int64_t count = shapeOf(bound("boxes")).front();
      if (ShapedType::isStatic(count) && count <= mostBoxes)
        return upTo(count);
    }
    return {};
  }

  const OpSchema &schema;
  ArrayRef<Argument> arguments;
};

} // namespace

SmallVector<Default> missingDefaults(const OpSchema &schema,
                                     ArrayRef<Argument> arguments, Opset opset,
                                     MLIRContext *context) {
  DefaultFinder finder(schema, arguments);
  SmallVector<Default> missing;
  for (const ParamSchema &param : schema.params)
    if (param.optional && param.existsIn(opset) && !finder.bound(param.name))
      if (TypedAttr value = finder.find(param, context))
        missing.push_back({&param, value});
  return missing;
}

SmallVector<Default> missingDefaults(MILOp op) {
  const OpSchema &schema = op.getSchema();
  if (llvm::none_of(schema.params,
                    [](const ParamSchema &param) { return param.optional; }))
    return {};
  return missingDefaults(schema, getArguments(op), opsetOf(op),
                         op.getContext());
}

void writeDefaults(MILOp op, function_ref<bool(const ParamSchema &)> wanted) {
  SmallVector<Default> missing = missingDefaults(op);
  if (missing.empty())
    return;
  OpBuilder builder(op);
  SmallVector<Argument> arguments = getArguments(op);
  for (auto [param, value] : missing)
    if (!wanted || wanted(*param))
      arguments.emplace_back(
          param->name,
          ConstOp::create(builder, literalLoc(op.getLoc()), value).getResult());
  OperationState state(op.getLoc(), op->getName());
  addArguments(state, op.getSchema(), arguments);
  op->setOperands(state.operands);
  for (NamedAttribute segments : state.attributes)
    op->setInherentAttr(segments.getName(), segments.getValue());
}

bool isDefaultBias(Value value) {
  auto op = value.getDefiningOp<ConstOp>();
  auto dense = op ? dyn_cast<DenseIntOrFPElementsAttr>(op.getVal()) : nullptr;
  return dense && dense.getType().getRank() == 1 && dense.isSplat() &&
         llvm::all_of(dense.getRawData(), [](char byte) { return byte == 0; });
}

} // namespace mil
