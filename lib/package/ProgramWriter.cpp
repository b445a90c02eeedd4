//===- ProgramWriter.cpp - From the mil dialect to protobuf ---------------===//

#include "dialect/Constants.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/interchange/Exporter.h"
#include "lib/package/Codes.h"
#include "lib/package/Messages.h"
#include "lib/package/Program.pb.h"
#include "lib/package/ProgramProto.h"
#include "lib/package/Report.h"

using namespace mlir;

namespace mil {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

static LogicalResult refuseRuntimeDump(Operation *op, const std::string &what) {
  return failAt(op->getLoc(),
                "{} has no package form; it occurs only in dumps of "
                "Apple's runtime, which can be saved as .mil or .mlir",
                what);
}

template <typename Message>
static void restoreUnknownFields(Operation *op, Message &message) {
  if (auto fields = op->getAttrOfType<StringAttr>(unknownFieldsAttrName))
    *message.mutable_unknown_fields() =
        parseChecked<Message>(fields).unknown_fields();
}

static void writeExtent(int64_t extent, proto::Extent &message) {
  if (ShapedType::isDynamic(extent))
    message.mutable_unknown();
  else
    message.mutable_known()->set_size(extent);
}

static LogicalResult writeType(Type type, Operation *user,
                               proto::Type &message) {
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    if (std::optional<DType> dtype = toDType(tensor)) {
      proto::Type::Tensor &result = *message.mutable_tensor();
      result.set_data_type(dataTypeCode(*dtype));
      if (tensor.getRank() > 0)
        result.set_rank(tensor.getRank());
      for (int64_t extent : tensor.getShape())
        writeExtent(extent, *result.add_shape());
      return success();
    }
  }
  if (auto state = dyn_cast<StateType>(type))
    return writeType(state.getValueType(), user,
                     *message.mutable_state()->mutable_value());
  if (auto list = dyn_cast<ListType>(type)) {
    writeExtent(list.getLength(), *message.mutable_list()->mutable_length());
    return writeType(list.getElementType(), user,
                     *message.mutable_list()->mutable_element());
  }
  if (auto dict = dyn_cast<DictType>(type)) {
    proto::Type::Dictionary &result = *message.mutable_dictionary();
    return success(
        succeeded(writeType(dict.getKeyType(), user, *result.mutable_key())) &&
        succeeded(
            writeType(dict.getValueType(), user, *result.mutable_value())));
  }
  if (auto tuple = dyn_cast<TupleType>(type)) {
    proto::Type::Tuple &result = *message.mutable_tuple();
    return success(llvm::all_of(tuple.getTypes(), [&](Type element) {
      return succeeded(writeType(element, user, *result.add_elements()));
    }));
  }
  return refuseRuntimeDump(user, fmt::format("the type {}", spell(type)));
}

template <typename Element, typename Field>
static void copyElements(const Tensor &tensor, Field *field) {
  absl::Span<Element> elements = tensor.as<Element>();
  field->mutable_values()->Add(elements.begin(), elements.end());
}

/// Each element type goes in the field where coremltools looks for it.
static void writeElements(const Tensor &tensor, proto::Elements &message) {
  switch (tensor.dtype()) {
  case DType::Fp32:
    return copyElements<float>(tensor, message.mutable_floats());
  case DType::Fp64:
    return copyElements<double>(tensor, message.mutable_doubles());
  case DType::Int16:
  case DType::UInt16:
  case DType::Int32:
    return copyElements<int32_t>(tensor.cast(DType::Int32),
                                 message.mutable_ints());
  case DType::Int64:
  case DType::UInt64:
    return copyElements<int64_t>(tensor, message.mutable_longs());
  case DType::Bool:
    return copyElements<uint8_t>(tensor, message.mutable_bools());
  case DType::String:
    return copyElements<std::string>(tensor, message.mutable_strings());
  default:
    message.mutable_packed()->set_data(tensor.bytes(), tensor.byteSize());
  }
}

static LogicalResult writeValue(TypedAttr value, Operation *user,
                                proto::Value &message) {
  if (failed(writeType(value.getType(), user, *message.mutable_type())))
    return failure();
  if (auto blob = dyn_cast<BlobAttr>(value)) {
    message.mutable_blob()->set_path(blob.getPath().str());
    message.mutable_blob()->set_offset(blob.getOffset());
    return success();
  }
  proto::Immediate &immediate = *message.mutable_immediate();
  auto aggregate = dyn_cast<AggregateAttr>(value);
  if (!aggregate) {
    FailureOr<Tensor> tensor = readTensor(value, user);
    if (succeeded(tensor))
      writeElements(*tensor, *immediate.mutable_tensor());
    return tensor;
  }

  SmallVector<proto::Value *> slots;
  size_t count = aggregate.getElements().size();
  if (isa<DictType>(value.getType())) {
    proto::Immediate::Dictionary &dictionary = *immediate.mutable_dictionary();
    while (slots.size() < count) {
      proto::Immediate::Pair &pair = *dictionary.add_pairs();
      slots.append({pair.mutable_key(), pair.mutable_value()});
    }
  } else {
    proto::Immediate::Sequence &sequence = isa<ListType>(value.getType())
                                               ? *immediate.mutable_list()
                                               : *immediate.mutable_tuple();
    while (slots.size() < count)
      slots.push_back(sequence.add_values());
  }
  for (auto [element, slot] : llvm::zip(aggregate.getElements(), slots))
    if (failed(writeValue(cast<TypedAttr>(element), user, *slot)))
      return failure();
  return success();
}

