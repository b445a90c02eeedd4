//===- Terminal.cpp - Progress, where someone is watching -----------------===//

#include "tools/common/Terminal.h"

#include "llvm/Support/Process.h"

namespace mil {

ProgressLine::ProgressLine(std::string task)
    : task(std::move(task)),
      visible(llvm::sys::Process::StandardErrIsDisplayed()) {
  draw(this->task + "...");
}

ProgressLine::~ProgressLine() { draw(""); }

Progress ProgressLine::callback() {
  if (!visible)
    return nullptr;
  return [this](int64_t done, int64_t total) {
    int64_t now = 100 * done / std::max<int64_t>(total, 1);
    if (std::exchange(percent, now) != now)
      draw(fmt::format("{}... {}%", task, now));
  };
}

void ProgressLine::draw(const std::string &text) const {
  // The cursor stays at the margin, so that a warning overwrites the line.
  constexpr int width = 48;
  if (visible)
    llvm::errs() << fmt::format("{:{}}\r", text, width);
}

} // namespace mil
