//===- Base.td - The dialect and the schema of its ops -------*- tablegen -*-===//
//
// An op lists its parameters once, under MIL's names. That list gives its ODS
// operands, its typed accessors, and the `OpSchema` that drives its syntax, its
// verifier, the importers and the exporters.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_BASE_TD
#define MIL_DIALECT_BASE_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MIL_Dialect : Dialect {
  let name = "mil";
  let cppNamespace = "::mil";
  let summary = "Core ML's Model Intermediate Language";
  let dependentDialects = ["::mlir::func::FuncDialect"];
  let hasCanonicalizer = 1;
  let hasConstantMaterializer = 1;
  let hasNonDefaultDestructor = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    /// The files behind this context's `#mil.blob` attributes.
    WeightStore &getWeights() { return *weights; }

  private:
    void registerAttributes();
    void registerTypes();

    std::shared_ptr<WeightStore> weights;
  }];
}

def MIL_OpInterface : OpInterface<"MILOp"> {
  let cppNamespace = "::mil";
  let description = "An op of the MIL language, described by a schema.";
  let methods = [
    StaticInterfaceMethod<"The op's parameters and opsets.",
                          "const ::mil::OpSchema &", "getSchema">,
    InterfaceMethod<"Checks the op's constraints and gives its result types.",
                    "::llvm::LogicalResult", "inferTypes",
                    (ins "::mil::TypeInference &":$infer)>,
  ];
  let verify = "return ::mil::verifyAgainstSchema($_op);";
  let verifyWithRegions = 1;
}

class MIL_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::mil";
}
def MIL_Elementwise : MIL_Trait<"Elementwise">;
def MIL_Constexpr : MIL_Trait<"Constexpr">;

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

