//===- Interpreter.cpp - The loop that runs a plan ------------------------===//

#include "lib/runtime/Interpreter.h"

#include "lib/runtime/Pages.h"
#include "lib/support/Interrupt.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace mil::runtime {

Interpreter::Interpreter(const Plan &plan, ThreadPool &pool, int64_t maxBytes,
                         int64_t maxTrips)
    : plan(plan), pool(pool), dispatcher(pool, plan.scratchBytes),
      maxBytes(maxBytes), maxTrips(maxTrips), registers(plan.registers),
      slots(plan.slotCount), isConstant(plan.slotCount) {
  for (const Plan::Constant &constant : plan.constants) {
    bind(constant.slot, {Block::ReadOnly, constant.value.bytes()});
    isConstant[constant.slot] = true;
  }
  for (const Launch &launch : plan.launches)
    arguments.resize(std::max(arguments.size(), launch.arguments.size()));
}

void Interpreter::bind(int32_t slot, Block block) {
  if (idleBlocks.empty())
    idleBlocks.push_back(&blocks.emplace_back());
  Block *idle = idleBlocks.back();
  idleBlocks.pop_back();
  *idle = std::move(block);
  share(slot, idle);
}

void Interpreter::share(int32_t slot, Block *block) {
  ++block->references;
  release(slot);
  slots[slot] = block;
}

void Interpreter::release(int32_t slot) {
  if (Block *block = std::exchange(slots[slot], nullptr)) {
    --block->references;
    freeIfUnused(block);
  }
}

void Interpreter::freeIfUnused(Block *block) {
  if (block->references > 0 || block->claim != Block::Unclaimed)
    return;
  heldBytes -= static_cast<int64_t>(block->bytes);
  if (block->kind == Block::InArena)
    arena.free(block->data, block->bytes);
  block->owner.reset();
  idleBlocks.push_back(block);
}

std::optional<RunFailure> Interpreter::allocate(int32_t slot, int64_t bytes,
                                                int32_t output) {
  if (bytes < 0 || bytes > maxBytes)
    return RunFailure{RunFailure::TooLarge, bytes};
  if (bytes > maxBytes - heldBytes && !finishDeferred())
    return RunFailure{RunFailure::Interrupted};
  if (bytes > maxBytes - heldBytes)
    return RunFailure{RunFailure::TooLargeTogether, heldBytes + bytes};
  Block block{output ? Block::Output : Block::InArena, nullptr,
              static_cast<size_t>(bytes)};
  if (output) {
    recycled.resize(std::max<size_t>(recycled.size(), output));
    auto &[newer, older] = recycled[output - 1];
    auto isUsable = [&](const Recycled &memory) {
      return memory.data.use_count() == 1 && memory.bytes >= block.bytes;
    };
    if (!isUsable(newer))
      std::swap(newer, older);
    if (!isUsable(newer))
      newer = {allocatePages(block.bytes), block.bytes};
    // The last owner may have let go on another thread.
    std::atomic_thread_fence(std::memory_order_acquire);
    block.owner = newer.data;
    block.data = block.owner.get();
  } else {
    block.data = arena.allocate(block.bytes);
  }
  if (!block.data)
    return RunFailure{RunFailure::OutOfMemory, bytes};
  heldBytes += bytes;
  bind(slot, std::move(block));
  return std::nullopt;
}

std::optional<RunFailure> Interpreter::own(const PlanStep &step) {
  Block *source = slots[step.b];
  if (step.moves && source->references == 1 &&
      source->kind != Block::ReadOnly) {
    share(step.a, source);
  } else {
    if (source->claim == Block::Written && !finishDeferred())
      return RunFailure{RunFailure::Interrupted};
    if (std::optional<RunFailure> failure =
            allocate(step.a, registers[step.c], step.d))
      return failure;
    std::memcpy(slots[step.a]->data, source->data, registers[step.c]);
  }
  if (step.moves)
    release(step.b);
  return std::nullopt;
}

bool Interpreter::finishDeferred() {
  bool isDone = dispatcher.finish();
  for (Block *block : claimedBlocks) {
    block->claim = Block::Unclaimed;
    freeIfUnused(block);
  }
  claimedBlocks.clear();
  return isDone;
}

bool Interpreter::launch(const Launch &launch, bool mayDefer) {
  Dispatcher::Call call{plan.kernels[launch.kernel],
                        {arguments.data(), launch.arguments.size()},
                        registers[launch.items],
                        registers[launch.cycles]};
  if (call.items <= 0)
    return true;
  bool mustWait = dispatcher.isFull();
  int64_t *next = arguments.data();
  for (auto [reg, slot, isWritten] : launch.arguments) {
    int64_t value = registers[reg];
    if (slot >= 0) {
      const Block &block = *slots[slot];
      value += reinterpret_cast<int64_t>(block.data);
      mustWait |= block.claim > (isWritten ? Block::Unclaimed : Block::Read);
    }
    *next++ = value;
  }
  if (mustWait && !finishDeferred())
    return false;
  if (!mayDefer || !dispatcher.shouldDefer(call.cycles))
    return dispatcher.run(call);

  dispatcher.defer(call);
  for (auto [reg, slot, isWritten] : launch.arguments) {
    if (slot < 0)
      continue;
    Block *block = slots[slot];
    if (block->claim == Block::Unclaimed)
      claimedBlocks.push_back(block);
    block->claim =
        std::max(block->claim, isWritten ? Block::Written : Block::Read);
  }
  return true;
}