static LogicalResult writeAttributes(ArrayRef<ExportedAttribute> attributes,
                                     Operation *user,
                                     Repeated<proto::Attribute> &messages) {
  for (const ExportedAttribute &attribute : attributes) {
    // A package says this in its description.
    if (isa<func::FuncOp>(user) && attribute.name == flexibleShapesKey)
      continue;
    proto::Attribute &message = *messages.Add();
    message.set_name(attribute.name.str());
    if (failed(writeValue(attribute.value, user, *message.mutable_value())))
      return failure();
  }
  return success();
}

static LogicalResult writeVariables(ArrayRef<ExportedValue> variables,
                                    Operation *user,
                                    Repeated<proto::Variable> &messages) {
  for (const ExportedValue &variable : variables) {
    proto::Variable &message = *messages.Add();
    message.set_name(variable.name.str());
    if (failed(writeType(variable.type, user, *message.mutable_type())))
      return failure();
  }
  return success();
}

static LogicalResult writeBlock(const ExportedBlock &block, Region &source,
                                proto::Block &message);

static LogicalResult writeOperation(const ExportedOp &op,
                                    proto::Operation &message) {
  if (!op.opset.empty())
    return refuseRuntimeDump(
        op.source,
        fmt::format("an op with its own opset ({}<{}>)", op.kind, op.opset));
  message.set_kind(op.kind.str());
  if (!op.source->hasTrait<OpTrait::IsTerminator>())
    restoreUnknownFields(op.source, message);
  for (const ExportedArgument &argument : op.arguments) {
    proto::Operation::Argument &entry = *message.add_arguments();
    entry.set_name(argument.name.str());
    for (const Binding &binding : argument.bindings) {
      proto::Operation::Binding &bound =
          *entry.mutable_values()->add_bindings();
      if (!binding.literal)
        bound.set_name(binding.name.str());
      else if (failed(writeValue(binding.literal, op.source,
                                 *bound.mutable_value())))
        return failure();
    }
  }
  for (auto [block, region] : llvm::zip(op.blocks, op.source->getRegions())) {
    proto::Block &nested = *message.add_blocks();
    if (failed(writeVariables(block.inputs, op.source,
                              *nested.mutable_inputs())) ||
        failed(writeBlock(block, region, nested)))
      return failure();
  }
  if (failed(writeVariables(op.results, op.source, *message.mutable_results())))
    return failure();
  return writeAttributes(op.attributes, op.source,
                         *message.mutable_attributes());
}

/// Leaves the inputs to the caller, since a function holds those of its block.
static LogicalResult writeBlock(const ExportedBlock &block, Region &source,
                                proto::Block &message) {
  restoreUnknownFields(&source.front().back(), message);
  for (const ExportedValue &output : block.outputs)
    message.add_outputs(output.name.str());
  return success(llvm::all_of(block.ops, [&](const ExportedOp &op) {
    return succeeded(writeOperation(op, *message.add_operations()));
  }));
}

static LogicalResult writeFunction(const ExportedFunction &function,
                                   proto::Function &message) {
  func::FuncOp source = function.source;
  restoreUnknownFields(source, message);
  message.set_opset(packageOpset(function.opset).str());
  proto::Function::Body &body = *message.add_bodies();
  body.set_opset(message.opset());
  if (failed(writeVariables(function.body.inputs, source,
                            *message.mutable_inputs())) ||
      failed(writeAttributes(function.attributes, source,
                             *message.mutable_attributes())))
    return failure();
  return writeBlock(function.body, source.getBody(), *body.mutable_block());
}

FailureOr<std::string> writeProgram(ModuleOp program) {
  // coremltools refuses a package in which another op has a blob in place.
  FailureOr<ExportedProgram> exported =
      exportProgram(program, InlineBlobs::ConstexprOps);
  if (failed(exported))
    return failure();
  google::protobuf::Arena arena;
  auto &message = *proto::Program::default_instance().New(&arena);
  message.set_version(1);
  restoreUnknownFields(program, message);
  if (failed(writeAttributes(exported->attributes, program,
                             *message.mutable_attributes())))
    return failure();
  for (const ExportedFunction &function : exported->functions) {
    proto::Program::NamedFunction &entry = *message.add_functions();
    entry.set_name(function.name.str());
    if (failed(writeFunction(function, *entry.mutable_function())))
      return failure();
  }
  if (message.ByteSizeLong() > INT_MAX)
    return failAt(program.getLoc(),
                  "the program takes {} bytes without its weight "
                  "files; a package holds at most 2 GiB",
                  message.ByteSizeLong());
  return message.SerializeAsString();
}

} // namespace mil
