//===- PlanBuilder.cpp - Writes the steps of a plan -----------------------===//

#include "passes/codegen/plan/PlanBuilder.h"

namespace mil::codegen {

PlanBuilder::PlanBuilder(runtime::Plan &plan) : plan(plan), scopes(1) {
  // Fields that a step does not use name register 0.
  registerOf(0);
}

int32_t PlanBuilder::emit(runtime::PlanStep step) {
  plan.steps.push_back(step);
  return nextStep() - 1;
}

int32_t PlanBuilder::newVariable() {
  plan.registers.push_back(0);
  return static_cast<int32_t>(plan.registers.size() - 1);
}

int32_t PlanBuilder::emitComputation(Opcode opcode, int32_t b, int32_t c,
                                     int32_t d) {
  Computation computation = {opcode, b, c, d};
  for (const Scope &scope : scopes)
    if (auto found = scope.computed.find(computation);
        found != scope.computed.end())
      return found->second;
  int32_t result = newVariable();
  emit({opcode, result, b, c, d});
  return scopes.back().computed[computation] = result;
}

int32_t PlanBuilder::registerOf(const Size &size) {
  llvm::ArrayRef<int32_t> factors = size.getRegisters();
  int32_t result = 0;
  if (size.getFactor() == 1 && !factors.empty()) {
    result = factors.consume_front();
  } else {
    auto [entry, isNew] = constantRegisters.try_emplace(size.getFactor());
    if (isNew) {
      entry->second = newVariable();
      plan.registers.back() = size.getFactor();
    }
    result = entry->second;
  }
  for (int32_t factor : factors)
    result = emitComputation(Opcode::Scale, result, factor, 0);
  return result;
}

static std::optional<Size> simplify(Opcode opcode, const Size &b, const Size &c,
                                    const Size &d) {
  if (b.isStatic() && c.isStatic() && d.isStatic())
    return evaluate(opcode, b.getFactor(), c.getFactor(), d.getFactor());
  auto when = [](bool condition, const Size &result) {
    return condition ? std::optional(result) : std::nullopt;
  };
  switch (opcode) {
  case Opcode::Add:
  case Opcode::Xor:
    return when(b == 0 || c == 0, b == 0 ? c : b);
  case Opcode::Or:
    return when(b == 0 || c == 0 || b == c, b == 0 ? c : b);
  case Opcode::Sub:
    return when(c == 0 || b == c, c == 0 ? b : 0);
  case Opcode::Div:
  case Opcode::FloorDiv:
  case Opcode::CeilDiv:
    // An unknown divisor could be 0.
    return c.isStatic() ? b.divideExactly(c) : std::nullopt;
  case Opcode::Rem:
    return when(b.divideExactly(c).has_value(), 0);
  case Opcode::Min:
  case Opcode::Max:
  case Opcode::And:
    return when(b == c, b);
  case Opcode::Equal:
    return when(b == c, 1);
  case Opcode::Less:
  case Opcode::LessUnsigned:
    return when(b == c, 0);
  case Opcode::Select:
    return when(b.isStatic() || c == d, b == 0 ? d : c);
  default:
    return std::nullopt;
  }
}

Size PlanBuilder::compute(Opcode opcode, const Size &b, const Size &c,
                          const Size &d) {
  if (std::optional<Size> simple = simplify(opcode, b, c, d))
    return *simple;
  std::array<int32_t, 3> operands = {registerOf(b), registerOf(c),
                                     registerOf(d)};
  return Size::ofRegister(
      emitComputation(opcode, operands[0], operands[1], operands[2]));
}

Size PlanBuilder::shorten(const Size &size) {
  constexpr size_t maxFactors = 8;
  return size.getRegisters().size() > maxFactors
             ? Size::ofRegister(registerOf(size))
             : size;
}

void PlanBuilder::assign(int32_t variable, const Size &value) {
  emit({Opcode::Copy, variable, registerOf(value)});
}

Size PlanBuilder::read(int32_t variable) {
  int32_t copy = newVariable();
  emit({Opcode::Copy, copy, variable});
  return Size::ofRegister(copy);
}

int32_t PlanBuilder::newSlot() {
  slots.push_back(
      {scopes.size(), /*definition=*/-1, nextStep(), /*isKept=*/false});
  return plan.slotCount++;
}

int32_t PlanBuilder::newConstantSlot() {
  int32_t slot = newSlot();
  slots[slot].isKept = true;
  return slot;
}

void PlanBuilder::use(int32_t slot, Steps endsInBranches) {
  SlotInfo &info = slots[slot];
  if (info.depth < scopes.size()) {
    endsInBranches.push_back(nextStep() + 1);
    scopes.back().captured[slot] = std::move(endsInBranches);
  } else {
    info.end = nextStep() + 1;
    info.endsInBranches = std::move(endsInBranches);
  }
}

int32_t PlanBuilder::allocate(const Size &bytes) {
  int32_t size = registerOf(bytes), slot = newSlot();
  use(slot);
  slots[slot].definition = emit({Opcode::Allocate, slot, size});
  return slot;
}

void PlanBuilder::allowOverwrite(int32_t slot, int32_t source) {
  if (slots[source].depth == scopes.size() && slots[source].end == nextStep())
    overwrites.push_back({slots[slot].definition, source, nextStep()});
}

int32_t PlanBuilder::own(int32_t slot, const Size &bytes) {
  int32_t size = registerOf(bytes), result = newSlot();
  use(slot);
  use(result);
  slots[result].definition = emit({Opcode::Own, result, slot, size});
  return result;
}

void PlanBuilder::share(int32_t to, int32_t from) {
  use(to);
  use(from);
  emit({Opcode::Share, to, from});
}

void PlanBuilder::release(int32_t slot) {
  use(slot);
  emit({Opcode::Release, slot});
}

void PlanBuilder::keep(int32_t slot, bool isOutput) {
  slots[slot].isKept = true;
  // Memory that is updated in place reaches the output from an earlier step.
  while (isOutput && slots[slot].definition >= 0) {
    runtime::PlanStep &step = plan.steps[slots[slot].definition];
    if (step.d != 0)
      break;
    step.d = ++outputCount;
    if (step.opcode == Opcode::Allocate)
      break;
    slot = step.b;
  }
}

Size PlanBuilder::load(int32_t slot, const Size &byteOffset, int bytes) {
  int32_t offset = registerOf(byteOffset), result = newVariable();
  use(slot);
  emit({Opcode::Load, result, slot, offset, bytes});
  return Size::ofRegister(result);
}

void PlanBuilder::store(int32_t slot, const Size &byteOffset, int bytes,
                        const Size &value) {
  runtime::PlanStep step = {Opcode::Store, registerOf(value), slot,
                            registerOf(byteOffset), bytes};
  use(slot);
  emit(step);
}

void PlanBuilder::launch(runtime::Launch launch) {
  for (const runtime::Launch::Argument &argument : launch.arguments)
    if (argument.slot >= 0)
      use(argument.slot);
  emit({Opcode::Launch, static_cast<int32_t>(plan.launches.size())});
  plan.launches.push_back(std::move(launch));
}

void PlanBuilder::check(const Size &condition, int32_t message) {
  if (!condition.isStatic() || condition == 0)
    emit({Opcode::Assert, registerOf(condition), message});
}

void PlanBuilder::closeScope(const LastUses &captured) {
  // Jumps out of the scope land on this step, after which captured slots are
  // freed.
  for (const auto &[slot, ends] : captured)
    use(slot, ends);
  emit({Opcode::Copy});
}

void PlanBuilder::when(const Size &condition, llvm::function_ref<void()> body,
                       llvm::function_ref<void()> otherwise) {
  if (condition == 0 && !otherwise)
    return;
  LastUses captured;
  auto addBranch = [&](const Size &isTaken, llvm::function_ref<void()> steps) {
    if (isTaken == 0)
      return;
    int32_t jump = emit({Opcode::JumpUnless, registerOf(isTaken)});
    scopes.emplace_back();
    steps();
    plan.steps[jump].b = nextStep();
    for (const auto &[slot, ends] : scopes.back().captured)
      captured[slot].append(ends);
    scopes.pop_back();
  };
  addBranch(condition, body);
  if (otherwise)
    addBranch(compute(Opcode::Xor, condition, 1), otherwise);
  closeScope(captured);
}

void PlanBuilder::once(llvm::function_ref<void()> body) {
  // Registers keep their values between calls.
  int32_t isDue = newVariable();
  plan.registers[isDue] = 1;
  when(Size::ofRegister(isDue), [&] {
    body();
    assign(isDue, 0);
  });
}

void PlanBuilder::repeat(llvm::function_ref<Size()> condition,
                         llvm::function_ref<void()> body,
                         std::optional<int32_t> message) {
  int32_t start = nextStep();
  scopes.emplace_back();
  int32_t exit = emit({Opcode::JumpUnless, registerOf(condition())});
  body();
  emit({Opcode::Repeat, 0, start, message.value_or(0), !message});
  plan.steps[exit].b = nextStep();
  LastUses captured = std::move(scopes.back().captured);
  scopes.pop_back();
  // The next trip needs them again.
  for (auto &[slot, ends] : captured)
    ends.clear();
  closeScope(captured);
}

void PlanBuilder::finish() {
  for (auto [allocation, source, end] : overwrites) {
    runtime::PlanStep &step = plan.steps[allocation];
    if (step.d == 0 && !slots[source].isKept && slots[source].end == end) {
      step.c = source;
      step.moves = true;
    }
  }

  std::vector<std::vector<int32_t>> dying(plan.steps.size() + 1);
  for (auto [slot, info] : llvm::enumerate(slots))
    if (!info.isKept) {
      dying[info.end].push_back(static_cast<int32_t>(slot));
      for (int32_t end : info.endsInBranches)
        dying[end].push_back(static_cast<int32_t>(slot));
    }

  std::vector<runtime::PlanStep> steps;
  std::vector<int32_t> newIndex;
  for (auto [index, step] : llvm::enumerate(plan.steps)) {
    newIndex.push_back(static_cast<int32_t>(steps.size()));
    std::vector<int32_t> &freed = dying[index + 1];
    if (step.opcode == Opcode::Own || step.opcode == Opcode::Share)
      step.moves = std::erase(freed, step.b) > 0;
    steps.push_back(step);
    for (int32_t slot : freed)
      steps.push_back({Opcode::Release, slot});
  }
  for (runtime::PlanStep &step : steps)
    if (step.opcode == Opcode::JumpUnless || step.opcode == Opcode::Repeat)
      step.b = newIndex[step.b];
  plan.steps = std::move(steps);
}

} // namespace mil::codegen
