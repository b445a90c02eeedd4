//===- DescriptionEdits.h - Changes to what a description says ------------===//
//
// Each takes an outermost model. A pipeline's stages pass features on by name,
// so there an edit reaches every description that has the name.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_PACKAGE_DESCRIPTIONEDITS_H
#define MIL_LIB_PACKAGE_DESCRIPTIONEDITS_H

#include "lib/package/Specification.h"

namespace mil {

/// Brings the descriptions in line with the IR now, with the warnings of a
/// save, so that each function has a signature of its own to edit.
void settleDescriptions(Specification &model, mlir::Location loc);

/// The stages that are not pipelines and whose descriptions have a feature of
/// this name, in order.
std::vector<const Specification *> stagesWith(const Specification &model,
                                              llvm::StringRef name);

/// One feature of a model whose descriptions are settled.
class DescribedFeature {
public:
  DescribedFeature(Specification &model, llvm::StringRef function,
                   llvm::StringRef name);

  void rename(llvm::StringRef to);
  void setSummary(llvm::StringRef summary);
  /// Changes an array's elements to those that stand for `type`'s.
  void setElements(mlir::Type type);
  /// Has it be a required image, or with `None` an array. Settling gives it its
  /// shapes.
  void setColors(ColorSpace colors);

  /// Whether a pipeline gives its callers this output of a stage.
  void setExposed(bool isExposed);

private:
  Specification &model;
  /// Empty in a pipeline.
  std::string function;
  std::string name;
};

/// Fields that are not set stay as they are.
struct MetadataEdit {
  std::optional<std::string> summary, version, author, license;
  /// An empty value removes its key.
  std::vector<std::pair<std::string, std::string>> userDefined;
};

void editMetadata(Specification &model, const MetadataEdit &edit);

/// A function of a single program, whose description is settled.
struct FunctionSource {
  const Specification *model;
  std::string function;
};

/// Replaces the signatures of `model`, which is a single program, by those of
/// the sources, each under its new name. The metadata stay.
void setSignatures(
    Specification &model,
    llvm::ArrayRef<std::pair<std::string, FunctionSource>> signatures);

/// Gives a function of `model` what `source` says of those features that
/// `names` lists, in place of what it says of them itself.
void adoptFeatures(Specification &model, llvm::StringRef function,
                   const FunctionSource &source,
                   llvm::ArrayRef<std::string> names);

} // namespace mil

#endif // MIL_LIB_PACKAGE_DESCRIPTIONEDITS_H
