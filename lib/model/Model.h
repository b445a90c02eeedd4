//===- Model.h - Opens or saves any container -----------------------------===//
//
// The container is chosen by the path: `.mil`, `.mlir`, `.mlmodelc` or
// `.mlpackage`, and for a save also `.onnx`. A model owns one context, and that
// owns the weight files.
//
// Passes edit only the IR. Whatever the container says of the interface is
// brought in line with it when it is asked for or saved.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_MODEL_H
#define MIL_LIB_MODEL_MODEL_H

#include "dialect/Ops.h"
#include "lib/onnx/Options.h"
#include "lib/package/Description.h"

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

namespace llvm {
class MemoryBuffer;
class SourceMgr;
} // namespace llvm

namespace mil {

enum class TextFormat : uint8_t { Mil, Mlir };

struct LoadOptions {
  /// Where the model's diagnostics go, with their source lines; null is
  /// standard error.
  llvm::raw_ostream *diagnostics = nullptr;
  /// Dialects to accept in `.mlir`, beside `mil` and `func`.
  const mlir::DialectRegistry *dialects = nullptr;
  /// How to read text. By default its extension or its first word decides.
  std::optional<TextFormat> format;
  /// Called before anything is read, for instance to add a diagnostic handler,
  /// which must not outlive the model. If reading fails, `onFailure` is called
  /// while the context still exists.
  std::function<void(mlir::MLIRContext &, llvm::SourceMgr &)> onContext;
  std::function<void()> onFailure;
};

/// A model of a pipeline. Stages pass features on by name.
struct Stage {
  /// `model0` and so on, unless the pipeline names them.
  std::string name;
  /// Core ML's name for the kind: `mlProgram`, `nonMaximumSuppression`,
  /// `neuralNetwork`...
  std::string kind;
  /// Null unless the stage is a program.
  mlir::ModuleOp program;
  std::optional<NmsParameters> nms;
  /// For a program, that of its default function.
  Interface interface;
};

class Model {
public:
  /// Reads and verifies a model; `-` is MIL or MLIR text on standard input.
  /// Gives null after reporting an error.
  static std::unique_ptr<Model> load(const std::filesystem::path &path,
                                     const LoadOptions &options = {});
  /// Reads MIL or MLIR text, in which `@model_path` is `folder`.
  static std::unique_ptr<Model> load(std::unique_ptr<llvm::MemoryBuffer> text,
                                     const std::filesystem::path &folder,
                                     const LoadOptions &options = {});
  ~Model();

  /// A copy whose IR can be edited apart. The two share their context, and with
  /// it the weights and the stream of diagnostics.
  std::unique_ptr<Model> clone() const;

  /// The output appears whole or not at all. The IR is left as it was.
  mlir::LogicalResult save(const std::filesystem::path &path,
                           const OnnxOptions &onnx = {});
  /// Saves any module of this model's context as a model of its own. Features
  /// that it shares with this model by name keep their description.
  mlir::LogicalResult save(mlir::ModuleOp program,
                           const std::filesystem::path &path,
                           const OnnxOptions &onnx = {});
  /// Saves such modules, which are of use only together, into one folder. No
  /// failure leaves new ones beside old ones, or the first without the rest.
  mlir::LogicalResult saveTogether(llvm::ArrayRef<mlir::ModuleOp> programs,
                                   llvm::ArrayRef<std::filesystem::path> paths,
                                   const OnnxOptions &onnx = {});

  /// Whether the model's program, description or weights came from `file`.
  bool wasReadFrom(const std::filesystem::path &file) const;

  /// Prints the text alone. References to weight files stay as they are, and
  /// weights that passes made are written in place.
  mlir::LogicalResult print(llvm::raw_ostream &stream, TextFormat format);

  /// The one program, or those of a pipeline in order.
  std::vector<mlir::ModuleOp> programs();

  bool isPipeline() const;
  /// A pipeline's stages in order, with nested pipelines flattened. Any other
  /// model is one stage.
  std::vector<Stage> stages();

  /// What a caller of the model sees: the interface of the pipeline, or of the
  /// default function.
  Interface interface();
  /// The interface of a function of one of `programs()`. Without a description
  /// in the container, it is what the IR says.
  Interface interfaceOf(mlir::func::FuncOp function);

  mlir::MLIRContext &context();
  /// Holds the text that was read.
  llvm::SourceMgr &sourceMgr();

private:
  struct Impl;
  explicit Model(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl;
};

} // namespace mil

#endif // MIL_LIB_MODEL_MODEL_H
