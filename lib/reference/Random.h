//===- Random.h - The generator behind the random ops ---------------------===//
//
// The generator is counter-based: draw `n` of a stream is a function of the
// stream's key and of `n` alone. So both engines give the same numbers in any
// order and on any number of threads, and every call of a model gives the same
// ones. With `u(n) = randomUnit(key, n)`, element `i` of a result, counted in
// row-major order, is computed in fp32 as:
//
//   random_uniform      low + (high - low) * u(i)
//   random_bernoulli    u(i) < prob ? 1 : 0
//   random_normal       mean + stddev * (sqrt(-2 * log(1 - u(2i)))
//                                        * cos(2 pi * u(2i + 1)))
//   random_categorical  the number of classes c, the last aside, for which
//                       w[0] + ... + w[c] <= u(i) * (the sum of all w)
//
// where `w` is the element's row of `x` in `probs` mode, and `exp(x - max(x))`
// of that row in `logits` mode.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_REFERENCE_RANDOM_H
#define MIL_LIB_REFERENCE_RANDOM_H

#include "dialect/Names.h"
#include "llvm/Support/xxhash.h"

#include <cstdint>

namespace mil {

/// The constants of the SplitMix64 generator.
constexpr uint64_t randomIncrement = 0x9e3779b97f4a7c15;
constexpr uint64_t randomMultipliers[] = {0xbf58476d1ce4e5b9,
                                          0x94d049bb133111eb};

/// Draw `counter` of the stream `key`.
constexpr uint64_t randomBits(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * randomIncrement;
  bits = (bits ^ (bits >> 30)) * randomMultipliers[0];
  bits = (bits ^ (bits >> 27)) * randomMultipliers[1];
  return bits ^ (bits >> 31);
}

/// The draw's top 24 bits as a number in [0, 1), which fp32 holds exactly.
constexpr float randomUnit(uint64_t key, uint64_t counter) {
  return static_cast<float>(randomBits(key, counter) >> 40) * 0x1p-24F;
}

/// The stream of a random op. An unset seed (-1) is replaced by a hash of the
/// result's name, which differs between ops and survives rewrites and saving,
/// or by the op's position if it has no name.
inline uint64_t randomKey(mlir::Operation *op, int64_t seed) {
  if (seed != -1)
    return randomBits(0, seed);
  if (llvm::StringRef name = nameOf(op->getResult(0)); !name.empty())
    return llvm::xxh3_64bits(name);
  return randomBits(1,
                    std::distance(op->getBlock()->begin(), op->getIterator()));
}

} // namespace mil

#endif // MIL_LIB_REFERENCE_RANDOM_H
