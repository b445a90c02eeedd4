//===- Files.cpp - Reading the files of a container -----------------------===//

#include "lib/model/Files.h"

#include "lib/support/GitLfs.h"
#include "lib/support/Limits.h"

using namespace mlir;

namespace mil {

bool isPresent(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool isFolder(const fs::path &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool staysInside(const fs::path &relative) {
  return !relative.empty() && relative.is_relative() &&
         !llvm::is_contained(relative, "..") &&
         relative.native().find('\0') == std::string::npos;
}

bool isSameFile(const fs::path &a, const fs::path &b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

static std::unique_ptr<llvm::MemoryBuffer> readBytes(const fs::path &path,
                                                     MLIRContext *context) {
  Location loc = fileLoc(context, path);
  std::error_code error;
  // Merely opening a pipe or a device can block.
  if (!fs::is_regular_file(path, error)) {
    emitError(loc, "cannot read: " +
                       (error ? error.message() : "not a regular file"));
    return nullptr;
  }
  auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (failed(reportAt(loc, checkAllocation("the file", size))))
    return nullptr;
  auto file = llvm::MemoryBuffer::getFile(path.native());
  if (!file) {
    emitError(loc, "cannot read: " + file.getError().message());
    return nullptr;
  }
  return std::move(*file);
}

std::unique_ptr<llvm::MemoryBuffer> readFile(const fs::path &path,
                                             MLIRContext *context) {
  std::unique_ptr<llvm::MemoryBuffer> file = readBytes(path, context);
  if (file && failed(reportAt(fileLoc(context, path),
                              checkNotLfsPointer(file->getBuffer()))))
    return nullptr;
  return file;
}

std::unique_ptr<llvm::MemoryBuffer> readQuietly(const fs::path &path,
                                                MLIRContext *context) {
  ScopedDiagnosticHandler quiet(context,
                                [](Diagnostic &) { return success(); });
  return readFile(path, context);
}

LogicalResult checkIsText(const llvm::MemoryBuffer &file, Location loc) {
  if (file.getBuffer().starts_with("\xFF\xFE") ||
      file.getBuffer().starts_with("\xFE\xFF"))
    return failAt(loc, "this text is UTF-16; save it as UTF-8");
  auto isControl = [](unsigned char c) {
    return c < '\t' || (c > '\r' && c < ' ');
  };
  if (llvm::count_if(file.getBuffer().take_front(256), isControl) > 4)
    return failAt(loc, "expected a program as UTF-8 text; the file is "
                       "encrypted, damaged or something else");
  return reportAt(loc, checkNotLfsPointer(file.getBuffer()));
}

LogicalResult collectSideFiles(const fs::path &folder, const fs::path &boundary,
                               function_ref<bool(const fs::path &)> isWanted,
                               SideFiles &files,
                               std::vector<std::string> &refused,
                               MLIRContext *context) {
  std::error_code error;
  fs::path root = fs::canonical(boundary, error);
  for (fs::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    fs::path relative = entry->path().lexically_relative(folder);
    std::error_code ignored;
    if (!isWanted(relative)) {
      entry.disable_recursion_pending();
    } else if (files.contains(relative) ||
               (entry->is_directory(ignored) && !entry->is_symlink(ignored))) {
      continue;
    } else if (!entry->is_regular_file(ignored) ||
               !staysInside(fs::canonical(entry->path(), ignored)
                                .lexically_relative(root))) {
      refused.push_back(relative);
    } else if (!(files[relative] = readBytes(entry->path(), context))) {
      return failure();
    }
  }
  llvm::sort(refused);
  if (error)
    return failAt(fileLoc(context, folder), "cannot read: {}", error.message());
  return success();
}

StringRef contentsOf(const SideFiles &files, const std::string &name) {
  auto file = files.find(name);
  return file == files.end() ? StringRef() : file->second->getBuffer();
}

void setContents(SideFiles &files, const std::string &name, StringRef bytes) {
  files[name] = llvm::MemoryBuffer::getMemBufferCopy(bytes);
}

} // namespace mil
