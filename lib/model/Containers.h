//===- Containers.h - Reading and writing each container ------------------===//
//
// In memory, every reference to a weight file is relative to the outer model,
// even in a pipeline's stage. The writers edit the programs that they are
// given, and stage their files for the caller to commit.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_CONTAINERS_H
#define MIL_LIB_MODEL_CONTAINERS_H

#include "lib/model/Model.h"
#include "lib/model/Staging.h"

namespace mil {

/// Whether the folder holds a `.mlmodelc`, whatever its name.
bool isCompiledModel(const fs::path &folder);
/// Whether the contents prove it, and not only the files' names.
bool isReplaceableCompiledModel(const fs::path &folder,
                                mlir::MLIRContext *context);
mlir::FailureOr<Specification> readCompiledModel(const fs::path &folder,
                                                 llvm::SourceMgr &sources,
                                                 mlir::MLIRContext *context);
mlir::LogicalResult writeCompiledModel(Specification &model, Staging &staging);

bool isPackage(const fs::path &folder);
/// Whether the manifest is a package's, and nothing foreign lies beside it.
bool isReplaceablePackage(const fs::path &folder, mlir::MLIRContext *context);
mlir::FailureOr<Specification> readPackage(const fs::path &folder,
                                           mlir::MLIRContext *context);
/// Reads a bare model.mlmodel.
mlir::FailureOr<Specification> readModelFile(const fs::path &file,
                                             mlir::MLIRContext *context);
mlir::LogicalResult writePackage(Specification &model, Staging &staging);

/// Whether a pass has taken the program out of MIL.
bool isLowered(mlir::ModuleOp program);
/// The format that the text's name or its start suggests.
TextFormat guessFormat(const llvm::MemoryBuffer &text);
/// The text must outlive the program, as diagnostics quote it.
mlir::FailureOr<Specification> readText(const llvm::MemoryBuffer &text,
                                        TextFormat format,
                                        mlir::MLIRContext *context);
mlir::FailureOr<std::string> printText(const Specification &model,
                                       TextFormat format, mlir::Location loc);
mlir::LogicalResult writeText(const Specification &model, TextFormat format,
                              Staging &staging);
/// Puts in place the text and the weights that `writeText` staged.
mlir::LogicalResult commitText(const Specification &model, TextFormat format,
                               Staging &staging);

/// Says in one line that we do not read this kind of model.
mlir::LogicalResult refuseKind(ModelKind kind, mlir::Location loc);

} // namespace mil

#endif // MIL_LIB_MODEL_CONTAINERS_H
