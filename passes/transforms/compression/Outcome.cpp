//===- Outcome.cpp - What --mil-compress made -----------------------------===//

#include "passes/transforms/compression/Outcome.h"

#include "dialect/Names.h"
#include "lib/package/Json.h"
#include "passes/analysis/Page.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/compression/Recipe.h"

namespace json = llvm::json;

namespace mil {

static std::optional<Setting> settingOf(const ChosenWeight &weight) {
  return weight.stored ? weight.setting : std::nullopt;
}

static json::Value finiteOrNull(double value) {
  return std::isfinite(value) ? json::Value(value) : json::Value(nullptr);
}

std::string describe(const OutputDamage &output) {
  const Agreement &agreement = output.agreement;
  std::string text = fmt::format(
      "output '{}': relative error {:.2e}, PSNR {:.1f} dB, cosine {:.5f}",
      output.name, agreement.relativeError(), agreement.psnr(),
      agreement.cosine());
  if (agreement.hasDistributions())
    text += fmt::format(", KL {:.3g}, top-1 {:.1f}%", agreement.divergence(),
                        100 * agreement.top1());
  return text;
}

int64_t CompressionOutcome::bytes() const {
  int64_t total = otherBytes;
  for (const ChosenWeight &weight : weights)
    total += fileBytes(weight, settingOf(weight));
  return total;
}

std::vector<std::string> CompressionOutcome::findings() const {
  std::vector<std::string> lines = {
      fmt::format("the weight file takes at most {} bytes ({})", bytes(),
                  spellBytes(bytes()))};
  for (const OutputDamage &output : damage)
    lines.push_back(fmt::format("on {} held-back sample{}, {}", heldBack,
                                heldBack == 1 ? "" : "s", describe(output)));
  return lines;
}

static json::Array curveOf(const CompressionOutcome &outcome) {
  json::Array points;
  int64_t last = 0;
  // Sizes a percent apart draw it well enough.
  for (const Offer &step : outcome.curve)
    if (int64_t bytes = outcome.otherBytes + step.bytes;
        bytes - last >= last / 100) {
      points.push_back(json::Array{bytes, toError(step.cost, outcome.metric)});
      last = bytes;
    }
  return points;
}

std::string CompressionOutcome::toJson() const {
  json::Array entries, outputs;
  for (auto [index, weight] : llvm::enumerate(weights)) {
    json::Object entry = toRecipeEntry(weight.name, settingOf(weight));
    entry["bytes"] = fileBytes(weight, settingOf(weight));
    if (!costs.empty())
      entry["cost"] = toError(costs[index], metric);
    entries.push_back(std::move(entry));
  }
  for (const auto &[name, agreement] : damage) {
    json::Object entry{
        {"name", asUtf8(name)},
        {"relative_error", finiteOrNull(agreement.relativeError())},
        {"psnr", finiteOrNull(agreement.psnr())},
        {"cosine", agreement.cosine()}};
    if (agreement.hasDistributions()) {
      entry["kl"] = finiteOrNull(agreement.divergence());
      entry["top1"] = agreement.top1();
    }
    outputs.push_back(std::move(entry));
  }
  return printJson(
      json::Object{{"weights", std::move(entries)},
                   {"bytes", bytes()},
                   {"held_back", static_cast<int64_t>(heldBack)},
                   {"outputs", std::move(outputs)},
                   {"metric", metric == Metric::Relative ? "relative" : "kl"},
                   {"curve", curveOf(*this)}});
}

std::string CompressionOutcome::toHtml() const {
  std::string unit =
      metric == Metric::Relative ? "relative error" : "KL divergence";
  Page page{.title = fmt::format("Compressed to {}", spellBytes(bytes())),
            .tolerance = INFINITY,
            .columns = {{"setting", "setting"},
                        {"bits", "bits an element", Page::Chart::Number},
                        {"bytes", "bytes", Page::Chart::Number},
                        {"error", "error of the weight", Page::Chart::Error}},
            .rowName = "weight",
            .errorTitle = "What each weight costs",
            .curve = curveOf(*this),
            .curveName = "estimated " + unit};
  if (!costs.empty())
    page.columns.push_back(
        {"cost", "cost: " + unit + " at the outputs", Page::Chart::Error});
  if (!damage.empty())
    page.point = {static_cast<double>(bytes()), errorOf(damage, metric)};
  for (const std::string &line : findings())
    page.findings.push_back(asUtf8(llvm::StringRef(line).take_front().upper() +
                                   line.substr(1) + "."));
  for (auto [index, weight] : llvm::enumerate(weights)) {
    int64_t size = weight.stored ? weight.stored->bytes : weight.denseBytes();
    json::Object row{
        {"name", asUtf8(weight.name)},
        {"setting", weight.stored ? spell(*weight.setting) : "dense"},
        {"bits",
         std::round(800 * static_cast<double>(size) /
                    static_cast<double>(elementCount(weight.layout.shape))) /
             100},
        {"bytes", size},
        {"error", weight.stored ? weight.stored->error : 0}};
    if (!costs.empty())
      row["cost"] = toError(costs[index], metric);
    page.rows.push_back(std::move(row));
  }
  return renderPage(std::move(page));
}

} // namespace mil
