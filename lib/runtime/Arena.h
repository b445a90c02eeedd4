//===- Arena.h - Memory for the values inside a call ----------------------===//
//
// Each request gets the lowest free address, so a call lays out its values in
// the same way every time, in little space, whatever its shapes are. Once the
// first call has grown the arena, later ones ask the system for nothing.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_RUNTIME_ARENA_H
#define MIL_LIB_RUNTIME_ARENA_H

#include <cstddef>
#include <memory>
#include <vector>

namespace mil::runtime {

class Arena {
public:
  /// Aligned to a cache line; null if the system has no more.
  std::byte *allocate(size_t bytes);
  void free(std::byte *start, size_t bytes);

private:
  struct Gap {
    std::byte *start;
    size_t bytes;
  };

  std::vector<std::shared_ptr<std::byte>> regions;
  size_t nextRegionBytes = size_t{256} << 20;
  /// Sorted by address, and never adjacent.
  std::vector<Gap> gaps;
};

} // namespace mil::runtime

#endif // MIL_LIB_RUNTIME_ARENA_H
