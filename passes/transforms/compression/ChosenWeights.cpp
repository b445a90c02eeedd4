//===- ChosenWeights.cpp - A pass's weights -------------------------------===//

#include "passes/transforms/compression/ChosenWeights.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Notices.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/compression/Compression.h"
#include "lib/support/Sum.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/transposes/Heads.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace mil {

void replaceWeight(Value constant, const StoredEncoding &encoding) {
  IRRewriter rewriter(constant.getDefiningOp());
  auto literal = [&](TypedAttr value) -> Value {
    return ConstOp::create(rewriter, literalLoc(constant.getLoc()), value);
  };
  SmallVector<Argument> arguments;
  for (auto [name, value] : encoding.arguments)
    arguments.emplace_back(name, literal(value));
  Builder builder(rewriter, constant.getLoc());
  Value weight = builder.create(*encoding.op, arguments)->getResult(0);
  if (encoding.channelScales)
    weight = builder.create<ConstexprBlockwiseShiftScaleOp>(
        {{"data", weight}, {"scale", literal(encoding.channelScales)}});
  replace(rewriter, constant.getDefiningOp(), weight);
}

DType ChosenWeight::type() const {
  return *toDType(constants.front().getType());
}

int64_t ChosenWeight::denseBytes() const {
  return byteSizeOf(constants.front());
}

LogicalResult ChosenWeight::checkFinite() {
  if (!objection.empty())
    return success();
  FailureOr<Tensor> dense =
      readTensor(constants.front().getDefiningOp<ConstOp>());
  if (failed(dense))
    return failure();
  if (!isFinite(*dense))
    objection = "it is not finite";
  releaseStorage(constants.front());
  return success();
}

void ChosenWeight::choose(const Setting &wanted) {
  setting = wanted;
  if (objection.empty())
    objection = objectionTo(wanted, layout);
  if (objection.empty() &&
      sumOf(tensorBytes(wanted, layout, type(), opset)) >= denseBytes())
    objection = "it would not shrink";
}

LogicalResult ChosenWeight::store(const Encoding &encoding) {
  StoredEncoding result{.op = encoding.op, .error = encoding.error};
  for (const auto &[parameter, tensor] : encoding.arguments)
    result.bytes += tensor.byteSize();
  if (encoding.channelScales)
    result.bytes += encoding.channelScales.byteSize();
  objection = !encoding.op                     ? encoding.objection
              : !std::isfinite(encoding.error) ? "it would overflow"
              : result.bytes >= denseBytes()   ? "it would not shrink"
                                               : "";
  if (!encoding.op || !objection.empty())
    return success();

  Location loc = constants.front().getLoc();
  for (const auto &[parameter, tensor] : encoding.arguments) {
    FailureOr<TypedAttr> value = storeTensor(loc, tensor);
    if (failed(value))
      return failure();
    result.arguments.emplace_back(parameter, *value);
  }
  if (encoding.channelScales) {
    FailureOr<TypedAttr> value = storeTensor(loc, encoding.channelScales);
    if (failed(value))
      return failure();
    result.channelScales = *value;
  }
  stored = std::move(result);
  return success();
}

LogicalResult
ChosenWeight::store(const decltype(CompressionMethod::encode) &encode) {
  if (!objection.empty())
    return success();
  FailureOr<Tensor> dense =
      readTensor(constants.front().getDefiningOp<ConstOp>());
  if (failed(dense))
    return failure();
  Encoding encoding = isFinite(*dense)
                          ? encode(*dense, layout, opset)
                          : Encoding{.objection = "it is not finite"};
  releaseStorage(constants.front());
  return store(encoding);
}

static bool isCompressible(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return value.getDefiningOp<ConstOp>() && type && type.getRank() >= 2 &&
         type.hasStaticShape() && type.getNumElements() > 0 &&
         (type.getElementType().isF16() || type.getElementType().isF32());
}

/// Functions that share a weight go on sharing it, if they have the same forms.
using SharingKey = std::pair<Attribute, unsigned>;

static SharingKey sharingKeyOf(ConstOp op) {
  return {op.getVal(), opsetOf(op) >= Opset::ios18};
}

