//===- PlanText.cpp - A plan, for people and for FileCheck ----------------===//

#include "passes/codegen/plan/PlanText.h"

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "passes/codegen/plan/Expr.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace mil::codegen {

using runtime::Opcode;
using runtime::Plan;
using runtime::PlanStep;

namespace {

constexpr std::array<std::string_view, 19> arithmeticNames = {
    "copy",    "add",           "sub",    "mul",  "div", "rem", "floordiv",
    "ceildiv", "min",           "max",    "and",  "or",  "xor", "equal",
    "less",    "less_unsigned", "select", "wrap", "mul"};
static_assert(arithmeticNames.size() == static_cast<size_t>(Opcode::Allocate));

bool isArithmetic(const PlanStep &step) {
  return step.opcode < Opcode::Allocate;
}

/// The registers whose values the line of `step` shows.
SmallVector<int32_t, 3> shownOperands(const PlanStep &step) {
  switch (step.opcode) {
  case Opcode::Copy:
  case Opcode::Allocate:
    return {step.b};
  case Opcode::Select:
    return {step.b, step.c, step.d};
  case Opcode::Own:
  case Opcode::Load:
    return {step.c};
  case Opcode::Store:
    return {step.a, step.c};
  case Opcode::Assert:
  case Opcode::JumpUnless:
    return {step.a};
  default:
    if (isArithmetic(step))
      return {step.b, step.c};
    return {};
  }
}

std::string spellStorage(Type storage) {
  if (storage.isInteger(1))
    return "bool";
  return fmt::format("{}{}", storage.isInteger() ? "int" : "fp",
                     storage.getIntOrFloatBitWidth());
}

bool isCompressed(Value constant) {
  return constant.getDefiningOp()->hasTrait<Constexpr>();
}

std::string describePacking(const StripFormat &format, Value constant) {
  if (format.isDense())
    return fmt::format("{} fp{}",
                       isCompressed(constant) ? "expanded to" : "packed as",
                       format.bits);
  std::string text =
      fmt::format("packed as {}-bit {}", format.bits,
                  format.lookup == StripFormat::Lookup::None ? "integers"
                  : format.lookup == StripFormat::Lookup::Planes
                      ? "palette indices, looked up by shuffles"
                      : "palette indices, looked up by gathers");
  if (format.hasIntegerPalette)
    text += " as 16-bit integers";
  if (format.blocks)
    text += fmt::format(", with scales{} for each {}",
                        format.storesZero ? " and zero points" : "",
                        format.blocks > 1
                            ? fmt::format("block of {}", format.blockDepth)
                            : "column");
  return text;
}

/// What the interpreter will know of a slot's memory, as far as the steps
/// before tell.
struct Memory {
  enum Kind : uint8_t {
    ReadOnly,
    State,
    InArena,
    Output,
    Shared
  } kind = ReadOnly;
  /// For a state: the slot of its input.
  int32_t state = -1;
};

class PlanWriter {
public:
  PlanWriter(const CompiledFunction &compiled, func::FuncOp function,
             raw_ostream &stream)
      : compiled(compiled), plan(compiled.plan), function(function),
        stream(stream), slotNames(plan.slotCount), memories(plan.slotCount),
        isVariable(plan.registers.size()), isShown(plan.registers.size()) {
    classifyRegisters();
  }

  void write(const Target &target) {
    size_t kernels = compiled.kernels.size();
    line("plan {} for {}, with {} kernel{}", function.getName(), target.cpu,
         kernels, kernels == 1 ? "" : "s");
    ++depth;
    writeInputs();
    writeConstants();
    writeSteps();
    writeOutputs();
  }

private:
  template <typename... Args>
  void line(std::string_view format, const Args &...args) {
    stream.indent(2 * depth)
        << fmt::format(fmt::runtime(format), args...) << '\n';
  }

  /// Arithmetic that only feeds the arguments of kernels would bury the rest.
  void classifyRegisters() {
    DenseMap<int32_t, SmallVector<int32_t, 3>> sources;
    SmallVector<int32_t> needed;
    for (const Plan::Port &port : plan.inputs)
      for (auto [extent, isFlexible] : llvm::zip(port.extents, port.isFlexible))
        isVariable[extent] = isFlexible;
    for (const Plan::Port &port : plan.outputs)
      llvm::append_range(needed, port.extents);
    for (const PlanStep &step : plan.steps) {
      if (isArithmetic(step))
        sources[step.a].append(shownOperands(step));
      else
        needed.append(shownOperands(step));
      // Register 0 is the constant 0, which the end of a scope copies to
      // itself.
      if ((isArithmetic(step) || step.opcode == Opcode::Load) && step.a != 0)
        isVariable.set(step.a);
    }
    while (!needed.empty())
      if (int32_t reg = needed.pop_back_val();
          isVariable[reg] && !isShown[reg]) {
        isShown.set(reg);
        llvm::append_range(needed, sources.lookup(reg));
      }
  }

