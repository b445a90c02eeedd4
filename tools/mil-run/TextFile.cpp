//===- TextFile.cpp - Writes a report -------------------------------------===//

#include "tools/mil-run/TextFile.h"

#include "lib/support/Status.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <filesystem>
#include <unistd.h>

namespace fs = llvm::sys::fs;

namespace mil {
namespace {

bool isOpenAs(const std::string &path, int descriptor) {
  fs::file_status named, open;
  return !fs::status(path, named) && !fs::status(descriptor, open) &&
         fs::equivalent(named, open);
}

std::error_code writeAll(int descriptor, const std::string &text) {
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/false);
  (stream << text).flush();
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

std::error_code writeInPlace(const std::string &path, const std::string &text) {
  int descriptor = -1;
  if (std::error_code error = fs::openFileForWrite(path, descriptor))
    return error;
  std::error_code error = writeAll(descriptor, text);
  close(descriptor);
  return error;
}

/// Replaces the file that a link names, not the link.
std::error_code replaceFile(const std::string &path, const std::string &text) {
  std::error_code error;
  std::string target = std::filesystem::weakly_canonical(path, error);
  if (error)
    return error;
  llvm::Expected<fs::TempFile> file = fs::TempFile::create(target + ".%%%%%%");
  if (!file)
    return llvm::errorToErrorCode(file.takeError());
  if ((error = writeAll(file->FD, text))) {
    llvm::consumeError(file->discard());
    return error;
  }
  return llvm::errorToErrorCode(file->keep(target));
}

} // namespace

absl::Status writeText(const std::string &path, const std::string &text) {
  llvm::outs().flush();
  std::error_code error;
  if (path == "-" || isOpenAs(path, STDOUT_FILENO))
    error = writeAll(STDOUT_FILENO, text);
  else if (isOpenAs(path, STDERR_FILENO))
    error = writeAll(STDERR_FILENO, text);
  else
    error = std::filesystem::is_other(path, error) ? writeInPlace(path, text)
                                                   : replaceFile(path, text);
  return error ? invalid("cannot write '{}': {}", path, error.message())
               : absl::OkStatus();
}

} // namespace mil
