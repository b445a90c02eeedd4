//===- Printer.cpp - Writes MIL text as Apple's compiler does -------------===//

#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/interchange/Exporter.h"
#include "lib/interchange/Expressible.h"
#include "lib/support/Interrupt.h"
#include "lib/text/Lexer.h"
#include "lib/text/Text.h"

#include <cmath>

using namespace mlir;

namespace mil {

namespace {

/// How far each level is indented.
constexpr unsigned step = 4;

class Printer {
public:
  explicit Printer(const ExportedProgram &program)
      : program(program), scalarsAsTensors(program.version == "1.0") {}

  FailureOr<std::string> print(ModuleOp module);

private:
  template <typename Range, typename Print>
  void printList(StringRef open, const Range &items, StringRef close,
                 Print printItem) {
    os << open;
    llvm::interleaveComma(items, os, printItem);
    os << close;
  }

  void printFunction(const ExportedFunction &function);
  void printBody(const ExportedBlock &block, unsigned opIndent,
                 unsigned closeIndent);
  void printOp(const ExportedOp &op, unsigned indent);
  void printArgument(const ExportedArgument &argument);
  void printDeclarations(StringRef open, ArrayRef<ExportedValue> values,
                         StringRef close);
  void printAttributes(StringRef before,
                       ArrayRef<ExportedAttribute> attributes);
  void printName(StringRef name);
  void printType(Type type);

  void printValue(TypedAttr value);
  void printLiteral(Attribute value, bool inDictionary);
  void printBlob(BlobAttr blob);
  void printAggregate(AggregateAttr aggregate, bool inDictionary);
  void printTensor(DenseElementsAttr tensor, bool inDictionary);
  void printNested(ArrayRef<int64_t> shape, function_ref<void()> printElement);
  void printFloat(double value, bool decimal);
  void printString(StringRef contents);

