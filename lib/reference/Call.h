//===- Call.h - One op with the values of its operands --------------------===//
//
// A definition may rely on what the verifier has checked: ranks, element types
// and constant parameters. It checks extents and everything else that is known
// only at run time.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_REFERENCE_CALL_H
#define MIL_LIB_REFERENCE_CALL_H

#include "dialect/Types.h"
#include "lib/support/Status.h"
#include "llvm/ADT/StringMap.h"

namespace mil::reference {

class Call {
public:
  Call(mlir::Operation *op, llvm::ArrayRef<Tensor> operands)
      : op(op), operands(operands) {}

  mlir::Operation *getOp() const { return op; }
  Opset opset() const;

  bool has(llvm::StringRef name) const { return !tensors(name).empty(); }
  llvm::ArrayRef<Tensor> tensors(llvm::StringRef name) const;
  /// The operand as it is held, or no tensor if it is absent.
  Tensor tensor(llvm::StringRef name) const;
  /// The operand in fp32, or no tensor if it is absent.
  Tensor floats(llvm::StringRef name) const;
  /// The operand in fp32 if it holds floats, and else in int32.
  Tensor numbers(llvm::StringRef name) const;
  /// The elements of an operand, or none if it is absent.
  Shape integers(llvm::StringRef name) const;

  /// A scalar operand. An absent one has the schema's default, or else zero.
  int64_t integer(llvm::StringRef name) const;
  float number(llvm::StringRef name) const;
  bool flag(llvm::StringRef name) const;
  llvm::StringRef text(llvm::StringRef name) const;
  int64_t axis(llvm::StringRef name, int64_t rank) const {
    return positiveAxis(integer(name), rank);
  }
  /// In rising order, counted from the front. Absent means every axis.
  Shape axes(llvm::StringRef name, int64_t rank) const;

  mlir::Value value(llvm::StringRef name) const;
  DType resultType(unsigned index = 0) const;

  /// Reports an error at the op, and gives no tensor.
  template <typename... Args>
  Tensor error(fmt::format_string<Args...> format, Args &&...args) const {
    report(fmt::format(format, std::forward<Args>(args)...));
    return {};
  }

  // These report why they give false, or no tensor.

  template <typename T>
  std::optional<T> check(absl::StatusOr<T> result) const {
    if (result.ok())
      return *std::move(result);
    report(messageOf(result.status()));
    return std::nullopt;
  }
  /// Whether an operand is absent or has this shape.
  bool expectShape(llvm::StringRef name, const Shape &shape) const;
  /// Whether an operand is absent or has this many elements.
  bool expectSize(llvm::StringRef name, int64_t size) const;
  /// Whether the limits allow such a tensor.
  bool mayAllocate(DType type, const Shape &shape) const;
  Tensor allocate(DType type, const Shape &shape) const;
  /// The shape that all of `shapes` broadcast to.
  std::optional<Shape> broadcast(llvm::ArrayRef<Shape> shapes) const;

private:
  llvm::StringRef defaultOf(llvm::StringRef name) const;
  void report(const std::string &message) const;

  mlir::Operation *op;
  llvm::ArrayRef<Tensor> operands;
};

/// What a definition gives. It has failed if any of them is no tensor.
struct Results {
  Results() : Results(Tensor()) {}
  Results(Tensor tensor) : tensors{std::move(tensor)} {}
  Results(std::vector<Tensor> tensors) : tensors(std::move(tensors)) {}

  std::vector<Tensor> tensors;
};

/// Results may be held in wider types than they are declared with.
using Definition = Results (*)(const Call &);
using DefinitionTable = llvm::StringMap<Definition>;

void addActivations(DefinitionTable &table);
void addCompression(DefinitionTable &table);
void addConvolutions(DefinitionTable &table);
void addCreation(DefinitionTable &table);
void addElementwise(DefinitionTable &table);
void addGatherScatter(DefinitionTable &table);
void addImages(DefinitionTable &table);
void addLinear(DefinitionTable &table);
void addNormalizations(DefinitionTable &table);
void addRandom(DefinitionTable &table);
void addRearrangements(DefinitionTable &table);
void addRecurrent(DefinitionTable &table);
void addReductions(DefinitionTable &table);
void addReshapes(DefinitionTable &table);
void addSlices(DefinitionTable &table);
void addSorting(DefinitionTable &table);

/// Runs the definition of an op on tensors. Results declared fp16 may be fp32.
mlir::FailureOr<std::vector<Tensor>> define(mlir::Operation *op,
                                            llvm::ArrayRef<Tensor> operands);

/// Checks a run-time shape against the type that `value` is declared with.
llvm::LogicalResult checkDeclaredShape(mlir::Operation *op, mlir::Value value,
                                       const Tensor &tensor);

} // namespace mil::reference

#endif // MIL_LIB_REFERENCE_CALL_H
