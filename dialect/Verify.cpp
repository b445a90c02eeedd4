//===- Verify.cpp - The verifier that every op shares ---------------------===//

#include "dialect/ArgumentChecks.h"
#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/TypeInference.h"
#include "dialect/Types.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"

using namespace mlir;

namespace mil {
namespace {

std::string acceptedTypes(const ParamSchema &param, Opset opset) {
  SmallVector<StringRef> names;
  for (StringRef entry : llvm::split(param.types, ' ')) {
    auto [first, second] = entry.split(':');
    if (second.empty() || parseOpset(first) <= opset)
      names.push_back(second.empty() ? first : second);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

/// Whether `value` is computed from constants alone, as a transposed palette
/// is.
bool followsFromConstants(Value value) {
  // Each user of a long chain would otherwise walk all of it.
  constexpr size_t mostSources = 4096;
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (isConstant(sources[next]))
      continue;
    Operation *op = sources[next].getDefiningOp();
    if (!op || !isPure(op) || next > mostSources)
      return false;
    sources.insert_range(op->getOperands());
  }
  return true;
}

/// What `value` should have been, if it does not suit `param`.
std::optional<std::string> findMismatch(const ParamSchema &param, Value value,
                                        Opset opset, bool isConstexpr) {
  switch (param.kind) {
  case ParamKind::Any:
    return std::nullopt;
  case ParamKind::List:
    return isa<ListType>(value.getType())
               ? std::nullopt
               : std::optional<std::string>("a list");
  case ParamKind::State:
    return isa<StateType>(value.getType())
               ? std::nullopt
               : std::optional<std::string>("a state");
  default:
    break;
  }
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return "a tensor";
  if (!param.accepts(type.getElementType(), opset))
    return fmt::format("elements of {} in {}", acceptedTypes(param, opset),
                       nameOf(opset));
  bool isScalar = llvm::is_contained(
      {ParamKind::Int, ParamKind::Float, ParamKind::Bool, ParamKind::String},
      param.kind);
  if (isScalar && !llvm::all_of(type.getShape(),
                                [](int64_t extent) { return extent == 1; }))
    return "a single value";
  if (!param.constant || isConstant(value))
    return std::nullopt;
  // Converters cannot fold what they do to compressed weights, so they save it.
  bool isWeight = param.kind == ParamKind::Tensor && !isConstexpr;
  if (isWeight && value.getDefiningOp<OpaqueOp>())
    return std::nullopt;
  if (!isWeight || !followsFromConstants(value))
    return "a constant";
  if (!type.hasStaticShape())
    return "fixed extents";
  return std::nullopt;
}

} // namespace

LogicalResult verifyOperands(MILOp op) {
  const OpSchema &schema = op.getSchema();
  Opset opset = opsetOf(op);
  if (opset < schema.opsets.front())
    return emitOpError(op, fmt::format("is not in {}; it needs {} or later",
                                       nameOf(opset),
                                       nameOf(schema.opsets.front())));

  SmallVector<std::pair<const ParamSchema *, Value>, 4> variables;
  SmallVector<Argument> arguments = getArguments(op);
  for (const Argument &argument : arguments) {
    const ParamSchema &param = *schema.find(argument.name);
    if (!param.existsIn(opset))
      return emitOpError(op, fmt::format("has no parameter '{}' in {}",
                                         param.name, nameOf(opset)));
    for (Value value : argument.values) {
      if (std::optional<std::string> expected =
              findMismatch(param, value, opset, op->hasTrait<Constexpr>()))
        return emitOpError(op, fmt::format("{} is {}; expected {}", param.name,
                                           describe(value), *expected));
      if (param.typeVariable.empty())
        continue;
      auto *first = llvm::find_if(variables, [&](auto bound) {
        return bound.first->typeVariable == param.typeVariable;
      });
      if (first == variables.end())
        variables.emplace_back(&param, value);
      else if (elementTypeOf(first->second) != elementTypeOf(value))
        return emitOpError(
            op, fmt::format("{} is {}; expected the element type of {}, {}",
                            param.name, describe(value), first->first->name,
                            describe(first->second)));
    }
  }
  for (const ParamSchema &param : schema.params)
    if (param.variadic && !param.optional &&
        getArgument(op, param.name).empty())
      return emitOpError(
          op,
          fmt::format("{} is empty; expected at least one value", param.name));
  return success();
}

namespace {

/// Code that decodes a compressed constant trusts the extents of its parts, and
/// visits a part once for each use.
LogicalResult verifyCompressed(Operation *op) {
  for (Type declared : op->getResultTypes())
    if (auto type = dyn_cast<RankedTensorType>(declared);
        type && !type.hasStaticShape())
      return emitOpError(
          op, fmt::format("gives {}; expected fixed extents", spell(type)));
  SmallVector<Operation *> parts = {op};
  for (size_t next = 0; next < parts.size(); ++next) {
    for (Value operand : parts[next]->getOperands())
      if (Operation *part = operand.getDefiningOp();
          part && part->hasTrait<Constexpr>())
        parts.push_back(part);
    if (absl::Status status = checkNesting(std::ssize(parts)); !status.ok())
      return emitOpError(op, messageOf(status));
  }
  return success();
}

/// Whether some value could have both types.
bool areCompatible(Type declared, Type inferred) {
  if (declared == inferred)
    return true;
  if (auto list = dyn_cast<ListType>(declared)) {
    // Lists grow, so their declared lengths promise nothing.
    auto other = dyn_cast<ListType>(inferred);
    return other &&
           areCompatible(list.getElementType(), other.getElementType());
  }
  auto left = dyn_cast<RankedTensorType>(declared);
  auto right = dyn_cast<RankedTensorType>(inferred);
  return left && right && left.getElementType() == right.getElementType() &&
         succeeded(verifyCompatibleShape(left, right));
}

} // namespace

LogicalResult TypeInference::declaredResults(Type elementType, size_t count) {
  if (!elementType)
    elementType = elementTypeOf(op->getOperand(0));
  for (; count > 0 && types.size() < op->getNumResults(); --count) {
    Type declared = op->getResult(types.size()).getType();
    auto tensor = dyn_cast<RankedTensorType>(declared);
    if (!tensor)
      return error("the result is declared as {}; expected a tensor",
                   spell(declared));
    types.push_back(tensor.clone(elementType));
  }
  return success();
}

LogicalResult verifyAgainstSchema(Operation *op) {
  auto known = cast<MILOp>(op);
  if (failed(verifyOperands(known)) ||
      (op->hasTrait<Constexpr>() && failed(verifyCompressed(op))))
    return failure();
  TypeInference infer(op);
  if (failed(known.inferTypes(infer)))
    return emitOpError(op, infer.getMessage());
  if (infer.getTypes().size() != op->getNumResults())
    return emitOpError(op, fmt::format("has {} results; expected {}",
                                       op->getNumResults(),
                                       infer.getTypes().size()));
  for (auto [declared, inferred] :
       llvm::zip(op->getResultTypes(), infer.getTypes()))
    if (!areCompatible(declared, inferred))
      return emitOpError(
          op,
          fmt::format(
              "the result is declared as {}; expected {} from its arguments",
              spell(declared), spell(inferred)));
  return success();
}

} // namespace mil
