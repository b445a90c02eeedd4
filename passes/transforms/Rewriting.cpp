//===- Rewriting.cpp - What all mil-to-mil rewrites share -----------------===//

#include "passes/transforms/Rewriting.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/ErrorWatch.h"
#include "dialect/Names.h"
#include "dialect/Notices.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace mil {

LogicalResult applyPatterns(func::FuncOp function,
                            const FrozenRewritePatternSet &patterns,
                            bool *changed, RewriterBase::Listener *listener) {
  // A rewrite can enable one further away than the driver's worklist reaches,
  // which costs a sweep. Real models need three or four.
  constexpr int64_t maxSweeps = 1000;
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal()
      .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)
      .setMaxIterations(maxSweeps)
      .setListener(listener)
      .enableFolding(false)
      .enableConstantCSE(false);
  ErrorWatch watch(function.getContext());
  if (succeeded(applyPatternsGreedily(function, patterns, config, changed))) {
    updateResultTypes(function);
    return failure(watch.sawError());
  }
  return emitError(function.getLoc(),
                   fmt::format("the rewrites of function '{}' do not settle",
                               function.getName()));
}

LogicalResult applyPatterns(ModuleOp program,
                            function_ref<void(RewritePatternSet &)> populate) {
  RewritePatternSet patterns(program.getContext());
  populate(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  for (auto function : program.getOps<func::FuncOp>())
    if (failed(applyPatterns(function, frozen)))
      return failure();
  return success();
}

static bool lacksExtentsOf(Value value, Value other) {
  return isa<RankedTensorType>(value.getType()) &&
         llvm::any_of(llvm::zip(shapeOf(value), shapeOf(other)), [](auto pair) {
           auto [own, known] = pair;
           return ShapedType::isDynamic(own) && ShapedType::isStatic(known);
         });
}

static bool mayStandFor(Value value, Value old) {
  // Which axes a `squeeze` drops depends on the extents that are known.
  auto isSqueezed = [](Value x) {
    return llvm::any_of(x.getUsers(), llvm::IsaPred<SqueezeOp>);
  };
  if (value.getType() == old.getType())
    return true;
  if (isSqueezed(old))
    return false;
  // What a branch declares need not hold outside it.
  return !lacksExtentsOf(value, old) ||
         (isa<OpResult>(value) && !isSqueezed(value) &&
          value.getParentBlock() == old.getParentBlock());
}

void substitute(RewriterBase &rewriter, Operation *op, ValueRange values) {
  rewriter.setInsertionPoint(op);
  Builder builder(rewriter, op->getLoc());
  SmallVector<Value> typed(values);
  for (auto [value, old] : llvm::zip(typed, op->getResults()))
    if (!mayStandFor(value, old))
      value = builder.create<IdentityOp>({{"x", value}}, old.getType());
  replace(rewriter, op, typed);
}

bool hasKnownParameters(Operation *op) {
  return isa<MILOp>(op) &&
         llvm::all_of(op->getOpOperands(), [](OpOperand &operand) {
           const ParamSchema &param = getParam(operand);
           return !param.constant || param.kind == ParamKind::Tensor ||
                  (operand.get().getDefiningOp<ConstOp>() &&
                   isAvailable(operand.get()));
         });
}

void updateResultTypes(func::FuncOp function) {
  if (function.isExternal() || !function.getBody().hasOneBlock())
    return;
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
}

Attribute constantKey(Operation *op) {
  if (auto constant = dyn_cast<ConstOp>(op))
    return constant.getVal();
  mlir::Builder builder(op->getContext());
  SmallVector<Attribute> parts = {op->getName().getIdentifier(),
                                  builder.getStringAttr(nameOf(opsetOf(op)))};
  for (const Argument &argument : getArguments(op)) {
    parts.push_back(builder.getStringAttr(argument.name));
    for (Value value : argument.values) {
      parts.push_back(constantKey(value.getDefiningOp()));
      parts.push_back(
          builder.getIndexAttr(cast<OpResult>(value).getResultNumber()));
    }
  }
  return builder.getArrayAttr(parts);
}

bool requireWeights(Value value) {
  if (!isConstant(value))
    return false;
  if (isAvailable(value))
    return true;
  MLIRContext *context = value.getContext();
  if (!Notices::of(context).absentWeights.exchange(true))
    emitRemark(UnknownLoc::get(context),
               "the model's weight file is absent, so steps that need the "
               "weights' values are skipped");
  return false;
}

bool opsetHas(Operation *where, const OpSchema &schema) {
  return schema.opsets.front() <= opsetOf(where);
}

bool opsetAccepts(Operation *where, const OpSchema &schema, StringRef param,
                  Type elementType) {
  Opset opset = opsetOf(where);
  const ParamSchema *found = schema.find(param);
  return opsetHas(where, schema) && found && found->existsIn(opset) &&
         found->accepts(elementType, opset);
}

std::string needsOpset(Operation *where, StringRef what, Opset needed) {
  auto function = dyn_cast<func::FuncOp>(where);
  if (!function)
    function = where->getParentOfType<func::FuncOp>();
  return fmt::format("{0} needs {1}, but function '{2}' is {3}; run "
                     "--mil-raise-opset=opset={1} first",
                     what, nameOf(needed), function.getName(),
                     nameOf(opsetOf(where)));
}

} // namespace mil
