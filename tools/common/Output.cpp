//===- Output.cpp - Where a tool's resulting model goes -------------------===//

#include "tools/common/Output.h"

#include "dialect/Names.h"
#include "lib/weights/WeightStore.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace mil {

ModelFlags::ModelFlags()
    : input(cl::Positional, cl::desc("<model>"), cl::init("-"),
            cl::cat(toolCategory())),
      output("o",
             cl::desc("Save as .mil, .mlir, .mlmodelc, .mlpackage or .onnx"),
             cl::value_desc("path"), cl::init("-"), cl::cat(toolCategory())),
      function("function", cl::desc("The function to save as ONNX"),
               cl::value_desc("name"), cl::cat(toolCategory())),
      precision(
          "onnx-precision", cl::desc("The arithmetic of an ONNX model"),
          cl::values(
              clEnumValN(OnnxPrecision::Declared, "declared",
                         "The program's own types (default)"),
              clEnumValN(OnnxPrecision::Fp32, "fp32",
                         "fp16 is widened, for a CPU; weights stay small")),
          cl::cat(toolCategory())),
      fusableWeights(
          "onnx-fusable-weights",
          cl::desc("Let runtimes multiply by integer weights in 8 bits"),
          cl::cat(toolCategory())),
      externalData("onnx-external-data",
                   cl::desc("Put ONNX weights in a side file, even under 2 GB"),
                   cl::cat(toolCategory())) {}

LogicalResult ModelFlags::check() const {
  for (const cl::Option *flag : std::array<const cl::Option *, 4>{
           &function, &precision, &fusableWeights, &externalData})
    if (flag->getNumOccurrences() && !StringRef(output).ends_with(".onnx"))
      return reportError(fmt::format(
          "--{} is for ONNX; expected -o to name a .onnx file", flag->ArgStr));
  return success();
}

static bool hasUnsavedWeights(ModuleOp program) {
  auto stopAtUnsaved = [](ConstOp constant) {
    auto blob = dyn_cast<BlobAttr>(constant.getVal());
    return blob && blob.getPath().getValue().starts_with(unsavedWeightPrefix)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return program.walk(stopAtUnsaved).wasInterrupted();
}

/// Prints MIL's values under their names, which MLIR takes from `NameLoc`s.
static void printWithNames(ModuleOp program, raw_ostream &os) {
  auto label = [](Value value) {
    if (StringRef name = nameOf(value); !name.empty())
      value.setLoc(NameLoc::get(StringAttr::get(value.getContext(), name)));
  };
  auto isMIL = [](Operation &op) {
    return isa_and_present<MILDialect>(op.getDialect());
  };
  OwningOpRef<ModuleOp> copy = program.clone();
  copy->walk([&](Block *block) {
    if (llvm::none_of(*block, isMIL))
      return;
    llvm::for_each(block->getArguments(), label);
    for (Operation &op : *block)
      if (isMIL(op) && op.getNumResults() != 0)
        label(op.getResult(0));
  });
  copy->print(os, OpPrintingFlags().printNameLocAsPrefix());
}

static void printBriefly(Model &model, raw_ostream &os) {
  std::vector<ModuleOp> programs = model.programs();
  if (llvm::any_of(programs, hasUnsavedWeights))
    reportWarning(
        "the text refers to new weights, which only saving with -o keeps");
  auto print = [&](ModuleOp program) {
    if (OpPrintingFlags().shouldPrintDebugInfo())
      program->print(os);
    else
      printWithNames(program, os);
  };
  llvm::interleave(programs, os, print, "// -----\n");
}

LogicalResult printModel(Model &model, PrintFormat format) {
  std::string text;
  llvm::raw_string_ostream os(text);
  if (format == PrintFormat::BriefMLIR)
    printBriefly(model, os);
  else if (failed(model.print(os, format == PrintFormat::MIL
                                      ? TextFormat::Mil
                                      : TextFormat::Mlir)))
    return failure();
  // MIL has no final newline, which only a terminal misses.
  if (llvm::outs().is_displayed() && !text.ends_with('\n'))
    text += '\n';
  llvm::outs() << text;
  return success();
}

LogicalResult writeModel(Model &model, const ModelFlags &flags,
                         PrintFormat format) {
  return flags.output == "-"
             ? printModel(model, format)
             : model.save(flags.output.getValue(), flags.onnx());
}

LogicalResult checkExtension(StringRef path, StringRef flag,
                             StringRef extension) {
  if (path == "-" || path.ends_with(extension))
    return success();
  return reportError(
      fmt::format("{} writes {} text, but -o names '{}'; without {}, the "
                  "extension of -o chooses the format",
                  flag, extension, path, flag));
}

} // namespace mil