/// They do not depend on the selection, so that a recipe's stay valid.
static DenseMap<SharingKey, std::string> nameWeights(ModuleOp program) {
  DenseMap<SharingKey, std::string> names;
  llvm::StringMap<int> counts;
  program.walk([&](ConstOp op) {
    if (!isCompressible(op) || names.contains(sharingKeyOf(op)))
      return;
    StringRef name = nameOf(op.getResult());
    int count = ++counts[name];
    names[sharingKeyOf(op)] = count == 1 && !name.empty()
                                  ? name.str()
                                  : fmt::format("{}#{}", name, count);
  });
  return names;
}

std::vector<ChosenWeight>
chooseWeights(ModuleOp program, const Selection &selection, bool takesTables) {
  // Scales and palettes are chosen by the rows of a matrix.
  DenseSet<Value> selected(llvm::from_range,
                           selectWeights(program, selection, isCompressible));
  unfoldHeadProducts(program,
                     [&](Value weight) { return selected.contains(weight); });

  llvm::MapVector<SharingKey, SmallVector<Value>> groups;
  for (Value weight : selectWeights(program, selection, isCompressible))
    // Parameters of the older compressed forms cannot be compressed themselves.
    if (llvm::none_of(weight.getUsers(), [](Operation *user) {
          return user->hasTrait<Constexpr>();
        }))
      groups[sharingKeyOf(weight.getDefiningOp<ConstOp>())].push_back(weight);

  DenseMap<SharingKey, std::string> names = nameWeights(program);
  std::vector<ChosenWeight> weights;
  for (auto &[key, constants] : groups) {
    Opset oldest = Opset::Future;
    for (Value constant : constants)
      oldest = std::min(oldest, opsetOf(constant.getDefiningOp()));
    weights.push_back(
        {constants, ChannelLayout(constants.front()), oldest, names[key]});
    if (!takesTables && selection.names.empty() &&
        !llvm::all_of(constants, isWeight))
      weights.back().objection = "it is not only read by products or "
                                 "embedding lookups; names= takes it";
  }
  return weights;
}

LogicalResult checkOpset(const ChosenWeight &weight, StringRef what,
                         Opset needed) {
  for (Value constant : weight.constants)
    if (Operation *op = constant.getDefiningOp(); opsetOf(op) < needed)
      return emitError(sourceLoc(op->getParentOfType<func::FuncOp>().getLoc()))
             << needsOpset(op, what, needed);
  return success();
}

WeightTable::WeightTable(MLIRContext *context, Columns columns)
    : stream(*Notices::of(context).reports), columns(columns) {}

void WeightTable::commit(const ChosenWeight &weight) {
  auto printRow = [&](StringRef dense, StringRef bytes, StringRef error,
                      StringRef outputError, StringRef text) {
    stream << fmt::format(
        "{:>10} {:>10} {:>9}{}  {}\n", dense, bytes, error,
        columns.outputError ? fmt::format(" {:>9}", outputError) : "", text);
  };
  if (rows++ == 0)
    printRow("before", "after", "error", "output", "weight");
  int64_t dense = weight.denseBytes();
  std::string text = describe(weight.constants.front());
  if (!weight.stored)
    return printRow(spellBytes(dense), "-", "-", "-",
                    text + " stays dense" +
                        (weight.objection.empty() ? "" : ": ") +
                        weight.objection);
  for (Value constant : weight.constants)
    replaceWeight(constant, *weight.stored);
  printRow(spellBytes(dense), spellBytes(weight.stored->bytes),
           fmt::format("{:.2e}", weight.stored->error),
           weight.outputError ? fmt::format("{:.2e}", *weight.outputError)
                              : "-",
           columns.setting ? text + ": " + spell(*weight.setting) : text);
  before += dense;
  after += weight.stored->bytes;
  ++compressed;
}

void WeightTable::printTotals() {
  stream << fmt::format(
      "compressed {} of {} weights from {} to {}: {} bytes saved\n", compressed,
      rows, spellBytes(before), spellBytes(after), before - after);
}

} // namespace mil
