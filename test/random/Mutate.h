//===- Mutate.h - Makes a program odd or hostile --------------------------===//

#ifndef MIL_TEST_RANDOM_MUTATE_H
#define MIL_TEST_RANDOM_MUTATE_H

#include "test/random/Program.h"

namespace mil::random {

/// Changes a few operands, inputs or types at random. The result passes the
/// verifier, but need not run.
Program mutate(Program program, uint64_t seed);

} // namespace mil::random

#endif // MIL_TEST_RANDOM_MUTATE_H
