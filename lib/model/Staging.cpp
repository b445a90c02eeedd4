//===- Staging.cpp - Output that appears whole or not at all --------------===//

#include "lib/model/Staging.h"

#include "absl/cleanup/cleanup.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <cstdio>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace mlir;

namespace mil {

/// Gives each of two paths the other's content, in one step.
static bool swapPaths(const fs::path &a, const fs::path &b) {
#ifdef __APPLE__
  return renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
#else
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) ==
         0;
#endif
}

/// Removes a tree, read-only folders included, without following links.
static void removeTree(const fs::path &path) {
  std::error_code error;
  if (fs::is_directory(fs::symlink_status(path, error))) {
    fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, error);
    for (fs::directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error))
      removeTree(entry->path());
  }
  fs::remove(path, error);
}

static int openFolder(const fs::path &path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/// The kernel drops a lock when its process dies, so a free one marks a folder
/// that nobody will finish.
static void removeAbandoned(const fs::path &parent, StringRef prefix) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!StringRef(entry->path().filename().native()).starts_with(prefix))
      continue;
    if (int lock = openFolder(entry->path()); lock >= 0) {
      if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        removeTree(entry->path());
      close(lock);
    }
  }
}

/// A hash, since the target's own name may be as long as names can be.
static std::string prefixFor(const fs::path &target) {
  return fmt::format(".mil-partial-{:016x}-",
                     llvm::xxh3_64bits(target.filename().native()));
}

std::unique_ptr<Staging> Staging::create(const fs::path &target,
                                         MLIRContext *context) {
  Location loc = fileLoc(context, target);
  fs::path parent = target.has_parent_path() ? target.parent_path() : ".";
  std::string prefix = prefixFor(target);
  removeAbandoned(parent, prefix);

  while (true) {
    std::string folder = parent / (prefix + "XXXXXX");
    int lock = mkdtemp(folder.data()) ? openFolder(folder) : -1;
    if (lock < 0) {
      emitError(loc, fmt::format("cannot write in '{}': {}", parent.native(),
                                 llvm::errnoAsErrorCode().message()));
      return nullptr;
    }
    // Until it is locked, another save may take the folder for abandoned.
    flock(lock, LOCK_EX);
    if (isFolder(folder))
      return std::unique_ptr<Staging>(new Staging(target, folder, lock, loc));
    close(lock);
  }
}

Staging::~Staging() {
  removeTree(folder);
  close(lock);
}

LogicalResult Staging::check(std::error_code error) const {
  return error ? failAt(location, "cannot write: {}", error.message())
               : success();
}

FailureOr<fs::path> Staging::prepare(const fs::path &staged) {
  fs::path path = folder / staged;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (failed(check(error)))
    return failure();
  return path;
}

LogicalResult Staging::write(const fs::path &staged, StringRef bytes) {
  FailureOr<fs::path> path = prepare(staged);
  if (failed(path))
    return failure();
  // A side file must never take the place of one that we wrote.
  std::error_code error;
  llvm::raw_fd_ostream stream(path->native(), error,
                              llvm::sys::fs::CD_CreateNew);
  if (error)
    return check(error);
  stream << bytes;
  stream.close();
  error = stream.error();
  stream.clear_error();
  return check(error);
}

LogicalResult Staging::write(const fs::path &staged, const SideFiles &files) {
  return success(llvm::all_of(files, [&](const SideFiles::value_type &file) {
    return succeeded(write(staged / file.first, file.second->getBuffer()));
  }));
}

LogicalResult Staging::duplicate(const fs::path &staged, const fs::path &copy) {
  std::error_code error;
  fs::create_hard_link(folder / staged, folder / copy, error);
  if (error)
    fs::copy_file(folder / staged, folder / copy, error);
  return check(error);
}

LogicalResult Staging::commit(const fs::path &staged, const fs::path &name) {
  fs::path from = folder / staged;
  fs::path to = destinationOf(name);
  std::error_code error;
  if (!isFolder(from) || !isPresent(to)) {
    fs::rename(from, to, error);
    return check(error);
  }
  // The old model lands in the staging folder, and goes with it.
  if (swapPaths(from, to))
    return success();

  // Some file systems cannot exchange.
  return commitTogether(this);
}

LogicalResult Staging::inTurn(function_ref<LogicalResult()> commits) {
  fs::path turn = destinationOf(prefixFor(target) + "turn");
  while (true) {
    if (mkdir(turn.c_str(), S_IRWXU) != 0 && errno != EEXIST)
      return check(llvm::errnoAsErrorCode());
    int held = openFolder(turn);
    if (held < 0 && errno == ENOENT)
      continue;
    if (held < 0)
      return check(llvm::errnoAsErrorCode());
    absl::Cleanup closer = [&] { close(held); };
    flock(held, LOCK_EX);
    // The save before us removes the folder that we waited on.
    struct stat locked, named;
    if (fstat(held, &locked) != 0 || stat(turn.c_str(), &named) != 0 ||
        locked.st_ino != named.st_ino)
      continue;
    LogicalResult result = commits();
    rmdir(turn.c_str());
    return result;
  }
}

LogicalResult Staging::commitTogether(ArrayRef<Staging *> all) {
  if (all.empty())
    return success();
  // If we are killed, the old output survives here, where no save removes it.
  std::string aside = all.front()->destinationOf("mil-replaced-XXXXXX");
  if (!mkdtemp(aside.data()))
    return all.front()->check(llvm::errnoAsErrorCode());

  struct Move {
    Staging *staging;
    fs::path from, to;
  };
  std::vector<Move> moves, arrivals;
  for (Staging *staging : all) {
    for (const fs::path &name : {staging->name(), staging->companion}) {
      if (name.empty())
        continue;
      fs::path place = staging->destinationOf(name);
      if (std::error_code ignored;
          fs::exists(fs::symlink_status(place, ignored)))
        moves.push_back({staging, place, aside / name});
      arrivals.push_back({staging, staging->folder / name, place});
    }
  }
  llvm::append_range(moves, llvm::reverse(arrivals));

  for (auto [index, move] : llvm::enumerate(moves)) {
    std::error_code error;
    fs::rename(move.from, move.to, error);
    if (!error)
      continue;
    std::error_code undoError;
    for (size_t done = index; done > 0 && !undoError; --done)
      fs::rename(moves[done - 1].to, moves[done - 1].from, undoError);
    if (undoError)
      return failAt(move.staging->loc(),
                    "cannot write: {}; what was there is now in '{}'",
                    error.message(), aside);
    fs::remove(aside, undoError);
    return move.staging->check(error);
  }
  removeTree(aside);
  return success();
}

} // namespace mil