  std::string number(int32_t reg) {
    if (!isVariable[reg])
      return fmt::to_string(plan.registers[reg]);
    return fmt::format(
        "r{}",
        registerNumbers.try_emplace(reg, registerNumbers.size()).first->second);
  }

  std::string numbers(ArrayRef<int32_t> registers) {
    return llvm::join(llvm::map_to_vector(
                          registers, [&](int32_t reg) { return number(reg); }),
                      ", ");
  }

  const std::string &name(int32_t slot) {
    if (slotNames[slot].empty())
      slotNames[slot] = fmt::format("%{}", bufferCount++);
    return slotNames[slot];
  }

  std::string names(ArrayRef<int32_t> slots) {
    return llvm::join(
        llvm::map_to_vector(slots, [&](int32_t slot) { return name(slot); }),
        ", ");
  }

  const std::string &setName(int32_t slot, const std::string &wanted) {
    unsigned earlier = nameCounts[wanted]++;
    return slotNames[slot] =
               earlier ? fmt::format("{}.{}", wanted, earlier) : wanted;
  }

  std::string typeOf(const Plan::Port &port) {
    return fmt::format("{}[{}]",
                       spell(toElementType(function.getContext(), port.type)),
                       numbers(port.extents));
  }

  void writeInputs() {
    for (auto [index, port] : llvm::enumerate(plan.inputs)) {
      bool isState = port.finalSlot >= 0;
      if (isState)
        memories[port.slot] = {Memory::State, port.slot};
      line("{} {}: {}", isState ? "state" : "input",
           setName(port.slot, inputName(function, index)), typeOf(port));
    }
  }

  void writeConstants() {
    DenseMap<int32_t, const WeightToPack *> packed;
    for (const WeightToPack &weight : compiled.weights)
      packed[weight.slot] = &weight;
    for (int32_t slot : llvm::seq(plan.slotCount)) {
      auto [value, storage, part, partBytes] = compiled.slots.lookup(slot);
      if (!value || isa<BlockArgument>(value))
        continue;
      std::string own = nameOf(value).empty() ? "literal" : nameOf(value).str();
      if (!part.empty()) {
        line("table {}: {} bytes",
             setName(slot, fmt::format("{}.{}", own, part)), partBytes);
      } else if (const WeightToPack *weight = packed.lookup(slot)) {
        line("weight {}: {}, {} bytes", setName(slot, own),
             describePacking(weight->format, value),
             weight->stripCount() * weight->stripBytes());
      } else {
        line("constant {}: {} {}, {} bytes", setName(slot, own),
             isCompressed(value) ? "expanded to" : "kept as",
             spellStorage(storage),
             tensorTypeOf(value).getNumElements() * storageBytes(storage));
      }
    }
  }

  void writeAllocation(const PlanStep &step) {
    bool overwrites = step.moves && memories[step.c].kind == Memory::InArena;
    memories[step.a] = {step.d ? Memory::Output : Memory::InArena};
    line("{} = buffer of {}, {} bytes{}", name(step.a),
         spellStorage(compiled.slots.at(step.a).storage), number(step.b),
         overwrites ? ", over " + name(step.c) : "");
  }

  void writeUpdate(const PlanStep &step) {
    Memory source = memories[step.b];
    if (!step.moves || source.kind == Memory::ReadOnly) {
      memories[step.a] = {step.d ? Memory::Output : Memory::InArena};
      return line("{} = copy of {}, {} bytes", name(step.a), name(step.b),
                  number(step.c));
    }
    memories[step.a] = source;
    line("{} = {}, updated in place{}", name(step.a), name(step.b),
         source.kind == Memory::Shared ? " unless it is shared" : "");
  }

  void writeRelease(int32_t slot) {
    // An input is the caller's to free, and a slot may be emptied twice.
    bool isInput = llvm::any_of(
        plan.inputs, [&](const Plan::Port &port) { return port.slot == slot; });
    if (!isInput && std::exchange(memories[slot], {}).kind != Memory::ReadOnly)
      line("free {}", name(slot));
  }

