//===- TextFile.h - Writes a report ---------------------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_TEXTFILE_H
#define MIL_TOOLS_MIL_RUN_TEXTFILE_H

#include "absl/status/status.h"

#include <string>

namespace mil {

/// A file appears whole or not at all. `-` is standard output; it, standard
/// error, devices and pipes are written in place.
absl::Status writeText(const std::string &path, const std::string &text);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_TEXTFILE_H
