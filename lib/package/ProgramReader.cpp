//===- ProgramReader.cpp - From protobuf to the mil dialect ---------------===//
//
// A package has no lines, so each error names the op or function being read.
//
//===----------------------------------------------------------------------===//

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/interchange/Expressible.h"
#include "lib/interchange/Importer.h"
#include "lib/package/Codes.h"
#include "lib/package/Messages.h"
#include "lib/package/Program.pb.h"
#include "lib/package/ProgramProto.h"
#include "lib/package/Report.h"

using namespace mlir;

namespace mil {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

const proto::Block *bodyOf(const proto::Function &function) {
  for (const proto::Function::Body &body : function.bodies())
    if (body.opset() == function.opset())
      return &body.block();
  return nullptr;
}

class ProgramReader {
public:
  explicit ProgramReader(Location loc) : loc(loc), context(loc.getContext()) {}

  OwningOpRef<ModuleOp> read(const proto::Program &program, StringRef version);

private:
  template <typename... Args>
  LogicalResult error(fmt::format_string<Args...> format, Args &&...args) {
    return failAt(loc, "{}: {}", subject(),
                  fmt::format(format, std::forward<Args>(args)...));
  }
  std::string subject() const;
  void warnOfLoss(StringRef unknownFields);

  FailureOr<int64_t> readExtent(const proto::Extent &extent);
  FailureOr<Type> readTensorType(const proto::Type::Tensor &tensor);
  FailureOr<Type> readType(const proto::Type &type);
  template <typename Numbers>
  FailureOr<Tensor> readNumbers(const Numbers &numbers, DType dtype,
                                const Shape &shape);
  FailureOr<Tensor> readElements(const proto::Elements &elements,
                                 RankedTensorType type);
  FailureOr<TypedAttr> readAggregate(const proto::Immediate &immediate,
                                     Type type);
  FailureOr<TypedAttr> readValue(const proto::Value &value);
  FailureOr<SmallVector<NamedAttribute>>
  readAttributes(const Repeated<proto::Attribute> &attributes);
  FailureOr<SmallVector<Declaration, 1>>
  readVariables(const Repeated<proto::Variable> &variables);
  SmallVector<Reference> outputsOf(const proto::Block &block) const;
  LogicalResult readArguments(const proto::Operation &message, ImportedOp &op);
  LogicalResult readOperation(const proto::Operation &message);
  LogicalResult readOperations(const proto::Block &block);
  LogicalResult readFunction(StringRef name, const proto::Function &function);

  Location loc;
  MLIRContext *context;
  std::optional<Importer> importer;
  StringRef currentFunction;
  const proto::Operation *currentOp = nullptr;
  bool warned = false;
};

} // namespace

std::string ProgramReader::subject() const {
  if (currentOp && !currentOp->results().empty())
    return fmt::format("{} '{}'", currentOp->kind(),
                       currentOp->results(0).name());
  if (currentOp)
    return currentOp->kind();
  return currentFunction.empty()
             ? "program"
             : fmt::format("function '{}'", currentFunction);
}

/// Types and values become uniqued attributes, which have no room for more.
void ProgramReader::warnOfLoss(StringRef unknownFields) {
  if (!unknownFields.empty() && !std::exchange(warned, true))
    emitWarning(loc, fmt::format("{}: a type or value has fields that MIL does "
                                 "not define; they will not be saved",
                                 subject()));
}

FailureOr<int64_t> ProgramReader::readExtent(const proto::Extent &extent) {
  if (extent.unknown().variadic())
    return error("found a tensor of variable rank; expected a fixed rank");
  if (!extent.has_known())
    return ShapedType::kDynamic;
  if (extent.known().size() < 0)
    return error("extent {} is too large",
                 static_cast<uint64_t>(extent.known().size()));
  return extent.known().size();
}

