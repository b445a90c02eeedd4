//===- Main.cpp - Runs a model on the CPU ---------------------------------===//

#include "lib/support/Status.h"
#include "lib/tensor/Npz.h"
#include "tools/mil-run/Inputs.h"
#include "tools/mil-run/Summary.h"

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/WithColor.h"

#include <chrono>
#include <ctime>

using namespace mil;

namespace {

using Clock = std::chrono::steady_clock;

absl::Status writeReport(const std::string &path, llvm::json::Object report) {
  if (llvm::Error error = llvm::writeToOutput(path, [&](llvm::raw_ostream &os) {
        llvm::json::OStream(os, 2).value(std::move(report));
        os << '\n';
        return llvm::Error::success();
      }))
    return invalid("cannot write {}", llvm::toString(std::move(error)));
  return absl::OkStatus();
}

absl::Status run(const Flags &flags, Clock::time_point start) {
  absl::StatusOr<InputFiles> files = readInputFiles(flags);
  MIL_RETURN_IF_ERROR(files.status());
  auto engine = Engine::load(flags.models, flags.engine);
  MIL_RETURN_IF_ERROR(engine.status());
  auto samples = makeSamples(*std::move(files), **engine, flags);
  MIL_RETURN_IF_ERROR(samples.status());
  double compileMs =
      std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  llvm::json::Object report{{"compile_ms", compileMs}};

  absl::StatusOr<TensorMap> outputs;
  if (flags.benchmark) {
    auto times = benchmark(**engine, samples->front(), flags.benchmark);
    MIL_RETURN_IF_ERROR(times.status());
    outputs = std::move(times->outputs);
    report["median_ms"] = times->medianMilliseconds;
    report["min_ms"] = times->minMilliseconds;
    llvm::outs() << fmt::format(
        "start-up {:.0f} ms; {} calls: median {:.3f} ms, min {:.3f} ms\n",
        compileMs, flags.benchmark, times->medianMilliseconds,
        times->minMilliseconds);
  } else {
    outputs = runSample(**engine, samples->front());
    MIL_RETURN_IF_ERROR(outputs.status());
  }
  if (flags.outputs.empty())
    llvm::outs() << summarize(**engine, *outputs);
  else
    MIL_RETURN_IF_ERROR(writeNpz(flags.outputs, *outputs));
  return flags.report.empty() ? absl::OkStatus()
                              : writeReport(flags.report, std::move(report));
}

} // namespace

int main(int argc, char **argv) {
  // The processor time so far went into loading the libraries.
  Clock::time_point start =
      Clock::now() -
      std::chrono::microseconds(std::clock() * 1'000'000 / CLOCKS_PER_SEC);
  llvm::InitLLVM llvm(argc, argv);
  absl::StatusOr<Flags> flags = parseFlags(argc, argv);
  absl::Status status = flags.ok() ? run(*flags, start) : flags.status();
  if (status.ok())
    return 0;
  llvm::outs().flush();
  if (!holdsDiagnostics(status))
    llvm::WithColor::error(llvm::errs(), "mil-run");
  llvm::errs() << messageOf(status) << '\n';
  return 1;
}
