//===- Main.cpp - mil-random-programs -------------------------------------===//
//
// Checks seeded programs in batches, each in a process of its own, so that a
// crash or a hang is one more failure with a seed.
//
//===----------------------------------------------------------------------===//

#include "dialect/Names.h"
#include "dialect/Notices.h"
#include "dialect/Program.h"
#include "lib/support/Limits.h"
#include "lib/support/MemoryInUse.h"
#include "lib/tensor/Npz.h"
#include "lib/text/Text.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "passes/Passes.h"
#include "test/random/Checks.h"
#include "test/random/Ledger.h"
#include "test/random/Mutate.h"
#include "test/random/Shrink.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"

#include <chrono>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;
using namespace mil;
using namespace mil::random;
namespace cl = llvm::cl;
namespace fs = std::filesystem;

namespace {

enum class Kind : uint8_t { RoundTrips, Passes, Splits, Jit, Onnx };
constexpr std::array kindNames = {"round-trips", "passes", "splits", "jit",
                                  "onnx"};

struct Options {
  cl::OptionCategory category{"Random programs"};
  cl::opt<uint64_t> seed{"seed", cl::desc("The first seed"), cl::cat(category)};
  cl::opt<uint64_t> count{"count", cl::desc("How many programs"),
                          cl::init(1000), cl::cat(category)};
  cl::opt<unsigned> seconds{
      "seconds", cl::desc("Stop after this long, whatever the count"),
      cl::cat(category)};
  cl::opt<unsigned> maxFailures{"max-failures",
                                cl::desc("Stop after this many failures"),
                                cl::init(5), cl::cat(category)};
  cl::list<Kind> kinds{
      "check", cl::desc("What to check; by default everything"),
      cl::CommaSeparated, cl::cat(category),
      cl::values(clEnumValN(Kind::Passes, "passes", "Passes keep the results"),
                 clEnumValN(Kind::Splits, "splits",
                            "The parts of a split give the whole's results"),
                 clEnumValN(Kind::RoundTrips, "round-trips",
                            "Text and packages are fixed points"),
                 clEnumValN(Kind::Jit, "jit",
                            "The JIT agrees with the reference evaluator"),
                 clEnumValN(Kind::Onnx, "onnx",
                            "So does ONNX Runtime, on the export"))};
  cl::opt<std::string> judge{
      "onnx-judge",
      cl::desc("A shell command that runs test/random/onnx_judge.py; the ONNX "
               "check needs it"),
      cl::cat(category)};
  cl::opt<bool> mutants{"mutants",
                        cl::desc("Make each program odd or hostile first"),
                        cl::cat(category)};
  cl::opt<std::string> passes{"passes", cl::desc("Check only this pipeline"),
                              cl::cat(category)};
  cl::opt<std::string> plugin{"load-pass-plugin",
                              cl::desc("A library with more passes"),
                              cl::cat(category)};
  cl::opt<std::string> output{"o", cl::desc("The folder for failing programs"),
                              cl::init("random-failures"), cl::cat(category)};
  cl::opt<std::string> results{
      "save-results",
      cl::desc("Save what passes and splits make in this folder, as packages"),
      cl::cat(category)};
  cl::opt<bool> print{"print",
                      cl::desc("Print the programs, and check nothing"),
                      cl::cat(category)};