  void writeLaunch(const runtime::Launch &launch) {
    llvm::SetVector<int32_t> read, written;
    for (const runtime::Launch::Argument &argument : launch.arguments)
      if (argument.slot >= 0)
        (argument.isWritten ? written : read).insert(argument.slot);
    std::string text =
        fmt::format("launch {}({})", compiled.kernels[launch.kernel].kind(),
                    names(read.getArrayRef()));
    text += " -> " + names(written.getArrayRef());
    if (launch.isCopy)
      text += " as a copy";
    if (!launch.values.empty())
      text += " for " + llvm::join(launch.values, ", ");
    SmallVector<std::string> work;
    for (auto [reg, unit] :
         {std::pair(launch.flops, "flops"), std::pair(launch.bytes, "bytes")})
      if (!isVariable[reg] && plan.registers[reg] != 0)
        work.push_back(fmt::format("{} {}", plan.registers[reg], unit));
    line("{}{}{}", text, work.empty() ? "" : ": ", llvm::join(work, ", "));
  }

  void writeArithmetic(const PlanStep &step) {
    if (!isShown[step.a])
      return;
    std::string operands = numbers(shownOperands(step));
    if (step.opcode == Opcode::Copy)
      return line("{} = {}", number(step.a), operands);
    line("{} = {} {}", number(step.a),
         arithmeticNames[static_cast<size_t>(step.opcode)], operands);
  }

  void writeStep(const PlanStep &step) {
    switch (step.opcode) {
    case Opcode::Allocate:
      return writeAllocation(step);
    case Opcode::Own:
      return writeUpdate(step);
    case Opcode::Share:
      memories[step.a] = memories[step.b] = {Memory::Shared};
      return line("{} = {}", name(step.a), name(step.b));
    case Opcode::Release:
      return writeRelease(step.a);
    case Opcode::Load:
      return line("{} = load {} at byte {}", number(step.a), name(step.b),
                  number(step.c));
    case Opcode::Store:
      return line("store {} in {} at byte {}", number(step.a), name(step.b),
                  number(step.c));
    case Opcode::Launch:
      return writeLaunch(plan.launches[step.a]);
    case Opcode::Assert:
      return line("check {}: {}", number(step.a),
                  compiled.messages[step.b].second);
    default:
      return writeArithmetic(step);
    }
  }

  /// Jumps nest, so they are shown as the branches and loops that they came
  /// from.
  void writeSteps() {
    DenseMap<int32_t, SmallVector<int32_t, 1>> loopEndsByStart;
    for (auto [index, step] : llvm::enumerate(plan.steps))
      if (step.opcode == Opcode::Repeat)
        loopEndsByStart[step.b].push_back(static_cast<int32_t>(index));
    SmallVector<int32_t> ends;
    for (auto [position, step] : llvm::enumerate(plan.steps)) {
      auto index = static_cast<int32_t>(position);
      for (; !ends.empty() && ends.back() == index; --depth)
        ends.pop_back();
      SmallVector<int32_t, 1> loopEnds = loopEndsByStart.lookup(index);
      for (int32_t end : llvm::reverse(loopEnds)) {
        line("loop");
        ends.push_back(end);
        ++depth;
      }
      if (step.opcode == Opcode::JumpUnless && !ends.empty() &&
          step.b > ends.back()) {
        line("break unless {}", number(step.a));
      } else if (step.opcode == Opcode::JumpUnless) {
        line("if {}", number(step.a));
        ends.push_back(step.b);
        ++depth;
      } else if (step.opcode != Opcode::Repeat) {
        writeStep(step);
      }
    }
  }

  void writeOutputs() {
    llvm::DenseSet<int32_t> taken;
    for (auto [index, port] : llvm::enumerate(plan.outputs)) {
      Memory::Kind kind = memories[port.slot].kind;
      bool isFirst = taken.insert(port.slot).second;
      line("output {}: {} = {}{}", outputName(function, index), typeOf(port),
           isFirst && kind == Memory::Output   ? ""
           : isFirst && kind == Memory::Shared ? "at worst a copy of "
                                               : "copy of ",
           name(port.slot));
    }
    for (const Plan::Port &port : plan.inputs) {
      if (port.finalSlot < 0)
        continue;
      Memory last = memories[port.finalSlot];
      if (last.state == port.slot)
        line("state {} stays in place", name(port.slot));
      else
        line("state {} = {}copy of {}", name(port.slot),
             last.kind == Memory::Shared ? "at worst a " : "",
             name(port.finalSlot));
    }
  }

  const CompiledFunction &compiled;
  const Plan &plan;
  func::FuncOp function;
  raw_ostream &stream;
  unsigned depth = 0, bufferCount = 0;
  std::vector<std::string> slotNames;
  llvm::StringMap<unsigned> nameCounts;
  std::vector<Memory> memories;
  llvm::BitVector isVariable, isShown;
  DenseMap<int32_t, unsigned> registerNumbers;
};

} // namespace

void writePlan(const CompiledFunction &compiled, func::FuncOp function,
               const Target &target, raw_ostream &stream) {
  PlanWriter(compiled, function, stream).write(target);
}

} // namespace mil::codegen
