//===- Sizes.h - The other sizes that a flexible program runs at ----------===//

#ifndef MIL_TEST_RANDOM_SIZES_H
#define MIL_TEST_RANDOM_SIZES_H

#include "test/random/Dice.h"
#include "test/random/Program.h"

namespace mil::random {

/// Mostly lists ranges or enumerated shapes around the inputs' extents. Equal
/// extents get equal lists, since ops often need them to stay equal.
void listSizes(Program &program, Dice &dice);
/// Forgets the lists if an input no longer keeps to its own.
void unlistBrokenSizes(Program &program);

/// The inputs again with each flexible extent at its least, at its most, and
/// mixed. The program need not accept them.
std::vector<std::vector<Tensor>> resizedInputs(const Program &program);

/// Whether flexible extents that are equal in the program's own inputs differ
/// in these.
bool partsEqualExtents(const Program &program, llvm::ArrayRef<Tensor> inputs);

} // namespace mil::random

#endif // MIL_TEST_RANDOM_SIZES_H