// The fields are those of `ParamSchema`. `valueType` is what the typed accessor
// returns, and `default` is a C++ expression of that type.
class MIL_Param<string name_, string kind_, string types_, string valueType_,
                string default_, bit optional_, bit variadic_, bit constant_,
                string var_, string since_, string until_> {
  string name = name_;
  string kind = kind_;
  string types = types_;
  string valueType = valueType_;
  string default = default_;
  bit optional = !or(optional_, !not(!empty(default_)));
  bit variadic = variadic_;
  bit constant = constant_;
  string var = var_;
  string since = since_;
  string until = until_;

  string camelName = !foldl("_" # name_,
      ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m",
       "n", "o", "p", "q", "r", "s", "t", "u", "v", "w", "x", "y", "z"],
      text, letter, !subst("_" # letter, !toupper(letter), text));
}

// A tensor operand. `types` names element types with spaces between, and
// `ios17:int8` one that a later opset added. Parameters with the same `var`
// have the same element type.
class Data<string name, string types, string var = "", bit optional = 0,
           bit variadic = 0, bit constant = 0, string since = "ios15",
           string until = "">
    : MIL_Param<name, "Tensor", types, "", "", optional, variadic, constant,
                var, since, until>;

// An operand of any type, lists included.
class Any<string name, bit variadic = 0, bit optional = 0>
    : MIL_Param<name, "Any", "", "", "", optional, variadic, 0, "", "ios15", "">;
class List<string name>
    : MIL_Param<name, "List", "", "", "", 0, 0, 0, "", "ios15", "">;
class State<string name>
    : MIL_Param<name, "State", "", "", "", 0, 0, 0, "", "ios15", "">;

// The rest have a typed accessor: `Int<"axis">` gives `getAxisValue()`, which
// holds the constant, or the default if the operand is absent, or nothing.
class Int<string name, string default = "", bit optional = 0, bit constant = 1,
          string types = "int32", string since = "ios15", string until = "">
    : MIL_Param<name, "Int", types, "int64_t", default, optional, 0, constant,
                "", since, until>;
class Ints<string name, string default = "", bit optional = 0, bit constant = 1,
           string types = "int32", string since = "ios15", string until = "">
    : MIL_Param<name, "Ints", types, "::llvm::SmallVector<int64_t>", default,
                optional, 0, constant, "", since, until>;
class Float<string name, string default = "", bit optional = 0,
            bit constant = 1, string types = "fp16 fp32", string var = "",
            string since = "ios15", string until = "">
    : MIL_Param<name, "Float", types, "double", default, optional, 0, constant,
                var, since, until>;
class Bool<string name, string default = "", bit optional = 0, bit constant = 1,
           string since = "ios15", string until = "">
    : MIL_Param<name, "Bool", "bool", "bool", default, optional, 0, constant,
                "", since, until>;
class Bools<string name, bit optional = 0, string since = "ios15",
            string until = "">
    : MIL_Param<name, "Bools", "bool", "::llvm::SmallVector<bool>", "",
                optional, 0, 1, "", since, until>;
class Str<string name, string default = "", bit optional = 0,
          string since = "ios15", string until = "">
    : MIL_Param<name, "String", "string", "::llvm::StringRef",
                !if(!empty(default), "", "\"" # default # "\""), optional, 0, 1,
                "", since, until>;

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

class MIL_Accessor<MIL_Param p> {
  string text = !if(!empty(p.valueType), "",
      "std::optional<" # p.valueType # "> get" # p.camelName # "Value() {\n"
      # !if(!empty(p.default), "",
            "  if (!get" # p.camelName # "())\n    return " # p.valueType
            # "(" # p.default # ");\n")
      # "  return ::mil::match" # p.kind # "(get" # p.camelName # "());\n}\n");
}

class MIL_SchemaRow<MIL_Param p> {
  string text = "{\"" # p.name # "\", ::mil::ParamKind::" # p.kind # ", \""
      # p.types # "\", \"" # p.var # "\", R\"(" # p.default # ")\", "
      # !interleave(!foreach(flag, [p.optional, p.variadic, p.constant],
                             !if(flag, "true", "false")), ", ")
      # ", ::mil::Opset::" # p.since # ", ::mil::Opset::"
      # !if(!empty(p.until), "Future", p.until) # "}";
}

// `opsets` lists the opset that introduced the op, then each that revised it.
class MIL_Op<string mnemonic, list<MIL_Param> params,
             list<string> opsets = ["ios15"], list<Trait> traits = [Pure]>
    : Op<MIL_Dialect, mnemonic, !listconcat(traits, [MIL_OpInterface],
         !if(!gt(!size(!filter(p, params, !or(p.optional, p.variadic))), 1),
             [AttrSizedOperandSegments], []<Trait>))> {
  list<MIL_Param> parameters = params;
  list<string> revisions = opsets;
  code extraDeclarations = "";

  let arguments = !dag(ins,
      !foreach(p, params, !cond(
          p.variadic: !cast<TypeConstraint>(Variadic<AnyType>),
          p.optional: !cast<TypeConstraint>(Optional<AnyType>),
          true: !cast<TypeConstraint>(AnyType))),
      !foreach(p, params, p.name));
  let results = (outs AnyType:$result);

  // `mil::Builder` creates every op, so ODS's builders would only slow the build.
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types,
                                 "::llvm::ArrayRef<::mil::Argument>":$arguments),
      "::mil::addArguments($_state, getSchema(), arguments); $_state.addTypes(types);">];
  let hasCustomAssemblyFormat = 1;

  let extraClassDeclaration = [{
    static const ::mil::OpSchema &getSchema();
    ::llvm::LogicalResult inferTypes(::mil::TypeInference &infer);
  }] # !interleave(!foreach(p, params, MIL_Accessor<p>.text), "")
     # extraDeclarations;

  let extraClassDefinition = [{
    const ::mil::OpSchema &$cppClass::getSchema() {
      static const ::mil::OpSchema schema{"}] # mnemonic # "\", {"
    # !interleave(!foreach(p, params, MIL_SchemaRow<p>.text), ",\n") # "}, {"
    # !interleave(!foreach(o, opsets, "::mil::Opset::" # o), ", ") # [{}};
      return schema;
    }
    ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser &parser,
                                         ::mlir::OperationState &state) {
      return ::mil::parseWithSchema(parser, state, getSchema());
    }
    void $cppClass::print(::mlir::OpAsmPrinter &printer) {
      ::mil::printWithSchema(printer, *this);
    }
  }];
}

#endif // MIL_DIALECT_BASE_TD