  const ExportedProgram &program;
  /// `program(1.0)` has no spelling of its own for scalars.
  bool scalarsAsTensors;
  std::string text;
  llvm::raw_string_ostream os{text};
  llvm::DenseMap<Type, std::string> spellings;
  /// What is being printed, for errors.
  Operation *current = nullptr;
  bool hasFailed = false;
};

} // namespace

FailureOr<std::string> Printer::print(ModuleOp module) {
  current = module;
  if (!isProgramVersion(program.version))
    return emitError(module.getLoc(),
                     fmt::format("cannot write MIL: '{}' is not a version",
                                 program.version));
  os << "program(" << program.version << ")";
  printAttributes("\n", program.attributes);
  os << (program.attributes.empty() ? " {\n" : "\n{\n");
  for (const ExportedFunction &function : program.functions)
    printFunction(function);
  os << "}";
  if (isInterrupted())
    return emitError(module.getLoc(), interruptedMessage);
  if (hasFailed)
    return failure();
  return std::move(text);
}

void Printer::printFunction(const ExportedFunction &function) {
  current = function.source;
  os.indent(step) << "func ";
  printName(function.name);
  os << "<";
  printName(function.opset);
  os << ">";
  std::vector<ExportedValue> inputs = function.body.inputs;
  llvm::sort(inputs, [](const ExportedValue &a, const ExportedValue &b) {
    return a.name < b.name;
  });
  printDeclarations("(", inputs, ")");
  printAttributes(" ", function.attributes);
  printBody(function.body, 3 * step, 2 * step);
  os << ";\n";
}

void Printer::printBody(const ExportedBlock &block, unsigned opIndent,
                        unsigned closeIndent) {
  os << " {\n";
  for (const ExportedOp &op : block.ops)
    printOp(op, opIndent);
  os.indent(closeIndent);
  printList("} -> (", block.outputs, ")",
            [&](const ExportedValue &output) { printName(output.name); });
}

void Printer::printOp(const ExportedOp &op, unsigned indent) {
  current = op.source;
  os.indent(indent);
  if (!op.results.empty())
    printDeclarations("", op.results, " = ");
  printName(op.kind);
  if (!op.opset.empty()) {
    os << "<";
    printName(op.opset);
    os << ">";
  }
  printList("(", op.arguments, ")",
            [&](const ExportedArgument &argument) { printArgument(argument); });
  printAttributes("", op.attributes);
  for (const ExportedBlock &block : op.blocks) {
    (os << "\n").indent(indent + step);
    printDeclarations("(", block.inputs, ")");
    printBody(block, indent + 2 * step, indent + step);
  }
  os << ";\n";
}

void Printer::printArgument(const ExportedArgument &argument) {
  printName(argument.name);
  bool several = argument.bindings.size() != 1;
  printList(several ? " = (" : " = ", argument.bindings, several ? ")" : "",
            [&](const Binding &binding) {
              if (binding.literal)
                printValue(binding.literal);
              else
                os << binding.name;
            });
}

void Printer::printDeclarations(StringRef open, ArrayRef<ExportedValue> values,
                                StringRef close) {
  printList(open, values, close, [&](const ExportedValue &value) {
    printType(value.type);
    os << " ";
    printName(value.name);
  });
}

void Printer::printAttributes(StringRef before,
                              ArrayRef<ExportedAttribute> attributes) {
  if (attributes.empty())
    return;
  os << before;
  printList("[", attributes, "]", [&](const ExportedAttribute &attribute) {
    printName(attribute.name);
    os << " = ";
    printValue(attribute.value);
  });
}

// Names that callers or the runtime depend on cannot be replaced by valid ones.
void Printer::printName(StringRef name) {
  if (!isIdentifier(name) && !std::exchange(hasFailed, true))
    emitError(
        sourceLoc(current->getLoc()),
        fmt::format("cannot write MIL: the name '{}' is not an identifier",
                    name));
  os << name;
}

void Printer::printType(Type type) {
  auto [spelling, isNew] = spellings.try_emplace(type);
  if (isNew)
    spelling->second = spell(type, scalarsAsTensors);
  os << spelling->second;
}

void Printer::printValue(TypedAttr value) {
  printType(value.getType());
  os << "(";
  printLiteral(value, /*inDictionary=*/false);
  os << ")";
}

void Printer::printLiteral(Attribute value, bool inDictionary) {
  if (auto blob = dyn_cast<BlobAttr>(value))
    printBlob(blob);
  else if (auto aggregate = dyn_cast<AggregateAttr>(value))
    printAggregate(aggregate, inDictionary);
  else
    printTensor(cast<DenseElementsAttr>(value), inDictionary);
}

void Printer::printBlob(BlobAttr blob) {
  auto printScalarType = [&](DType type) {
    printType(
        RankedTensorType::get({}, toElementType(blob.getContext(), type)));
  };
  os << "BLOBFILE(path = ";
  printScalarType(DType::String);
  os << "(";
  printString(blob.getPath());
  os << "), offset = ";
  printScalarType(DType::UInt64);
  os << "(" << blob.getOffset() << "))";
}

/// What a dictionary is sorted by. Keys other than strings keep their order.
static StringRef sortKey(Attribute key) {
  auto strings = dyn_cast<DenseStringElementsAttr>(key);
  return strings && !strings.empty() ? strings.getRawStringData().front() : "";
}

void Printer::printAggregate(AggregateAttr aggregate, bool inDictionary) {
  ArrayRef<Attribute> elements = aggregate.getElements().getValue();
  if (!isa<DictType>(aggregate.getType())) {
    bool isList = isa<ListType>(aggregate.getType());
    printList(isList ? "[" : "(", elements, isList ? "]" : ")",
              [&](Attribute element) { printLiteral(element, inDictionary); });
    return;
  }
  SmallVector<ArrayRef<Attribute>> entries;
  for (size_t i = 0; i < elements.size(); i += 2)
    entries.push_back(elements.slice(i, 2));
  llvm::sort(entries, [](auto a, auto b) {
    return std::pair(sortKey(a[0]), a.data()) <
           std::pair(sortKey(b[0]), b.data());
  });
  printList("{", entries, "}", [&](ArrayRef<Attribute> entry) {
    printList("{", entry, "}", [&](Attribute part) {
      printLiteral(part, /*inDictionary=*/true);
    });
  });
}

void Printer::printTensor(DenseElementsAttr tensor, bool inDictionary) {
  ArrayRef<int64_t> shape = tensor.getType().getShape();
  Type element = tensor.getElementType();
  if (tensor.empty()) {
    os << "[]";
  } else if (isa<StringType>(element)) {
    auto next = tensor.value_begin<StringRef>();
    printNested(shape, [&] { printString(*next++); });
  } else if (isa<FloatType>(element)) {
    auto next = tensor.value_begin<APFloat>();
    bool decimal = inDictionary && element.isF64();
    printNested(shape,
                [&] { printFloat((*next++).convertToDouble(), decimal); });
  } else if (element.isSignlessInteger(1)) {
    auto next = tensor.value_begin<bool>();
    printNested(shape, [&] { os << (*next++ ? "true" : "false"); });
  } else {
    auto next = tensor.value_begin<APInt>();
    printNested(shape, [&] {
      (*next++).print(os, /*isSigned=*/!element.isUnsignedInteger());
    });
  }
}

void Printer::printNested(ArrayRef<int64_t> shape,
                          function_ref<void()> printElement) {
  if (shape.empty())
    return printElement();
  if (isInterrupted())
    return;
  printList("[", llvm::seq(shape.front()), "]",
            [&](int64_t) { printNested(shape.drop_front(), printElement); });
}

void Printer::printFloat(double value, bool decimal) {
  if (std::isnan(value))
    os << "nan";
  else if (value == 0 && !decimal)
    // Newer versions of fmt give zero the exponent -1022.
    os << (std::signbit(value) ? "-0x0p+0" : "0x0p+0");
  else
    os << (decimal ? fmt::format("{:.17g}", value)
                   : fmt::format("{:a}", value));
}

void Printer::printString(StringRef contents) {
  os << '"';
  for (char c : contents) {
    size_t escape = escapedCharacters.find(c);
    if (escape == StringRef::npos)
      os << c;
    else
      os << '\\' << escapeLetters[escape];
  }
  os << '"';
}

LogicalResult exportMIL(ModuleOp program, raw_ostream &os) {
  FailureOr<ExportedProgram> exported = exportProgram(program);
  if (failed(exported))
    return failure();
  FailureOr<std::string> text = Printer(*exported).print(program);
  if (failed(text))
    return failure();
  os << *text;
  return success();
}

} // namespace mil
