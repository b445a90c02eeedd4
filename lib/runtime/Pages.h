//===- Pages.h - Large blocks of memory, on huge pages --------------------===//
//
// The runtime's only contact with the operating system's memory calls.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_RUNTIME_PAGES_H
#define MIL_LIB_RUNTIME_PAGES_H

#include <cstddef>
#include <memory>

namespace mil::runtime {

/// Zeros that take no memory until they are touched; null if there is no room.
std::shared_ptr<std::byte> allocatePages(size_t bytes);

} // namespace mil::runtime

#endif // MIL_LIB_RUNTIME_PAGES_H