  bool wants(Kind kind) const {
    return passes.empty() && (kinds.empty() || llvm::is_contained(kinds, kind));
  }
};

/// How far a batch got. It is in memory that outlives the batch's process.
struct Progress {
  uint64_t seed;
  /// An index into the seed's checks, or -1 before the first.
  int check;
  /// For each kind of check, the programs whose numbers it compared.
  std::array<uint64_t, kindNames.size()> compared;
};

/// Runs `work` in a child process. Gives 0 if it returns true, 1 if it returns
/// false, and otherwise the negated signal that ended it.
int isolated(function_ref<bool()> work) {
  std::fflush(stdout);
  pid_t child = fork();
  if (child == 0) {
    bool passed = work();
    std::fflush(stdout);
    _exit(passed ? 0 : 1);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0)
    llvm::reportFatalInternalError("cannot start a process");
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

/// Takes a minute of computing from now for a hang, however busy the machine.
void restartWatchdog() {
  itimerval timer = {.it_value = {.tv_sec = 60}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

/// A context for programs, with its errors so far.
class Session {
public:
  Session(const Options &options, fs::path scratch)
      : options(options), scratch(std::move(scratch)),
        model(Model::load(
            llvm::MemoryBuffer::getMemBuffer(
                "program(1.3) { func main<ios18>(tensor<fp32, [1]> x) { "
                "tensor<fp32, [1]> y = relu(x = x); } -> (y); }"),
            this->scratch)) {
    Notices::of(&model->context()).reports = &llvm::nulls();
    model->context().getDiagEngine().registerHandler(
        [this](Diagnostic &diagnostic) {
          if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
            errors += "\n  " + diagnostic.str();
        });
  }

  /// Checks the seeds from `progress.seed` on, up to the first that fails.
  bool checkUntil(uint64_t end, Progress &progress,
                  function_ref<bool()> hasTime) {
    for (; progress.seed < end && hasTime(); ++progress.seed) {
      restartWatchdog();
      progress.check = -1;
      Program program = programFor(progress.seed);
      if (options.print) {
        fmt::print("// seed {}\n{}\n", progress.seed, textOf(*program.module));
        continue;
      }
      Outcome expected = expect(program);
      if (!isFair(expected) || failed(verify(*program.module))) {
        fmt::print("{}{}\n", expected.errors, errors);
        return false;
      }
      if (!options.results.empty())
        saveResults(progress);
      std::set<Kind> compared;
      for (const auto &[kind, check] : checksFor(progress.seed)) {
        ++progress.check;
        ledger().comparisons = 0;
        if (!check.run(program, expected).empty())
          return false;
        if (ledger().comparisons != 0 && compared.insert(kind).second)
          ++progress.compared[llvm::to_underlying(kind)];
      }
      errors.clear();
    }
    return true;
  }

  /// Shrinks, prints and saves a program whose check ended as `outcome`.
  void report(const Progress &progress, int outcome) {
    Check check =
        progress.check < 0
            ? Check{"the reference evaluator",
                    [](const Program &, const Outcome &) { return ""; }}
            : checksFor(progress.seed)[progress.check].second;
    fmt::print("  in {}\n", check.name);
    auto attempt = [&](const Program &program, bool explains) {
      return isolated([&] {
        restartWatchdog();
        errors.clear();
        Outcome expected = expect(program);
        std::string fault =
            isFair(expected) ? check.run(program, expected) : "";
        if (explains)
          fmt::print("  {}{}\n", fault, errors);
        return fault.empty();
      });
    };
    Program program = programFor(progress.seed);
    // Each attempt at a hang would take a minute.
    if (outcome != -SIGPROF) {
      program = shrink(std::move(program), [&](const Program &candidate) {
        return attempt(candidate, false) == outcome;
      });
      attempt(program, true);
    }
    fmt::print("{}\n", textOf(*program.module));
    save(program, fs::path(options.output.getValue()) /
                      fmt::format("seed-{}", progress.seed));
  }

private:
  Program programFor(uint64_t seed) {
    limits() = {};
    Program program = generate(&model->context(), seed);
    if (!options.mutants)
      return program;
    // Mutants often ask for all that they can get.
    limits().allocationBytes = bytesInUse() + (int64_t{4} << 20);
    limits().loopTrips = 200;
    return mutate(std::move(program), seed);
  }

  /// Recipes keep only the ops that run and are well conditioned.
  Outcome expect(const Program &program) const {
    Outcome expected =
        options.mutants ? expectationOf(program) : runReference(program);
    expected.mayBeRefused = options.mutants;
    return expected;
  }
  bool isFair(const Outcome &expected) const {
    return options.mutants || succeeded(expected.results);
  }

  std::vector<std::pair<Kind, Check>> checksFor(uint64_t seed) {
    std::vector<std::pair<Kind, Check>> checks;
    auto add = [&](Kind kind, ArrayRef<Check> some) {
      for (const Check &check : some)
        checks.emplace_back(kind, check);
    };
    if (!options.passes.empty())
      add(Kind::Passes, passCheck(options.passes));
    if (options.wants(Kind::RoundTrips))
      add(Kind::RoundTrips, roundTripChecks(seed, *model, scratch));
    if (options.wants(Kind::Passes))
      add(Kind::Passes, passChecks(seed));
    if (options.wants(Kind::Splits))
      add(Kind::Splits, splitCheck(seed));
    if (options.wants(Kind::Jit))
      add(Kind::Jit, jitChecks(seed));
    if (options.wants(Kind::Onnx) && !options.judge.empty())
      add(Kind::Onnx, onnxChecks(*model, scratch));
    return checks;
  }

  /// Has each result of this seed saved beside its source, under the check's
  /// name.
  void saveResults(const Progress &progress) {
    ledger().onResult = [this, &progress, count = 0](ModuleOp source,
                                                     ModuleOp result) mutable {
      std::string check = checksFor(progress.seed)[progress.check].second.name;
      fs::path folder = fs::path(options.results.getValue()) /
                        fmt::format("seed-{}", progress.seed);
      fs::create_directories(folder);
      if (count == 0)
        (void)model->save(source, folder / "source.mlpackage");
      (void)model->save(result, folder / fmt::format("{}-{}.mlpackage", count++,
                                                     check.substr(0, 40)));
    };
  }

  void save(const Program &program, const fs::path &folder) {
    TensorMap inputs;
    for (auto [index, input] : llvm::enumerate(program.inputs))
      inputs[inputName(program.function(), index)] = input;
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    if (succeeded(model->save(*program.module, folder / "model.mil")) &&
        writeNpz(folder / "inputs.npz", inputs).ok())
      fmt::print("  saved in {}\n", folder.string());
  }

  const Options &options;
  fs::path scratch;
  std::unique_ptr<Model> model;
  std::string errors;
};

/// Gives the number of failures.
unsigned checkSeeds(const Options &options, const fs::path &scratch) {
  // A context never frees its constants, so it serves only so many programs.
  constexpr uint64_t batchSize = 200;
  auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(options.seconds);
  auto hasTime = [&] {
    return options.seconds == 0 || std::chrono::steady_clock::now() < deadline;
  };
  auto &progress = *static_cast<Progress *>(
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  progress.seed = options.seed;
  uint64_t end = options.seed + options.count;
  unsigned failures = 0;
  while (progress.seed < end && hasTime() && failures < options.maxFailures) {
    int outcome = isolated([&] {
      return Session(options, scratch)
          .checkUntil(std::min(end, progress.seed + batchSize), progress,
                      hasTime);
    });
    if (outcome == 0)
      continue;
    ++failures;
    fmt::print("seed {} {}\n", progress.seed,
               outcome > 0 ? "fails"
               : outcome == -SIGPROF
                   ? "hangs"
                   : fmt::format("crashes with signal {}", -outcome));
    if (isolated([&] {
          Session(options, scratch).report(progress, outcome);
          return true;
        }) != 0)
      fmt::print("  in the generator or the verifier\n");
    ++progress.seed;
  }
  for (auto [name, count] : llvm::zip(kindNames, progress.compared))
    if (count != 0)
      fmt::print(stderr, "{}: compared the numbers of {} programs\n", name,
                 count);
  fmt::print("{} programs, {} failed\n", progress.seed - options.seed,
             failures);
  return failures;
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Checks the toolkit on random programs\n");
  registerPasses();
  if (!options.plugin.empty())
    llvm::ExitOnError("error: ")(PassPlugin::load(options.plugin))
        .registerPassRegistryCallbacks();
  // Kernels of random programs would only fill the user's cache.
  setenv("MIL_CACHE_DIR", "", /*overwrite=*/1);
  setenv("MIL_CHECK_KERNEL_KEYS", "1", /*overwrite=*/1);
  setenv("MIL_VERIFY_JIT", "1", /*overwrite=*/1);

  if (!options.judge.empty())
    startOnnxJudge(options.judge);
  else if (llvm::is_contained(options.kinds, Kind::Onnx))
    llvm::reportFatalUsageError("--check=onnx needs --onnx-judge");

  llvm::SmallString<128> scratch;
  llvm::ExitOnError("error: ")(llvm::errorCodeToError(
      llvm::sys::fs::createUniqueDirectory("mil-random", scratch)));
  unsigned failures = checkSeeds(options, scratch.c_str());
  (void)llvm::sys::fs::remove_directories(scratch);
  return failures == 0 ? 0 : 1;
}
