//===- PassProgress.cpp - Shows how far a long pass has got ---------------===//

#include "tools/mil-opt/PassProgress.h"

#include "tools/common/Terminal.h"

#include <chrono>

namespace mil {

static TaskProgress showOnTerminal() {
  auto line = std::make_shared<std::optional<ProgressLine>>();
  return [line, shown = std::string()](llvm::StringRef task, int64_t done,
                                       int64_t total) mutable {
    if (done >= total)
      return line->reset();
    if (std::exchange(shown, task.str()) != task || !*line)
      line->emplace(shown);
    if (Progress update = (*line)->callback())
      update(done, total);
  };
}

static TaskProgress showInLog() {
  using Clock = std::chrono::steady_clock;
  return [last = Clock::now()](llvm::StringRef task, int64_t done,
                               int64_t total) mutable {
    if (done >= total || Clock::now() - last < std::chrono::seconds(30))
      return;
    last = Clock::now();
    llvm::errs() << fmt::format("{}... {}%\n", task, 100 * done / total);
  };
}

TaskProgress showPassProgress() {
  return llvm::errs().is_displayed() ? showOnTerminal() : showInLog();
}

} // namespace mil