FailureOr<Type>
ProgramReader::readTensorType(const proto::Type::Tensor &tensor) {
  warnOfLoss(tensor.unknown_fields());
  std::optional<DType> dtype = dataTypeFromCode(tensor.data_type());
  if (!dtype)
    return error("unknown element type {}", tensor.data_type());
  if (tensor.rank() != tensor.shape_size())
    return error("a tensor of rank {} has {} extents", tensor.rank(),
                 tensor.shape_size());
  Shape shape;
  for (const proto::Extent &message : tensor.shape()) {
    FailureOr<int64_t> extent = readExtent(message);
    if (failed(extent))
      return failure();
    shape.push_back(*extent);
  }
  if (absl::Status status = checkShape(shape); !status.ok())
    return error("{}", messageOf(status));
  return Type(RankedTensorType::get(shape, toElementType(context, *dtype)));
}

FailureOr<Type> ProgramReader::readType(const proto::Type &type) {
  switch (type.kind_case()) {
  case proto::Type::kTensor:
    return readTensorType(type.tensor());
  case proto::Type::kList: {
    FailureOr<Type> element = readType(type.list().element());
    if (failed(element))
      return failure();
    FailureOr<int64_t> length = readExtent(type.list().length());
    if (failed(length))
      return failure();
    return Type(ListType::get(context, *element, *length));
  }
  case proto::Type::kTuple: {
    SmallVector<Type> elements;
    for (const proto::Type &message : type.tuple().elements()) {
      FailureOr<Type> element = readType(message);
      if (failed(element))
        return failure();
      elements.push_back(*element);
    }
    return Type(TupleType::get(context, elements));
  }
  case proto::Type::kDictionary: {
    FailureOr<Type> key = readType(type.dictionary().key());
    if (failed(key))
      return failure();
    FailureOr<Type> value = readType(type.dictionary().value());
    if (failed(value))
      return failure();
    return Type(DictType::get(context, *key, *value));
  }
  case proto::Type::kState: {
    FailureOr<Type> value = readType(type.state().value());
    if (failed(value))
      return failure();
    if (auto tensor = dyn_cast<RankedTensorType>(*value))
      return Type(StateType::get(context, tensor));
    return error("a state holds {}; expected a tensor", spell(*value));
  }
  case proto::Type::KIND_NOT_SET:
    break;
  }
  return error("expected a tensor, list, tuple, dictionary or state type");
}

template <typename Numbers>
FailureOr<Tensor> ProgramReader::readNumbers(const Numbers &numbers,
                                             DType dtype, const Shape &shape) {
  using Number = typename Numbers::value_type;
  constexpr bool areFloats = std::is_floating_point_v<Number>;
  if (dtype == DType::String || areFloats != isFloat(dtype))
    return error("a tensor of {} holds {}", nameOf(dtype),
                 areFloats ? "floats" : "integers");
  if (numbers.size() != elementCount(shape))
    return error("a tensor of shape {} holds {} values; expected {}",
                 spellShape(shape), numbers.size(), elementCount(shape));
  Tensor tensor(dtype, shape);
  if (bitWidth(dtype) == 8 * sizeof(Number) && !std::is_same_v<Number, bool>) {
    llvm::copy(numbers, tensor.as<Number>().begin());
    return tensor;
  }
  for (int i = 0; i < numbers.size(); ++i) {
    if constexpr (areFloats) {
      tensor.setFloat(i, numbers[i]);
    } else {
      tensor.setInt(i, numbers[i]);
      if (tensor.getInt(i) != numbers[i])
        return error("{} does not fit in {}", numbers[i], nameOf(dtype));
    }
  }
  return tensor;
}