std::optional<RunFailure>
Interpreter::execute(std::vector<LaunchTiming> *timings) {
  using Clock = std::chrono::steady_clock;
  auto now = [start = timings ? Clock::now() : Clock::time_point()] {
    return std::chrono::duration<double, std::micro>(Clock::now() - start)
        .count();
  };
  int64_t *r = registers.data(), trips = 0;
  for (size_t next = 0; next < plan.steps.size();) {
    const PlanStep &step = plan.steps[next++];
    switch (step.opcode) {
    case Opcode::Allocate:
      if (step.moves && slots[step.c]->references == 1 &&
          slots[step.c]->kind == Block::InArena)
        share(step.a, slots[step.c]);
      else if (std::optional<RunFailure> failure =
                   allocate(step.a, r[step.b], step.d))
        return failure;
      break;
    case Opcode::Own:
      if (std::optional<RunFailure> failure = own(step))
        return failure;
      break;
    case Opcode::Share:
      share(step.a, slots[step.b]);
      if (step.moves)
        release(step.b);
      break;
    case Opcode::Release:
      release(step.a);
      break;
    case Opcode::Load: {
      if (slots[step.b]->claim == Block::Written && !finishDeferred())
        return RunFailure{RunFailure::Interrupted};
      int64_t bits = 0;
      std::memcpy(&bits, slots[step.b]->data + r[step.c], step.d);
      r[step.a] = evaluate(Opcode::Wrap, bits, int64_t{8} * step.d, 0);
      break;
    }
    case Opcode::Store:
      if (slots[step.b]->claim != Block::Unclaimed && !finishDeferred())
        return RunFailure{RunFailure::Interrupted};
      std::memcpy(slots[step.b]->data + r[step.c], &r[step.a], step.d);
      break;
    case Opcode::Launch: {
      const Launch &work = plan.launches[step.a];
      double start = timings ? now() : 0;
      if (!launch(work, /*mayDefer=*/!timings))
        return RunFailure{RunFailure::Interrupted};
      if (timings)
        timings->push_back(
            {&work, start, now() - start, r[work.flops], r[work.bytes]});
      break;
    }
    case Opcode::Assert:
      if (!r[step.a])
        return RunFailure{RunFailure::Assertion, step.b};
      break;
    case Opcode::JumpUnless:
      if (!r[step.a])
        next = step.b;
      break;
    case Opcode::Repeat:
      if (!step.d && ++trips > maxTrips)
        return RunFailure{RunFailure::TooManyTrips, step.c};
      if (isInterrupted())
        return RunFailure{RunFailure::Interrupted};
      next = step.b;
      break;
    default:
      r[step.a] = evaluate(step.opcode, r[step.b], r[step.c], r[step.d]);
    }
  }
  return std::nullopt;
}

void Interpreter::collect(absl::Span<const Tensor> inputs,
                          std::vector<Tensor> &outputs) {
  outputs.clear();
  for (const Plan::Port &port : plan.outputs) {
    Shape shape;
    for (int32_t extent : port.extents)
      shape.push_back(registers[extent]);
    // Only the first output in a block takes it, so that no two alias.
    Block &block = *slots[port.slot];
    bool isOwned = block.owner != nullptr;
    Tensor tensor = Tensor::view(port.type, std::move(shape), block.data,
                                 std::move(block.owner));
    outputs.push_back(isOwned ? std::move(tensor) : tensor.clone());
  }

  // A state may end with another's memory, which must be read before it is
  // written.
  std::vector<std::pair<const Tensor *, Tensor>> updates;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan.inputs[i].finalSlot < 0)
      continue;
    const Block &block = *slots[plan.inputs[i].finalSlot];
    if (block.data == inputs[i].bytes())
      continue;
    Tensor value =
        Tensor::view(inputs[i].dtype(), inputs[i].shape(), block.data, nullptr);
    updates.emplace_back(&inputs[i],
                         block.kind == Block::State ? value.clone() : value);
  }
  for (auto &[state, value] : updates)
    std::memcpy(state->bytes(), value.bytes(), value.byteSize());
}

std::optional<RunFailure> Interpreter::run(absl::Span<const Tensor> inputs,
                                           std::vector<Tensor> &outputs,
                                           std::vector<LaunchTiming> *timings) {
  if (!dispatcher.hasScratch())
    return RunFailure{RunFailure::OutOfMemory,
                      static_cast<int64_t>(plan.scratchBytes)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Plan::Port &port = plan.inputs[i];
    bind(port.slot, {port.finalSlot < 0 ? Block::ReadOnly : Block::State,
                     inputs[i].bytes()});
    for (size_t axis = 0; axis < port.extents.size(); ++axis)
      if (port.isFlexible[axis])
        registers[port.extents[axis]] = inputs[i].shape()[axis];
  }
  std::optional<RunFailure> failure = execute(timings);
  if (!finishDeferred() && !failure)
    failure = RunFailure{RunFailure::Interrupted};
  pool.rest();
  if (!failure)
    collect(inputs, outputs);
  for (int32_t slot = 0; slot < plan.slotCount; ++slot)
    if (slots[slot] && !isConstant[slot])
      release(slot);
  return failure;
}

} // namespace mil::runtime
