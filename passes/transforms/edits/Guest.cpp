//===- Guest.cpp - Another model, brought into this one's context ---------===//

#include "passes/transforms/edits/Guest.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "lib/model/Blobs.h"
#include "lib/model/Containers.h"
#include "lib/model/OpenModels.h"
#include "lib/package/DescriptionEdits.h"
#include "lib/package/Report.h"
#include "lib/weights/WeightStore.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace mil {

static absl::StatusOr<BlobRef> copyWeight(BlobAttr blob, WeightStore &source) {
  auto type = cast<RankedTensorType>(blob.getType());
  absl::StatusOr<Tensor> tensor =
      source.read(blob.getPath().getValue(), blob.getOffset(), *toDType(type),
                  type.getShape().vec());
  MIL_RETURN_IF_ERROR(tensor.status());
  absl::StatusOr<BlobRef> copy = weightsOf(blob.getContext()).add(*tensor);
  source.release(*tensor);
  return copy;
}

static LogicalResult copyWeights(ModuleOp program, WeightStore &source,
                                 Location loc) {
  MLIRContext *context = program.getContext();
  absl::Status status;
  mapBlobs(program, [&](BlobAttr blob) {
    absl::StatusOr<BlobRef> copy = copyWeight(blob, source);
    status.Update(copy.status());
    return copy.ok() ? BlobAttr::get(context, blob.getType(),
                                     StringAttr::get(context, copy->path),
                                     copy->offset)
                     : blob;
  });
  return reportAt(loc, status);
}

FailureOr<Specification> readGuest(StringRef path, MLIRContext *context) {
  Location loc = fileLoc(context, path.str());
  std::string complaints;
  llvm::raw_string_ostream diagnostics(complaints);
  std::unique_ptr<Model> model =
      Model::load(path.str(), {.diagnostics = &diagnostics});
  if (!model)
    return failAt(UnknownLoc::get(context), "cannot read the other model:\n{}",
                  StringRef(complaints).rtrim());
  if (model->isPipeline())
    return failAt(loc, "this is a pipeline; expected a single program");
  ModuleOp original = model->programs().front();
  auto functions = original.getOps<func::FuncOp>();
  if (isLowered(original) || functions.empty() ||
      llvm::any_of(functions, [](func::FuncOp function) {
        return !function.getBody().hasOneBlock();
      }))
    return failAt(loc, "expected functions of MIL ops");

  std::string bytecode;
  llvm::raw_string_ostream stream(bytecode);
  if (failed(writeBytecodeToFile(original, stream)))
    return failAt(loc, "cannot copy the program");
  OwningOpRef<ModuleOp> copy =
      parseSourceString<ModuleOp>(bytecode, ParserConfig(context));
  if (!copy || failed(copyWeights(*copy, weightsOf(&model->context()), loc)))
    return failure();
  Specification guest;
  guest.description = modelHolding(original)->description;
  guest.setProgram(std::move(copy));
  settleDescriptions(guest, loc);
  return guest;
}

} // namespace mil
