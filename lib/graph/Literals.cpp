//===- Literals.cpp - Numbers and arrays as the arguments of ops ----------===//

#include "lib/graph/Literals.h"

#include "dialect/Constants.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/package/Report.h"
#include "lib/tensor/Conversion.h"

#include <cmath>

using namespace mlir;

namespace mil::graph {

DType narrowed(DType type) {
  if (bitWidth(type) != 64)
    return type;
  return isFloat(type) ? DType::Fp32 : DType::Int32;
}

FailureOr<Value> makeConstant(Builder &builder, const Tensor &data, DType type,
                              const std::string &what) {
  absl::StatusOr<Tensor> converted = convertInput(what, data, type);
  if (!converted.ok())
    return reportAt(builder.getLoc(), converted.status());
  if (isFloat(type) && bitWidth(type) < bitWidth(data.dtype()))
    for (int64_t i = 0; i < data.size(); ++i)
      if (std::isinf(converted->getFloat(i)) && std::isfinite(data.getFloat(i)))
        return failAt(builder.getLoc(),
                      "{} holds {} at element {}, which does not fit {}", what,
                      data.getFloat(i), i, nameOf(type));
  return builder.constant(*converted);
}

namespace {

/// Chooses the element types of one op's data.
class TypeChooser {
public:
  TypeChooser(Builder &builder, const OpSchema &schema,
              ArrayRef<GivenArgument> given, ArrayRef<Argument> kept);

  DType choose(const ParamSchema &param, const Tensor &data) const;

private:
  /// An argument that is a tensor.
  struct Peer {
    const ParamSchema *param;
    DType type;
    bool isData;
  };

  bool accepts(const ParamSchema &param, DType type) const {
    return param.accepts(toElementType(context, type), opset);
  }
  bool goTogether(const ParamSchema &a, const ParamSchema &b) const;
  std::optional<DType> fromPeers(const ParamSchema &param, DType own) const;

