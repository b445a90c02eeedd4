//===- ValueNames.h - Unique, valid names for a function's values ---------===//
//
// A value keeps the name in its location unless that is invalid or taken.
// Blocks that cannot see each other may use the same names, as in MIL.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_INTERCHANGE_VALUENAMES_H
#define MIL_LIB_INTERCHANGE_VALUENAMES_H

#include "dialect/Ops.h"
#include "llvm/ADT/StringSet.h"

#include <vector>

namespace mil {

class ValueNames {
public:
  explicit ValueNames(mlir::func::FuncOp function) : function(function) {}

  /// Keeps `name` for the interface.
  void reserve(llvm::StringRef name) { visible.insert(name); }
  /// Gives `value` a name that was reserved.
  void assign(mlir::Value value, llvm::StringRef name) { names[value] = name; }

  /// Names `value`, unless it has been assigned a name, and gives the name.
  llvm::StringRef define(mlir::Value value);
  /// Empty if the value has not been named.
  llvm::StringRef lookup(mlir::Value value) const {
    return names.lookup(value);
  }

  /// What is defined between these two calls is not visible after them.
  size_t enterBlock() const { return defined.size(); }
  void leaveBlock(size_t mark);

private:
  std::string stemOf(mlir::Value value) const;
  llvm::StringRef invent(llvm::StringRef stem);

  mlir::func::FuncOp function;
  llvm::DenseMap<mlir::Value, llvm::StringRef> names;
  llvm::DenseSet<llvm::StringRef> visible;
  std::vector<llvm::StringRef> defined;
  /// Every name of the function, so that an invented one displaces none that
  /// comes later. Filled on first need.
  llvm::DenseSet<llvm::StringRef> taken;
  llvm::StringMap<unsigned> nextSuffix;
};

} // namespace mil

#endif // MIL_LIB_INTERCHANGE_VALUENAMES_H
