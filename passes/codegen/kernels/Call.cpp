//===- Call.cpp - One call of a kernel, and its code's key ----------------===//

#include "passes/codegen/kernels/Call.h"

#include "dialect/Names.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/SHA256.h"

#include <bit>
#include <cmath>

using namespace mlir;

namespace mil::codegen {

Call::Call(Unit &unit, StringRef kind, bool fixesStrides)
    : unit(unit), kind(kind), fixesStrides(fixesStrides), key(kind) {}

static void describeType(raw_ostream &stream, Type type) {
  // MLIR's printer costs a microsecond, and keys hold many types.
  if (type.isIntOrFloat())
    stream << (isa<FloatType>(type) ? " f" : " i")
           << type.getIntOrFloatBitWidth();
  else
    stream << (type.isIndex() ? " index" : " tensor");
}

void Call::describeOp(Operation *op) {
  describe(op->getName().getStringRef());
  for (Type type : op->getResultTypes())
    describeType(stream, type);
  if (op->getNumOperands())
    describeType(stream, op->getOperand(0).getType());
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    describe(compare.getPredicate());
  else if (auto compare = dyn_cast<arith::CmpFOp>(op))
    describe(compare.getPredicate());
  else if (auto constant = dyn_cast<arith::ConstantOp>(op))
    describe(constant.getValue());
  else if (auto narrow = dyn_cast<arith::TruncFOp>(op))
    describe(narrow.getFastmath().has_value());
  credit(op);
}

void Call::credit(Operation *op) {
  StringRef name = op && op->getNumResults() ? nameOf(op->getResult(0)) : "";
  if (!name.empty() && !llvm::is_contained(call.values, name))
    call.values.emplace_back(name);
}

Param Call::fix(const Size &size) {
  if (!size.isStatic())
    return pass(size);
  describe(size.getFactor());
  return {size.getFactor()};
}

Param Call::pass(const Size &size) {
  describe('?');
  call.arguments.push_back({unit.builder.registerOf(size)});
  return {0, static_cast<int>(call.arguments.size() - 1)};
}

Param Call::stride(const Size &size) {
  return fixesStrides || size == 0 || size == 1 ? fix(size) : pass(size);
}

Address Call::address(int32_t slot, Type storage, const Size &offset) {
  describeType(stream, storage);
  call.arguments.push_back(
      {unit.builder.registerOf(offset * storageBytes(storage)), slot});
  return {static_cast<int>(call.arguments.size() - 1), storage};
}

Address Call::address(const View &view) {
  return address(unit.slotOf(*view.buffer), view.buffer->storage,
                 view.layout.offset);
}

SmallVector<Param> Call::extents(ArrayRef<Loop> loops) {
  describe('x', loops.size());
  return llvm::map_to_vector(loops, [&](const Loop &loop) {
    return fixesStrides ? fix(loop.extent) : pass(loop.extent);
  });
}

SmallVector<Param> Call::strides(const Layout &layout, ArrayRef<Loop> loops) {
  describe('s', loops.size());
  return llvm::map_to_vector(
      loops, [&](const Loop &loop) { return stride(layout.stride(loop.dim)); });
}

Access Call::access(const View &view, ArrayRef<Loop> loops) {
  return {.address = address(view), .strides = strides(view.layout, loops)};
}

Address Call::output(const View &view) {
  Address result = address(view);
  call.arguments[result.argument].isWritten = true;
  return result;
}

Access Call::output(const View &view, ArrayRef<Loop> loops) {
  return {.address = output(view), .strides = strides(view.layout, loops)};
}

/// Whether a number among `nodes` is an argument, so that ops which differ only
/// in it share a kernel. Those that simplify the code are built in.
static bool isPassed(const Expr *number, ArrayRef<const Expr *> nodes) {
  if (number->kind == Expr::Constant) {
    double magnitude = std::abs(number->constant.getValueAsDouble());
    return std::isfinite(magnitude) && magnitude != 0 && magnitude != 1;
  }
  auto dividesByIt = [&](const Expr *node) {
    return isa_and_present<arith::DivSIOp, arith::RemSIOp, arith::ShRUIOp>(
               node->op) &&
           node->operands[1] == number;
  };
  return number->isHostInteger() && number->layout.offset != 0 &&
         number->layout.offset != 1 && llvm::none_of(nodes, dividesByIt);
}

Formula Call::formula(ArrayRef<const Expr *> roots, ArrayRef<Loop> loops) {
  Formula formula;
  SmallVector<const Expr *, 16> nodes = nodesOf(roots);
  auto numberOf = [&](const Expr *node) {
    return llvm::find(nodes, node) - nodes.begin();
  };
  for (const Expr *node : nodes) {
    describe(';', int{node->kind});
    for (const Expr *operand : node->operands)
      describe(numberOf(operand));
    describeType(stream, node->type);
    if (node->kind == Expr::Apply) {
      describeOp(node->op);
    } else if (node->kind == Expr::Constant) {
      auto bits = std::bit_cast<int64_t>(node->constant.getValueAsDouble());
      if (isPassed(node, nodes))
        formula.leaves[node] = {.offset = pass(bits)};
      else
        describe(bits);
    } else if (node->kind == Expr::Index) {
      const Size &offset = node->layout.offset;
      formula.leaves[node] = {.offset = isPassed(node, nodes) ? pass(offset)
                                                              : fix(offset),
                              .strides = strides(node->layout, loops)};
    } else if (node->kind == Expr::Load) {
      const Expr *twin = *llvm::find_if(nodes, [&](const Expr *other) {
        return other->buffer == node->buffer && other->layout == node->layout &&
               other->gatherStrides == node->gatherStrides;
      });
      describe('=', numberOf(twin));
      Access leaf = twin == node ? access(node->getView(), loops)
                                 : formula.leaves.at(twin);
      if (twin == node)
        leaf.gatherStrides =
            llvm::map_to_vector(node->gatherStrides,
                                [&](const Size &size) { return stride(size); });
      formula.leaves[node] = std::move(leaf);
    }
  }
  for (const Expr *root : roots)
    describe('>', numberOf(root));
  return formula;
}

/// With `MIL_CHECK_KERNEL_KEYS` set, each call is emitted, to catch a key that
/// leaves out something that the code depends on.
static void checkKey(Unit &unit, const std::string &key,
                     function_ref<void(Emitter &)> emit) {
  if (!std::getenv("MIL_CHECK_KERNEL_KEYS"))
    return;
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(UnknownLoc::get(unit.context));
  Emitter emitter(*module, "kernel");
  emit(emitter);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().printGenericOpForm());
  static thread_local llvm::StringMap<size_t> codeOfKey;
  size_t code = llvm::hash_value(text);
  if (codeOfKey.try_emplace(unit.options.target.cpu + key, code)
          .first->second != code)
    llvm::reportFatalInternalError(Twine("two kernels share the key ") + key);
}

