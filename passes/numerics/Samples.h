//===- Samples.h - The samples of a pass's `inputs` option ----------------===//
//
// Samples go to each function that they fit:
//
//   for (const FunctionSamples &own : samples->functions())
//     for (size_t index : llvm::seq(own.size()))
//       FailureOr<Arguments> arguments = own.read(index);
//
// No sample is kept in memory. Errors are diagnostics of the context.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_NUMERICS_SAMPLES_H
#define MIL_PASSES_NUMERICS_SAMPLES_H

#include "lib/samples/SampleFiles.h"
#include "passes/numerics/Ranges.h"

namespace mil {

class SampleReader;

/// The samples that fit one function. They serve its copies too, and outlast
/// rewrites that keep its inputs.
class FunctionSamples {
public:
  size_t size() const { return members.size(); }
  bool empty() const { return members.empty(); }
  const std::string &name(size_t index) const { return members[index].second; }
  /// Reads the sample from its files, each time.
  mlir::FailureOr<Arguments> read(size_t index) const;

  mlir::func::FuncOp function;

private:
  friend class Samples;

  std::shared_ptr<SampleReader> reader;
  std::vector<Port> ports;
  /// Each one's index among the files, and its name.
  std::vector<std::pair<size_t, std::string>> members;
};

class Samples {
public:
  /// See `SampleFiles::list` for the entries, of which there may be none; those
  /// `inMemory` follow them. It is
  /// an error if a sample fits no function. With `only`, it must fit that one.
  /// A later stage of a pipeline gets what the earlier ones make of a sample.
  static mlir::FailureOr<Samples> open(mlir::ModuleOp program,
                                       llvm::ArrayRef<std::string> entries,
                                       llvm::StringRef only = {},
                                       llvm::ArrayRef<RawSample> inMemory = {});

  bool empty() const {
    return llvm::all_of(all, std::mem_fn(&FunctionSamples::empty));
  }
  /// For each function that has a body, even if no sample fits it.
  llvm::ArrayRef<FunctionSamples> functions() const { return all; }

private:
  std::vector<FunctionSamples> all;
};

/// Runs each function on its samples. Values that no run computed are absent.
mlir::FailureOr<RangeMap> measureRanges(const Samples &samples);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_SAMPLES_H