FailureOr<Tensor> ProgramReader::readElements(const proto::Elements &elements,
                                              RankedTensorType type) {
  DType dtype = toDType(type).value_or(DType::String);
  Shape shape = type.getShape().vec();
  int64_t count = type.getNumElements();
  switch (elements.kind_case()) {
  case proto::Elements::kFloats:
    return readNumbers(elements.floats().values(), dtype, shape);
  case proto::Elements::kDoubles:
    return readNumbers(elements.doubles().values(), dtype, shape);
  case proto::Elements::kInts:
    return readNumbers(elements.ints().values(), dtype, shape);
  case proto::Elements::kLongs:
    return readNumbers(elements.longs().values(), dtype, shape);
  case proto::Elements::kBools:
    return readNumbers(elements.bools().values(), dtype, shape);
  case proto::Elements::kStrings: {
    const auto &strings = elements.strings().values();
    if (dtype != DType::String || strings.size() != count)
      return error("a value of type {} holds {} strings", spell(type),
                   strings.size());
    Tensor tensor(dtype, shape);
    llvm::copy(strings, tensor.as<std::string>().begin());
    return tensor;
  }
  case proto::Elements::kPacked: {
    const std::string &data = elements.packed().data();
    if (dtype == DType::String || dtype == DType::Bool)
      return error("a value of type {} holds packed numbers", spell(type));
    if (std::ssize(data) != byteSize(dtype, count))
      return error("a value of type {} holds {} bytes; expected {}",
                   spell(type), data.size(), byteSize(dtype, count));
    Tensor tensor(dtype, shape);
    llvm::copy(data, reinterpret_cast<char *>(tensor.bytes()));
    return tensor;
  }
  case proto::Elements::KIND_NOT_SET:
    break;
  }
  if (count != 0)
    return error("a value of type {} holds no elements", spell(type));
  return Tensor(dtype, shape);
}

FailureOr<TypedAttr>
ProgramReader::readAggregate(const proto::Immediate &immediate, Type type) {
  SmallVector<const proto::Value *> messages;
  SmallVector<Type> expected;
  if (auto dict = dyn_cast<DictType>(type);
      dict && immediate.has_dictionary()) {
    for (const proto::Immediate::Pair &pair : immediate.dictionary().pairs()) {
      messages.append({&pair.key(), &pair.value()});
      expected.append({dict.getKeyType(), dict.getValueType()});
    }
  } else if (auto list = dyn_cast<ListType>(type);
             list && immediate.has_list()) {
    llvm::append_range(messages,
                       llvm::make_pointer_range(immediate.list().values()));
    expected.assign(messages.size(), list.getElementType());
  } else if (auto tuple = dyn_cast<TupleType>(type);
             tuple && immediate.has_tuple() &&
             std::cmp_equal(tuple.size(), immediate.tuple().values_size())) {
    llvm::append_range(messages,
                       llvm::make_pointer_range(immediate.tuple().values()));
    llvm::append_range(expected, tuple.getTypes());
  } else {
    return error("a value does not have the form of its type {}", spell(type));
  }

  SmallVector<Attribute> elements;
  for (auto [message, declared] : llvm::zip_equal(messages, expected)) {
    FailureOr<TypedAttr> element = readValue(*message);
    if (failed(element))
      return failure();
    Type found = element->getType();
    if (found.getTypeID() != declared.getTypeID() ||
        toDType(found) != toDType(declared) ||
        failed(verifyCompatibleShape(found, declared)))
      return error("an element of {} has type {}; expected {}", spell(type),
                   spell(found), spell(declared));
    elements.push_back(*element);
  }
  return TypedAttr(
      AggregateAttr::get(context, type, ArrayAttr::get(context, elements)));
}

FailureOr<TypedAttr> ProgramReader::readValue(const proto::Value &value) {
  warnOfLoss(value.unknown_fields());
  FailureOr<Type> type = readType(value.type());
  if (failed(type))
    return failure();
  auto tensorType = dyn_cast<RankedTensorType>(*type);
  if (!tensorType)
    return readAggregate(value.immediate(), *type);
  if (!tensorType.hasStaticShape())
    return error("a value has type {}; expected a fixed shape", spell(*type));
  if (value.has_blob())
    return TypedAttr(BlobAttr::get(
        context, *type, StringAttr::get(context, value.blob().path()),
        value.blob().offset()));
  FailureOr<Tensor> tensor =
      readElements(value.immediate().tensor(), tensorType);
  if (failed(tensor))
    return failure();
  return TypedAttr(toDenseAttr(context, *tensor));
}

