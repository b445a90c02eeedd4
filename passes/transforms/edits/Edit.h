//===- Edit.h - What the ready-made edits share ---------------------------===//
//
// An edit changes what a model takes and gives, so unlike a rewrite it sees the
// description too, and all the stages of a pipeline.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_EDITS_EDIT_H
#define MIL_PASSES_TRANSFORMS_EDITS_EDIT_H

#include "dialect/Builder.h"
#include "lib/model/InterfaceEdits.h"
#include "lib/package/DescriptionEdits.h"
#include "lib/package/Report.h"
#include "mlir/Pass/Pass.h"

namespace mil {

/// Adds the ops that compute one value from another.
using Adapter = llvm::function_ref<mlir::Value(Builder &, mlir::Value)>;

/// An input, state or output of one function.
struct Site {
  mlir::func::FuncOp function;
  std::string name;

  bool isInput() const { return findInput(function, name) != nullptr; }
  mlir::Value value() const;
  mlir::ModuleOp program() const;
  /// `input 'x' is tensor<fp16, [4]>`
  std::string spelled() const;

  /// Gives an input another type. Its users get what `adapt` makes of it.
  void retypeInput(mlir::Type type, Adapter adapt) const;
  /// Has an output be what `adapt` makes of it.
  void adaptOutput(Adapter adapt) const;
};

struct Edit {
  Specification &model;
  /// Those of a program, or the default one of each stage of a pipeline.
  llvm::SmallVector<mlir::func::FuncOp> functions;
  mlir::Location loc;

  /// The functions that have the feature. Fails if none does.
  mlir::FailureOr<llvm::SmallVector<Site>> find(llvm::StringRef name) const;
  /// The same, if the feature's type can change: it is a tensor of numbers, and
  /// only programs take and give it.
  mlir::FailureOr<llvm::SmallVector<Site>>
  findRetypable(llvm::StringRef name) const;
  /// The functions that give the output; with no name, the only one.
  mlir::FailureOr<llvm::SmallVector<Site>>
  findOutputs(llvm::StringRef name) const;

  /// What the description now says of a feature.
  Feature described(const Site &site) const;
  /// Takes an output from the model's callers. Later stages keep it.
  mlir::LogicalResult hideOutput(const Site &site) const;
  /// Fails for a pipeline. `what` is such as `add a function to`.
  mlir::LogicalResult checkIsProgram(llvm::StringRef what) const;
};

/// Gives null after reporting an error.
mlir::func::FuncOp findFunction(mlir::ModuleOp program, llvm::StringRef name,
                                mlir::Location loc);

using Pairs = std::vector<std::pair<std::string, std::string>>;

/// Splits entries such as `old=new`, which `form` shows. There must be one.
mlir::FailureOr<Pairs> parsePairs(llvm::ArrayRef<std::string> entries,
                                  llvm::StringRef form, mlir::Location loc);

/// A list option whose name may be left out, as in `--mil-rename="a=b c=d"`.
struct Shorthand {
  llvm::StringRef list;
  bool holdsPairs = false;
  /// The pass's one other option.
  llvm::StringRef other = "function";

  std::string expand(llvm::StringRef options) const;
};

/// Edits the model that holds `program`. A pipeline is edited once, when the
/// passes reach its first program.
mlir::LogicalResult
runEdit(mlir::ModuleOp program, llvm::StringRef function,
        llvm::function_ref<mlir::LogicalResult(Edit &)> apply);

template <typename Generated>
struct EditPass : Generated {
  using Generated::Generated;

  virtual mlir::LogicalResult apply(Edit &edit) = 0;
  virtual Shorthand shorthand() const { return {}; }

  mlir::LogicalResult
  initializeOptions(llvm::StringRef text,
                    llvm::function_ref<mlir::LogicalResult(const llvm::Twine &)>
                        onError) override {
    return mlir::Pass::initializeOptions(shorthand().expand(text), onError);
  }

  void runOnOperation() override {
    std::string function;
    if constexpr (requires { this->functionName; })
      function = this->functionName;
    if (mlir::failed(runEdit(this->getOperation(), function,
                             [&](Edit &edit) { return apply(edit); })))
      this->signalPassFailure();
  }
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EDITS_EDIT_H
