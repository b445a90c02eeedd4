//===- Reports.h - Findings as text, JSON and a web page ------------------===//
//
// Text is short and ranked. JSON has everything, with null for a number that is
// not finite. A page is one file that loads nothing else.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_ENGINE_REPORT_REPORTS_H
#define MIL_LIB_ENGINE_REPORT_REPORTS_H

#include "lib/engine/Compare.h"
#include "lib/engine/DriftReport.h"
#include "lib/engine/Profile.h"

#include "llvm/Support/JSON.h"

namespace mil {

std::string toText(const DriftReport &report);
llvm::json::Object toJson(const DriftReport &report);
std::string toHtml(const DriftReport &report, const std::string &title);

std::string toText(const Comparison &comparison);
llvm::json::Object toJson(const Comparison &comparison);
std::string toHtml(const Comparison &comparison, const std::string &title);

std::string toText(const Profile &profile);
llvm::json::Object toJson(const Profile &profile);
/// In the Trace Event format, which Perfetto and Chrome open.
llvm::json::Object toTrace(const Profile &profile);

} // namespace mil

#endif // MIL_LIB_ENGINE_REPORT_REPORTS_H
