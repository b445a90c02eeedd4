//===- Statistics.cpp - What a program holds and costs --------------------===//

#include "passes/analysis/Statistics.h"

#include "dialect/Constants.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Notices.h"
#include "dialect/Program.h"
#include "dialect/TypeInference.h"
#include "dialect/Types.h"
#include "lib/package/Json.h"
#include "lib/support/Sum.h"
#include "mlir/Pass/Pass.h"
#include "passes/analysis/Flops.h"
#include "passes/analysis/Weights.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_PRINTSTATSPASS
#define GEN_PASS_DEF_PRINTSTATSPASS
#include "passes/analysis/Statistics.h.inc"

namespace {

bool isStatement(Operation *op) {
  return !op->hasTrait<OpTrait::IsTerminator>() &&
         !(isa<ConstOp>(op) && isLiteral(op->getResult(0)));
}

void countWeights(func::FuncOp function, FunctionStatistics &statistics,
                  DenseMap<Attribute, int64_t> &programWeights) {
  DenseSet<Attribute> counted;
  // Backwards, so that the parts of a compressed weight count under its form.
  SmallVector<Value> constants;
  function.walk([&](Operation *op) {
    if (op->getNumResults() && isConstant(op->getResult(0)))
      constants.push_back(op->getResult(0));
  });
  for (Value constant : llvm::reverse(constants)) {
    for (ConstOp part : storageOf(constant)) {
      if (!counted.insert(storageKey(part)).second)
        continue;
      int64_t bytes = programWeights[storageKey(part)] = byteSizeOf(part);
      statistics.weightBytes += bytes;
      statistics.weightBytesByEncoding[encodingOf(constant)] += bytes;
    }
  }
}

void measureOps(func::FuncOp original, FunctionStatistics &statistics,
                size_t top) {
  func::FuncOp function = original;
  OwningOpRef<func::FuncOp> copy;
  if (FlexibleShapes flexible = getFlexibleShapes(original);
      !flexible.empty()) {
    copy = function = original.clone();
    for (BlockArgument input : function.getArguments()) {
      auto found = flexible.find(inputName(function, input.getArgNumber()));
      auto type = dyn_cast<RankedTensorType>(input.getType());
      if (found == flexible.end() || !type ||
          std::ssize(found->second.usual) != type.getRank())
        continue;
      input.setType(type.clone(found->second.usual));
      statistics.assumedShapes[found->first] = found->second.usual;
    }
    function.walk([](Operation *op) { refineResultTypes(op); });
  }

  std::multimap<double, Value, std::greater<>> sizes;
  function.getBody().walk([&](Operation *op) {
    statistics.flops += productFlops(op);
    bool isUnknown = false;
    for (Value result : op->getResults()) {
      auto type = dyn_cast<RankedTensorType>(result.getType());
      if (!type || !toDType(type) || isConstant(result))
        continue;
      if (type.hasStaticShape())
        sizes.emplace(
            std::ceil(elementCountOf(result) * bitWidth(*toDType(type)) / 8),
            result);
      else
        isUnknown = true;
    }
    statistics.opsOfUnknownSize += isUnknown;
  });
  for (auto [bytes, value] :
       llvm::make_range(sizes.begin(),
                        std::next(sizes.begin(), std::min(top, sizes.size()))))
    statistics.largestActivations.push_back(
        {nameOf(value).str(), kindOf(value.getDefiningOp()).str(),
         spell(value.getType()),
         static_cast<int64_t>(std::min(bytes, 0x1p62))});
}

std::vector<std::pair<std::string, int64_t>>
largestFirst(const std::map<std::string, int64_t> &counts) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(),
                                                      counts.end());
  llvm::sort(sorted, [](auto &left, auto &right) {
    return std::tie(right.second, left.first) <
           std::tie(left.second, right.first);
  });
  return sorted;
}

std::string spellFlops(double flops) {
  for (auto [size, prefix] : {std::pair(1e9, "G"), {1e6, "M"}, {1e3, "k"}})
    if (flops >= size)
      return fmt::format("{:.1f} {}FLOP", flops / size, prefix);
  return fmt::format("{:.0f} FLOP", flops);
}