FailureOr<SmallVector<NamedAttribute>>
ProgramReader::readAttributes(const Repeated<proto::Attribute> &attributes) {
  SmallVector<NamedAttribute> result;
  llvm::SmallDenseSet<StringRef> seen;
  for (const proto::Attribute &attribute : attributes) {
    if (attribute.name().empty() || !seen.insert(attribute.name()).second)
      return error("attribute name '{}' is empty or repeated",
                   attribute.name());
    FailureOr<TypedAttr> value = readValue(attribute.value());
    if (failed(value))
      return failure();
    result.emplace_back(StringAttr::get(context, attribute.name()), *value);
  }
  return result;
}

FailureOr<SmallVector<Declaration, 1>>
ProgramReader::readVariables(const Repeated<proto::Variable> &variables) {
  SmallVector<Declaration, 1> result;
  for (const proto::Variable &variable : variables) {
    if (variable.name().empty())
      return error("a variable has no name");
    FailureOr<Type> type = readType(variable.type());
    if (failed(type))
      return failure();
    result.push_back({variable.name(), *type, loc});
  }
  return result;
}

SmallVector<Reference>
ProgramReader::outputsOf(const proto::Block &block) const {
  return llvm::map_to_vector(block.outputs(), [&](const std::string &name) {
    return Reference{name, loc};
  });
}

LogicalResult ProgramReader::readArguments(const proto::Operation &message,
                                           ImportedOp &op) {
  // Maps come in any order, which must not decide that of the literals.
  auto arguments =
      llvm::to_vector(llvm::make_pointer_range(message.arguments()));
  llvm::sort(arguments, [](const auto *a, const auto *b) {
    return a->name() < b->name();
  });
  for (const proto::Operation::Argument *argument : arguments) {
    if (argument->name().empty() ||
        (!op.arguments.empty() && op.arguments.back().name == argument->name()))
      return error("parameter name '{}' is empty or repeated",
                   argument->name());
    SmallVector<Value> values;
    for (const proto::Operation::Binding &binding :
         argument->values().bindings()) {
      if (binding.has_value()) {
        FailureOr<TypedAttr> literal = readValue(binding.value());
        if (failed(literal))
          return failure();
        values.push_back(importer->literal(loc, *literal));
      } else {
        values.push_back(importer->lookup({binding.name(), loc}));
      }
      if (!values.back())
        return failure();
    }
    if (!values.empty())
      op.arguments.emplace_back(argument->name(), ValueRange(values));
  }
  return success();
}

LogicalResult ProgramReader::readOperation(const proto::Operation &message) {
  currentOp = &message;
  if (message.kind().empty())
    return error("an op has no type");
  ImportedOp op{.loc = loc, .kind = message.kind()};
  auto results = readVariables(message.results());
  if (failed(results) || failed(readArguments(message, op)))
    return failure();
  auto attributes = readAttributes(message.attributes());
  if (failed(attributes))
    return failure();
  op.results = std::move(*results);
  op.attributes = std::move(*attributes);
  llvm::sort(op.attributes);

  for (const proto::Block &block : message.blocks()) {
    auto inputs = readVariables(block.inputs());
    if (failed(inputs) || failed(importer->beginBlock(loc, *inputs)) ||
        failed(readOperations(block)) ||
        failed(importer->endBlock(loc, outputsOf(block))))
      return failure();
    currentOp = &message;
  }
  return importer->addOp(std::move(op));
}

LogicalResult ProgramReader::readOperations(const proto::Block &block) {
  return success(
      llvm::all_of(block.operations(), [&](const proto::Operation &op) {
        return succeeded(readOperation(op));
      }));
}