  MLIRContext *context;
  const OpSchema &schema;
  Opset opset;
  SmallVector<Peer> peers;
  /// What the op's `output_dtype` names.
  std::optional<DType> outputType;
};

TypeChooser::TypeChooser(Builder &builder, const OpSchema &schema,
                         ArrayRef<GivenArgument> given, ArrayRef<Argument> kept)
    : context(builder.getLoc().getContext()), schema(schema),
      opset(opsetOf(builder.getOpBuilder().getBlock()->getParentOp())) {
  auto add = [&](StringRef name, const Operand &operand) {
    const ParamSchema *param = schema.find(name);
    const auto *data = std::get_if<Tensor>(&operand);
    std::optional<DType> type =
        data ? data->dtype() : toDType(std::get<Value>(operand).getType());
    if (param && type)
      peers.push_back({param, *type, data != nullptr});
    if (name == "output_dtype" && data && type == DType::String &&
        data->size() == 1)
      outputType = parseDType(data->as<std::string>()[0]);
  };
  for (const Argument &argument : kept)
    for (Value value : argument.values)
      add(argument.name, value);
  for (const GivenArgument &argument : given)
    for (const Operand &operand : argument.operands)
      add(argument.name, operand);
}

bool areTied(const ParamSchema &a, const ParamSchema &b) {
  return !a.typeVariable.empty() && a.typeVariable == b.typeVariable;
}

/// Core ML wants most floats of an op in one type, though MIL does not.
bool TypeChooser::goTogether(const ParamSchema &a, const ParamSchema &b) const {
  if (areTied(a, b))
    return true;
  if (&a == &b || schema.name.starts_with("constexpr_") ||
      a.name == "spatial_scale" || b.name == "spatial_scale")
    return false;
  return (a.types.contains("fp16") && b.types.contains("fp16")) ||
         (a.kind == ParamKind::Float && a.types == b.types);
}

std::optional<DType> TypeChooser::fromPeers(const ParamSchema &param,
                                            DType own) const {
  for (const Peer &peer : peers)
    if (!peer.isData && areTied(param, *peer.param))
      return peer.type;
  // This number gives the result its type.
  if (schema.name == "fill_like" && own == narrowed(own))
    return own;
  auto find = [&](function_ref<bool(const Peer &)> suits) {
    const auto *found = llvm::find_if(peers, [&](const Peer &peer) {
      return goTogether(param, *peer.param) && isFloat(peer.type) &&
             accepts(param, narrowed(peer.type)) && suits(peer);
    });
    return found == peers.end() ? std::nullopt
                                : std::optional(narrowed(found->type));
  };
  if (auto type = find([](const Peer &peer) { return !peer.isData; }))
    return type;
  if (auto type = find(
          [](const Peer &peer) { return peer.type == narrowed(peer.type); }))
    return type;
  return find([](const Peer &) { return true; });
}

DType TypeChooser::choose(const ParamSchema &param, const Tensor &data) const {
  DType own = narrowed(data.dtype());
  if (param.types.empty() || own == DType::String)
    return own;
  if (own == DType::Bool)
    return accepts(param, DType::UInt1) ? DType::UInt1 : own;
  if (data.size() == 0 && param.kind == ParamKind::Bools)
    return DType::Bool;
  if (std::optional<DType> type = fromPeers(param, data.dtype());
      type && accepts(param, *type))
    return *type;
  if (accepts(param, own))
    return own;
  if (outputType && accepts(param, *outputType))
    return *outputType;
  for (DType type : {DType::Fp32, DType::Int32, DType::UInt32, DType::Fp16,
                     DType::Int8, DType::UInt8, DType::UInt1})
    if (accepts(param, type) && convertInput("", data, type).ok())
      return type;
  // The verifier says what the parameter takes.
  return own;
}

/// The labels of `classify`.
Value makeList(Builder &builder, const Tensor &data) {
  MLIRContext *context = builder.getLoc().getContext();
  DType type = isInteger(data.dtype()) ? DType::Int64 : data.dtype();
  SmallVector<Attribute> elements;
  for (int64_t i = 0; i < data.size(); ++i) {
    Tensor element(type, {});
    if (type == DType::String)
      element.as<std::string>()[0] = data.as<std::string>()[i];
    else if (type == DType::Int64)
      element.setInt(0, data.getInt(i));
    else
      element.setFloat(0, data.getFloat(i));
    elements.push_back(toDenseAttr(context, element));
  }
  Type list = ListType::get(
      context, RankedTensorType::get({}, toElementType(context, type)),
      data.size());
  return builder.constant(TypedAttr(
      AggregateAttr::get(context, list, ArrayAttr::get(context, elements))));
}

FailureOr<Value> makeLiteral(Builder &builder, const OpSchema &schema,
                             const ParamSchema &param, Tensor data,
                             DType type) {
  if (param.kind == ParamKind::List)
    return makeList(builder, data);
  if (data.rank() == 0 &&
      (param.kind == ParamKind::Ints || param.kind == ParamKind::Bools))
    data = data.reshaped({1});
  // An epsilon that rounds to 0 would guard against nothing.
  constexpr double leastFp16 = 0x1p-24;
  if (param.name == "epsilon" && type == DType::Fp16 && data.size() == 1 &&
      data.getFloat(0) > 0 && data.getFloat(0) < leastFp16)
    data = Tensor::fromFloats(type, data.shape(), {leastFp16});
  return makeConstant(builder, data, type,
                      fmt::format("{}: {}", schema.name, param.name));
}

} // namespace

FailureOr<SmallVector<Argument>> makeArguments(Builder &builder,
                                               const OpSchema &schema,
                                               ArrayRef<GivenArgument> given,
                                               ArrayRef<Argument> kept) {
  TypeChooser types(builder, schema, given, kept);
  SmallVector<Argument> arguments;
  for (const auto &[name, operands] : given) {
    const ParamSchema *param = schema.find(name);
    Argument &argument = arguments.emplace_back(name, Value());
    for (const Operand &operand : operands) {
      FailureOr<Value> value;
      if (const auto *data = std::get_if<Tensor>(&operand); !data)
        value = std::get<Value>(operand);
      else if (!param)
        value = builder.integer(0);
      else
        value = makeLiteral(builder, schema, *param, *data,
                            types.choose(*param, *data));
      if (failed(value))
        return failure();
      argument.values.push_back(*value);
    }
  }
  return arguments;
}

} // namespace mil::graph
