//===- Staging.h - Output that appears whole or not at all ----------------===//
//
// Output is written in a hidden folder beside its destination, and then renamed
// into place. A folder that a killed process left is removed by the next save
// to the same destination.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_STAGING_H
#define MIL_LIB_MODEL_STAGING_H

#include "lib/model/Files.h"

namespace mil {

class Staging {
public:
  /// Gives null after reporting an error.
  static std::unique_ptr<Staging> create(const fs::path &target,
                                         mlir::MLIRContext *context);
  ~Staging();
  Staging(const Staging &) = delete;
  Staging &operator=(const Staging &) = delete;

  /// The target's name. Staged paths are relative to the folder that holds it.
  fs::path name() const { return target.filename(); }
  fs::path destinationOf(const fs::path &staged) const {
    return target.parent_path() / staged;
  }
  /// Errors are reported at the target, which is what the user named.
  mlir::Location loc() const { return location; }

  /// Where to write a staged file. Its folders exist afterwards.
  mlir::FailureOr<fs::path> prepare(const fs::path &staged);
  mlir::LogicalResult write(const fs::path &staged, llvm::StringRef bytes);
  mlir::LogicalResult write(const fs::path &staged, const SideFiles &files);
  /// Stages a file under a second name.
  mlir::LogicalResult duplicate(const fs::path &staged, const fs::path &copy);

  /// Moves a staged file or folder into place as `name`, replacing what is
  /// there in one step.
  mlir::LogicalResult commit(const fs::path &staged, const fs::path &name);
  mlir::LogicalResult commit() { return commit(name(), name()); }
  /// Commits targets in one folder that are of use only together. Old and new
  /// ones are never there at once, and the first is there only with all the
  /// rest. An error brings the old ones back.
  static mlir::LogicalResult commitTogether(llvm::ArrayRef<Staging *> all);

  /// Keeps other saves to the same target from coming between `commits`.
  mlir::LogicalResult inTurn(llvm::function_ref<mlir::LogicalResult()> commits);

  /// A staged file that goes beside the target, if any.
  fs::path companion;

private:
  Staging(fs::path target, fs::path folder, int lock, mlir::Location location)
      : target(std::move(target)), folder(std::move(folder)), lock(lock),
        location(location) {}
  mlir::LogicalResult check(std::error_code error) const;

  fs::path target;
  fs::path folder;
  /// Held while the folder is in use.
  int lock;
  mlir::Location location;
};

} // namespace mil

#endif // MIL_LIB_MODEL_STAGING_H