LogicalResult ProgramReader::readFunction(StringRef name,
                                          const proto::Function &function) {
  currentFunction = name;
  currentOp = nullptr;
  if (name.empty() || function.opset().empty())
    return error("a function lacks its name or its opset");
  const proto::Block *body = bodyOf(function);
  if (!body)
    return error("there is no block for its opset '{}'", function.opset());
  if (function.bodies_size() > 1)
    emitWarning(loc,
                fmt::format("{}: only the block for its opset '{}' is kept",
                            subject(), function.opset()));
  auto inputs = readVariables(function.inputs());
  if (failed(inputs))
    return failure();
  auto attributes = readAttributes(function.attributes());
  if (failed(attributes) ||
      failed(importer->beginFunction(loc, name, textOpset(function.opset()),
                                     *inputs, *attributes)) ||
      failed(readOperations(*body)))
    return failure();
  return importer->endFunction(loc, outputsOf(*body));
}

static void keepUnknownFields(StringRef fields, Operation *op) {
  if (!fields.empty())
    op->setAttr(unknownFieldsAttrName,
                StringAttr::get(op->getContext(), fields));
}

/// The block has an op for each of the message's, and constants for literals.
static void keepUnknownFields(const proto::Block &message, Block &block) {
  keepUnknownFields(message.unknown_fields(), &block.back());
  auto written =
      llvm::make_filter_range(block.without_terminator(), [](Operation &op) {
        return !isa<ConstOp>(op) || !isLiteral(op.getResult(0));
      });
  for (auto [opMessage, op] : llvm::zip(message.operations(), written)) {
    keepUnknownFields(opMessage.unknown_fields(), &op);
    for (auto [blockMessage, region] :
         llvm::zip(opMessage.blocks(), op.getRegions()))
      keepUnknownFields(blockMessage, region.front());
  }
}

static int64_t countOps(const proto::Block &block) {
  int64_t count = block.operations_size();
  for (const proto::Operation &op : block.operations())
    for (const proto::Block &nested : op.blocks())
      count += countOps(nested);
  return count;
}

OwningOpRef<ModuleOp> ProgramReader::read(const proto::Program &program,
                                          StringRef version) {
  int64_t opCount = 0;
  for (const auto &entry : program.functions())
    if (const proto::Block *body = bodyOf(entry.function()))
      opCount += countOps(*body);
  if (failed(reportAt(loc, checkOpCount(opCount))))
    return nullptr;
  auto attributes = readAttributes(program.attributes());
  if (failed(attributes))
    return nullptr;
  importer.emplace(loc, version, *attributes);
  auto functions =
      llvm::to_vector(llvm::make_pointer_range(program.functions()));
  llvm::sort(functions, [](const auto *a, const auto *b) {
    return a->name() < b->name();
  });
  for (const auto *entry : functions)
    if (failed(readFunction(entry->name(), entry->function())))
      return nullptr;
  OwningOpRef<ModuleOp> module = importer->finish();
  if (!module)
    return nullptr;

  keepUnknownFields(program.unknown_fields(), *module);
  for (auto [entry, function] :
       llvm::zip(functions, module->getOps<func::FuncOp>())) {
    keepUnknownFields(entry->function().unknown_fields(), function);
    keepUnknownFields(*bodyOf(entry->function()), function.front());
  }
  return module;
}

OwningOpRef<ModuleOp> readProgram(StringRef bytes, int32_t specificationVersion,
                                  Location loc) {
  google::protobuf::Arena arena;
  auto *program = proto::Program::default_instance().New(&arena);
  if (!parseMessage(bytes, *program)) {
    emitError(loc, "the program is damaged, or nested beyond --max-nesting");
    return nullptr;
  }
  if (program->version() != 1) {
    emitError(loc, fmt::format("the program has version {}; expected 1",
                               program->version()));
    return nullptr;
  }
  return ProgramReader(loc).read(*program, textVersion(specificationVersion));
}

} // namespace mil