void Call::launch(const Work &work, function_ref<void(Emitter &)> emit) {
  if (!unit.options.isDryRun)
    checkKey(unit, key, emit);
  std::vector<Kernel> &kernels = unit.result.kernels;
  auto [entry, isNew] = unit.kernelOfKey.try_emplace(key, kernels.size());
  if (isNew) {
    std::array<uint8_t, 32> hash =
        llvm::SHA256::hash(llvm::arrayRefFromStringRef(key));
    Kernel &kernel = kernels.emplace_back();
    kernel.name = fmt::format("{}_{:02x}", kind,
                              fmt::join(ArrayRef(hash).take_front(12), ""));
    const CodegenOptions &options = unit.options;
    if (!options.isDryRun &&
        !(options.isCompiled && options.isCompiled(kernel.name))) {
      kernel.module = ModuleOp::create(UnknownLoc::get(unit.context));
      Emitter emitter(*kernel.module, kernel.name);
      emit(emitter);
      if (emitter.getScratchBytes() > maxScratchBytes)
        llvm::reportFatalInternalError(
            "a kernel takes too much scratch memory");
    }
  }
  if (call.values.empty())
    credit(unit.current);
  PlanBuilder &builder = unit.builder;
  call.kernel = entry->second;
  call.items = builder.registerOf(work.items);
  call.cycles = builder.registerOf(work.cycles);
  call.flops = builder.registerOf(work.flops);
  call.bytes = builder.registerOf(work.bytes);
  call.isCopy = work.isCopy;
  builder.launch(std::move(call));
}

} // namespace mil::codegen
