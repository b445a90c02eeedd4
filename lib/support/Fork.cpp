//===- Fork.cpp - Telling that the process has forked ---------------------===//

#include "lib/support/Fork.h"

#include <pthread.h>

namespace mil {

// Only a new child writes it, while it has one thread. It spares each kernel
// the system call of `getpid`.
static uint32_t generation = 0;
[[maybe_unused]] static const int isCounting =
    pthread_atfork(nullptr, nullptr, [] { ++generation; });

uint32_t forkGeneration() { return generation; }

} // namespace mil
