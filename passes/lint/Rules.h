//===- Rules.h - The table of Neural Engine rules -------------------------===//

#ifndef MIL_PASSES_LINT_RULES_H
#define MIL_PASSES_LINT_RULES_H

#include "passes/numerics/Narrowing.h"

namespace mil::lint {

struct Chip {
  /// 1 for the M1, and so on.
  int generation = 1;
  bool isIos = false;
};

/// One place where a rule fires.
struct Hit {
  mlir::Operation *op;
  std::string detail;
  /// The value at fault, where the op alone does not tell: an input of the
  /// function, or what overflows.
  mlir::Value value = nullptr;
  bool isCertain = true;
  /// False if the check already knows that the rule's fix leaves it.
  bool mayBeFixed = true;
  /// For a rule about speed: the bytes at stake, where they are not the op's
  /// FLOPs or else its results.
  double bytes = 0;
};

/// What a check knows, and where it reports.
struct Inspection {
  mlir::Operation *root;
  Chip chip;
  const RangeMap &ranges;
  std::vector<Hit> hits = {};
  /// Made when first needed.
  std::optional<Narrowing> narrowing = std::nullopt;

  template <typename... Args>
  Hit &report(mlir::Operation *op, fmt::format_string<Args...> format,
              Args &&...args) {
    return hits.emplace_back(
        Hit{op, fmt::format(format, std::forward<Args>(args)...)});
  }
};

/// Sees the program, each function and each op.
using Check = void(mlir::Operation *op, Inspection &inspection);

enum class Risk : uint8_t { Placement, Results, Speed };
enum class Confidence : uint8_t { Documented, Measured, OneReport, Disputed };
enum class Samples : uint8_t { Unused, Confirm, Required };

llvm::StringRef nameOf(Risk risk);
llvm::StringRef nameOf(Confidence confidence);

struct Fix {
  /// A flag of mil-opt without its dashes, or empty if there is no fix.
  llvm::StringRef flag = {};
  llvm::StringRef options = {};
  /// Whether to run it on a copy, to see what it leaves. If not, the check
  /// says.
  bool isTried = true;
};

struct Source {
  llvm::StringRef title;
  llvm::StringRef url;
};

struct Rule {
  llvm::StringRef id;
  Check *check;
  Risk risk;
  llvm::StringRef condition;
  llvm::StringRef reason;
  Fix fix;
  /// What the fix does, and what can be done where there is none.
  llvm::StringRef rewrite;
  llvm::StringRef advice;
  Confidence confidence;
  std::vector<Source> sources;
  Samples samples = Samples::Unused;

  /// The options of its fix, as in a pass pipeline.
  std::string fixOptions(llvm::ArrayRef<std::string> inputs = {}) const;
  /// Its fix as typed on a command line.
  std::string spellFix(llvm::ArrayRef<std::string> inputs = {}) const;
  /// Where it fires in a program or a function.
  std::vector<Hit> findHits(mlir::Operation *root, Chip chip,
                            const RangeMap &ranges) const;
};

llvm::ArrayRef<Rule> allRules();

/// These report a name that they do not know. See `LintOptions` for the names.
mlir::FailureOr<Chip> parseChip(mlir::MLIRContext *context,
                                llvm::StringRef name);
mlir::FailureOr<std::vector<const Rule *>>
selectRules(mlir::MLIRContext *context, llvm::ArrayRef<std::string> names,
            llvm::ArrayRef<std::string> skip = {});

} // namespace mil::lint

#endif // MIL_PASSES_LINT_RULES_H
