//===- Terminal.h - Progress, where someone is watching -------------------===//

#ifndef MIL_TOOLS_COMMON_TERMINAL_H
#define MIL_TOOLS_COMMON_TERMINAL_H

#include "lib/engine/Sample.h"

namespace mil {

/// A line on standard error, if that is a terminal. It is erased at the end.
class ProgressLine {
public:
  explicit ProgressLine(std::string task);
  ~ProgressLine();
  ProgressLine(const ProgressLine &) = delete;

  /// Null if nothing is shown. It must not outlive the line.
  Progress callback();

private:
  void draw(const std::string &text) const;

  std::string task;
  bool visible;
  int64_t percent = -1;
};

} // namespace mil

#endif // MIL_TOOLS_COMMON_TERMINAL_H
