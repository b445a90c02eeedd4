//===- ChosenWeights.h - A pass's weights ---------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_CHOSENWEIGHTS_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_CHOSENWEIGHTS_H

#include "passes/transforms/compression/Encodings.h"

namespace mil {

/// An `Encoding` whose tensors have gone to the scratch weight file.
struct StoredEncoding {
  const OpSchema *op = nullptr;
  llvm::SmallVector<std::pair<llvm::StringRef, mlir::TypedAttr>> arguments;
  mlir::TypedAttr channelScales;
  int64_t bytes = 0;
  double error = 0;
};

/// Replaces a dense constant, which is erased.
void replaceWeight(mlir::Value constant, const StoredEncoding &encoding);

struct ChosenWeight {
  /// They all hold it, and will go on sharing it.
  llvm::SmallVector<mlir::Value> constants;
  ChannelLayout layout;
  Opset opset;
  /// Where weights share a name, the second is `name#2`.
  std::string name;
  /// Why it stays dense, if it must.
  std::string objection;

  std::optional<Setting> setting;
  std::optional<StoredEncoding> stored;

  /// Whether a sample reached an op that reads it.
  bool isSeen = false;
  /// How many vectors it multiplied, and their length.
  int64_t vectors = 0;
  int64_t vectorLength = 0;
  /// The relative error that it adds to their products.
  std::optional<double> outputError;

  DType type() const;
  int64_t denseBytes() const;
  /// Objects, unless every element is finite.
  mlir::LogicalResult checkFinite();
  /// Takes the setting, or objects to it.
  void choose(const Setting &wanted);
  /// Stores the encoding, or objects to it.
  mlir::LogicalResult store(const Encoding &encoding);
  /// The same with what `encode` makes of the dense weight.
  mlir::LogicalResult store(const decltype(CompressionMethod::encode) &encode);
};

/// The weights that a selection picks. With `takesTables`, or if it has names,
/// there is no objection to masks and other tables.
std::vector<ChosenWeight> chooseWeights(mlir::ModuleOp program,
                                        const Selection &selection,
                                        bool takesTables = false);

/// Fails if the function that holds the weight is too old for `what`.
mlir::LogicalResult checkOpset(const ChosenWeight &weight, llvm::StringRef what,
                               Opset needed);

/// Replaces weights with what they have stored, and prints a row for each.
class WeightTable {
public:
  struct Columns {
    bool outputError = false;
    bool setting = false;
  };

  WeightTable(mlir::MLIRContext *context, Columns columns);

  void commit(const ChosenWeight &weight);
  void printTotals();

private:
  llvm::raw_ostream &stream;
  Columns columns;
  int64_t before = 0, after = 0, compressed = 0, rows = 0;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_CHOSENWEIGHTS_H
