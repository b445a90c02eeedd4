//===- Flags.cpp - The command line of mil-run ----------------------------===//

#include "tools/mil-run/Flags.h"

#include "lib/support/Status.h"
#include "tools/common/CommandLine.h"
#include "llvm/ADT/StringExtras.h"

namespace cl = llvm::cl;

namespace mil {
namespace {

/// Frees a name that libLLVM has given to one of its own options.
llvm::StringRef reclaim(llvm::StringRef name) {
  if (cl::Option *theirs = cl::getRegisteredOptions().lookup(name))
    theirs->removeArgument();
  return name;
}

cl::OptionCategory running("Running");
cl::OptionCategory arrays("Inputs and outputs");
cl::OptionCategory checking("Measuring and checking");

cl::list<std::string> models(cl::Positional,
                             cl::desc("<model, or its parts in order>"),
                             cl::cat(running));
cl::opt<bool> demo("demo", cl::desc("Optimize and run a small built-in model"),
                   cl::cat(running));
cl::opt<std::string>
    function("function", cl::value_desc("name"),
             cl::desc("The function to run (default: the model's own choice)"),
             cl::cat(running));
cl::opt<Backend> backend(
    "engine", cl::desc("What runs the model"), cl::init(Backend::Jit),
    cl::values(clEnumValN(Backend::Jit, "jit", "Compiled kernels (default)"),
               clEnumValN(Backend::Reference, "reference",
                          "Plain loops, which define each op")),
    cl::cat(running));
cl::opt<Precision> precision(
    "precision", cl::desc("The arithmetic for fp16 values"),
    cl::init(Precision::Fp32),
    cl::values(clEnumValN(Precision::Fp32, "fp32",
                          "Keep them in fp32 (default)"),
               clEnumValN(Precision::Fp16, "fp16",
                          "Round each op's result, overflow included"),
               clEnumValN(Precision::Fast, "fast",
                          "The CPU's quickest, with about the error of fp16")),
    cl::cat(running));
cl::opt<unsigned> threads(reclaim("threads"), cl::value_desc("N"),
                          cl::desc("Threads for the JIT (default: one a core)"),
                          cl::cat(running));
cl::opt<std::string> cpu("cpu", cl::value_desc("name"),
                         cl::desc("Compile for this CPU, such as x86-64-v3"),
                         cl::cat(running));
cl::opt<KernelForm>
    emit("emit", cl::desc("Print the JIT's kernels instead of running"),
         cl::values(clEnumValN(KernelForm::Plan, "plan",
                               "as the plan that launches them"),
                    clEnumValN(KernelForm::Mlir, "kernels", "as MLIR"),
                    clEnumValN(KernelForm::Assembly, "asm",
                               "as assembly, for any --cpu")),
         cl::cat(running));
cl::opt<bool>
    randomWeights("random-weights",
                  cl::desc("Make up the weights whose file is absent"),
                  cl::cat(running));
cl::opt<uint64_t> seed("seed", cl::value_desc("N"),
                       cl::desc("The seed of random inputs and weights"),
                       cl::cat(running));

cl::list<std::string> samples(
    "inputs", cl::value_desc("in.npz"),
    cl::desc(
        "Inputs and initial states by name, a picture, or a folder of either"),
    cl::cat(arrays));
cl::list<std::string>
    inputs("input", cl::value_desc("name=file"),
           cl::desc("One input, from an .npy, PNG or JPEG file"),
           cl::cat(arrays));
cl::opt<bool> randomInputs("random-inputs",
                           cl::desc("Make up the inputs that are not given"),
                           cl::cat(arrays));
cl::opt<std::string>
    outputs("outputs", cl::value_desc("out.npz"),
            cl::desc("Write the outputs and final states, in place of a "
                     "summary; to a .png or .jpg, the images"),
            cl::cat(arrays));
cl::list<std::string>
    dump("dump", cl::value_desc("pattern"), cl::CommaSeparated,
         cl::desc("Add the inner values that match to the outputs"),
         cl::cat(arrays));

cl::opt<unsigned> benchmark("benchmark", cl::value_desc("N"),
                            cl::desc("Time N calls after a warm-up"),
                            cl::cat(checking));
cl::opt<bool> profile("profile",
                      cl::desc("Show time, GFLOP/s and GB/s by kernel"),
                      cl::cat(checking));
cl::opt<std::string> trace("trace", cl::value_desc("t.json"),
                           cl::desc("Write each kernel call, for Perfetto"),
                           cl::cat(checking));
cl::opt<bool>
    drift("drift", cl::desc("Find where fp16 breaks; --inputs may be repeated"),
          cl::cat(checking));
cl::opt<unsigned>
    calls("calls", cl::value_desc("N"), cl::init(1),
          cl::desc("With --drift: carry the state over N calls of each sample"),
          cl::cat(checking));
cl::list<std::string> compare(
    "compare", cl::value_desc("model"),
    cl::desc(
        "Show how another model's values differ; --inputs may be repeated"),
    cl::cat(checking));
cl::opt<bool> innerValues(
    "inner-values",
    cl::desc("With --compare: those too (default: for one sample, or --html)"),
    cl::cat(checking));
cl::list<std::string>
    logits("logits", cl::value_desc("pattern"), cl::CommaSeparated,
           cl::desc("With --compare: give KL and top-1 of these outputs too"),
           cl::cat(checking));
cl::opt<std::string> expect("expect", cl::value_desc("ref.npz"),
                            cl::desc("Check the outputs against these arrays"),
                            cl::cat(checking));
cl::opt<double>
    tolerance("tolerance", cl::init(2e-2),
              cl::desc("Fail beyond this relative L2 error (default 2e-2)"),
              cl::cat(checking));
cl::opt<std::string> html("html", cl::value_desc("report.html"),
                          cl::desc("Write --drift or --compare as a web page"),
                          cl::cat(checking));
cl::opt<std::string> report("report", cl::value_desc("r.json"),
                            cl::desc("Write times and findings as JSON"),
                            cl::cat(checking));

/// Commas separate files, unless they are part of one file's name.
std::vector<std::filesystem::path>
splitFiles(llvm::ArrayRef<std::string> lists) {
  std::vector<std::filesystem::path> files;
  for (const std::string &list : lists) {
    if (std::error_code ignored; std::filesystem::exists(list, ignored))
      files.emplace_back(list);
    else
      for (llvm::StringRef file : llvm::split(list, ','))
        files.emplace_back(file.str());
  }
  return files;
}

absl::Status checkValues(const Flags &flags) {
  if (!demo && models.empty())
    return invalid("no model is given; name one, or try --demo");
  if (demo && (!models.empty() || flags.emit || drift || !compare.empty() ||
               !expect.empty()))
    return invalid(
        "--demo takes no model, --emit, --drift, --compare or --expect");
  constexpr unsigned maxThreads = 1024;
  if (threads > maxThreads)
    return invalid("--threads is {}; expected at most {}", threads.getValue(),
                   maxThreads);
  if (benchmark.getNumOccurrences() && benchmark == 0)
    return invalid("--benchmark is 0; expected at least 1 call");
  if (!(flags.tolerance >= 0 && std::isfinite(flags.tolerance)))
    return invalid("--tolerance is {}; expected a number from 0 up",
                   flags.tolerance);
  int checks = drift + !compare.empty() + !expect.empty();
  if (checks > 1)
    return invalid("give only one of --drift, --compare and --expect");
  if (flags.toleranceGiven && checks == 0)
    return invalid("--tolerance needs --drift, --compare or --expect");
  if (!html.empty() && !drift && compare.empty())
    return invalid("--html needs --drift or --compare");
  if ((innerValues.getNumOccurrences() || !logits.empty()) && compare.empty())
    return invalid("--inner-values and --logits need --compare");
  if (calls.getNumOccurrences() && !drift)
    return invalid("--calls needs --drift");
  if (calls == 0)
    return invalid("--calls is 0; expected at least 1");
  return absl::OkStatus();
}

} // namespace

absl::StatusOr<Flags> parseFlags(int argc, char **argv) {
  parseCommandLine(argc, argv,
                   "Runs a Core ML program on the CPU: .mil, .mlir, .mlmodelc "
                   "or .mlpackage.\n",
                   {}, {&running, &arrays, &checking});
  Flags flags{.models = {models.begin(), models.end()},
              .demo = demo,
              .engine = {.function = function,
                         .backend = backend,
                         .jit = {precision, threads, cpu},
                         .dump = dump},
              .samples = splitFiles(samples),
              .randomInputs = randomInputs,
              .seed = seed,
              .outputs = outputs,
              .report = report,
              .html = html,
              .trace = trace,
              .benchmark = benchmark,
              .profile = profile,
              .drift = drift,
              .calls = calls,
              .compare = splitFiles(compare),
              .logits = logits,
              .expect = expect,
              .tolerance = tolerance,
              .toleranceGiven = tolerance.getNumOccurrences() > 0};
  if (emit.getNumOccurrences())
    flags.emit = emit;
  if (innerValues.getNumOccurrences())
    flags.innerValues = innerValues;
  if (randomWeights)
    flags.engine.randomWeights = flags.seed;
  for (llvm::StringRef input : inputs) {
    auto [name, file] = input.split('=');
    if (name.empty() || file.empty())
      return invalid("--input is '{}'; expected NAME=FILE", input);
    flags.inputs.emplace_back(name.str(), file.str());
  }
  MIL_RETURN_IF_ERROR(checkValues(flags));
  return flags;
}

} // namespace mil