void printFunction(const FunctionStatistics &function, raw_ostream &stream) {
  stream << fmt::format("function {} ({}): {} ops, {} of weights, {}\n",
                        function.name, function.opset, function.opCount,
                        spellBytes(function.weightBytes),
                        spellFlops(function.flops));
  for (const auto &[name, shape] : function.assumedShapes)
    stream << fmt::format("  with {} at its default shape, {}\n", name,
                          spellShape(shape));
  if (function.opsOfUnknownSize)
    stream << fmt::format(
        "  sizes and FLOPs leave out {} ops whose extents are unknown\n",
        function.opsOfUnknownSize);

  std::string line = "  ops:";
  llvm::ListSeparator comma(",");
  for (const auto &[kind, count] : largestFirst(function.opsByKind)) {
    std::string entry = fmt::format(" {} {}", kind, count);
    line += StringRef(comma);
    if (line.size() + entry.size() >= 80)
      stream << std::exchange(line, "      ") << '\n';
    line += entry;
  }
  stream << line << '\n';

  if (!function.weightBytesByEncoding.empty())
    stream << "  weights:\n";
  for (const auto &[encoding, bytes] :
       largestFirst(function.weightBytesByEncoding))
    stream << fmt::format("{:>12}  {}\n", spellBytes(bytes), encoding);
  if (!function.largestActivations.empty())
    stream << "  largest activations:\n";
  for (const ActivationSize &value : function.largestActivations)
    stream << fmt::format("{:>12}  {} '{}' {}\n", spellBytes(value.bytes),
                          value.op, value.name, value.type);
}

llvm::json::Object toJson(const FunctionStatistics &function) {
  auto byName = [](const auto &map) {
    llvm::json::Object object;
    for (const auto &[name, value] : map)
      object[asUtf8(name)] = value;
    return object;
  };
  llvm::json::Array activations;
  for (const ActivationSize &value : function.largestActivations)
    activations.push_back(llvm::json::Object{{"name", asUtf8(value.name)},
                                             {"op", asUtf8(value.op)},
                                             {"type", value.type},
                                             {"bytes", value.bytes}});
  return llvm::json::Object{
      {"name", asUtf8(function.name)},
      {"opset", asUtf8(function.opset)},
      {"op_count", function.opCount},
      {"ops", byName(function.opsByKind)},
      {"weight_bytes", function.weightBytes},
      {"weight_bytes_by_encoding", byName(function.weightBytesByEncoding)},
      {"flops", function.flops},
      {"largest_activations", std::move(activations)},
      {"assumed_shapes", byName(function.assumedShapes)},
      {"ops_of_unknown_size", function.opsOfUnknownSize}};
}

struct PrintStatsPass : impl::PrintStatsPassBase<PrintStatsPass> {
  using Base::Base;

  void runOnOperation() override {
    Statistics statistics = collectStatistics(getOperation(), top);
    raw_ostream &stream = *Notices::of(&getContext()).reports;
    (json ? printStatisticsAsJson : printStatistics)(statistics, stream);
    markAllAnalysesPreserved();
  }
};

} // namespace

Statistics collectStatistics(ModuleOp program, size_t largestActivations) {
  Statistics statistics;
  DenseMap<Attribute, int64_t> weights;
  for (auto function : program.getOps<func::FuncOp>()) {
    FunctionStatistics &own = statistics.functions.emplace_back();
    own.name = function.getName();
    auto opset = function->getAttrOfType<StringAttr>(opsetAttrName);
    own.opset = opset ? opset.getValue() : nameOf(opsetOf(function));
    function.getBody().walk([&](Operation *op) {
      if (!isStatement(op))
        return;
      ++own.opCount;
      ++own.opsByKind[kindOf(op).str()];
    });
    countWeights(function, own, weights);
    measureOps(function, own, largestActivations);
  }
  statistics.weightBytes = sumOf(llvm::make_second_range(weights), int64_t{0});
  return statistics;
}

void printStatistics(const Statistics &statistics, raw_ostream &stream) {
  for (const FunctionStatistics &function : statistics.functions)
    printFunction(function, stream);
  if (statistics.functions.size() > 1)
    stream << fmt::format("all functions: {} of weights\n",
                          spellBytes(statistics.weightBytes));
}

void printStatisticsAsJson(const Statistics &statistics, raw_ostream &stream) {
  llvm::json::Array functions;
  for (const FunctionStatistics &function : statistics.functions)
    functions.push_back(toJson(function));
  llvm::json::OStream(stream, 2).value(
      llvm::json::Object{{"functions", std::move(functions)},
                         {"weight_bytes", statistics.weightBytes}});
  stream << '\n';
}

} // namespace mil
