//===- Shrink.h - Makes a failing program small ---------------------------===//

#ifndef MIL_TEST_RANDOM_SHRINK_H
#define MIL_TEST_RANDOM_SHRINK_H

#include "test/random/Program.h"

namespace mil::random {

/// Takes out outputs and ops for as long as `fails` holds.
Program shrink(Program program,
               llvm::function_ref<bool(const Program &)> fails);

} // namespace mil::random

#endif // MIL_TEST_RANDOM_SHRINK_H
