//===- Specification.h - A model, whatever its container ------------------===//
//
// Every container is read into this tree and written from it. What we do not
// interpret stays serialised, and so comes back unchanged.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_PACKAGE_SPECIFICATION_H
#define MIL_LIB_PACKAGE_SPECIFICATION_H

#include "dialect/Ops.h"
#include "lib/package/Interface.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>
#include <memory>

namespace mil {

/// The number of the protobuf field that holds a model's parameters. Other
/// values occur too.
enum class ModelKind : uint16_t {
  PipelineClassifier = 200,
  PipelineRegressor = 201,
  Pipeline = 202,
  NeuralNetwork = 500,
  Program = 502,
  NonMaximumSuppression = 610,
};

/// Core ML's name, such as `mlProgram`.
std::string nameOf(ModelKind kind);

/// Files that a container holds beside programs and weights, by relative path.
using SideFiles = std::map<std::string, std::shared_ptr<llvm::MemoryBuffer>>;

/// Copies share their programs.
struct Specification {
  ModelKind kind = ModelKind::Program;
  /// The specification version, or 0 if the source gave none.
  int32_t version = 0;
  /// A serialised `proto::Description`.
  std::optional<std::string> description;
  /// A serialised `proto::Model` less the fields that are held apart here.
  std::string remainder;
  /// The name that a pipeline gives this stage, if any.
  std::string name;
  std::vector<Specification> stages;

  SideFiles compiledFiles;
  SideFiles packageFiles;
  /// Links among the side files that we will not copy through.
  std::vector<std::string> refusedLinks;
  /// The files of the format that this was read from, weights aside.
  std::vector<std::string> sourceFiles;

  bool isPipeline() const {
    return kind >= ModelKind::PipelineClassifier && kind <= ModelKind::Pipeline;
  }
  /// Null unless the kind is `Program`.
  mlir::ModuleOp program() const { return owner ? owner->get() : nullptr; }
  void setProgram(mlir::OwningOpRef<mlir::ModuleOp> program) {
    owner =
        std::make_shared<mlir::OwningOpRef<mlir::ModuleOp>>(std::move(program));
  }

  /// Visits this model, and then its stages in order.
  void walk(llvm::function_ref<void(Specification &)> visit);
  std::vector<mlir::ModuleOp> programs() const;

private:
  std::shared_ptr<mlir::OwningOpRef<mlir::ModuleOp>> owner;
};

/// Reads the bytes of a model.mlmodel, and verifies its programs.
mlir::FailureOr<Specification> decodeSpecification(llvm::StringRef bytes,
                                                   mlir::Location loc);
mlir::FailureOr<std::string> encodeSpecification(const Specification &model,
                                                 mlir::Location loc);

/// Nothing unless the model is such a stage and its parameters are known.
std::optional<NmsParameters> nmsParametersOf(const Specification &model);

} // namespace mil

#endif // MIL_LIB_PACKAGE_SPECIFICATION_H
