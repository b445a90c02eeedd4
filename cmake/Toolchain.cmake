# Language level, warnings and the settings that keep the build fast.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Code that walks the IR spends its time inside libMLIR, so the default build
# compiles it at -O1, which is quicker. Numeric components ask for more.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
  add_compile_definitions(NDEBUG)
endif()
# The assertions in MLIR's headers catch bad casts, and overruns that stay
# inside a context's memory, where sanitizers do not look.
if(MIL_ASSERTIONS OR MIL_FUZZ)
  add_compile_options(-UNDEBUG)
endif()
add_compile_options(-Wall -Wextra -Wno-unused-parameter
                    -Wno-missing-field-initializers)

# Plain x86-64 has no fused multiply-add. Elsewhere the compiler would use one,
# and the evaluator and the compressors would round differently.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-ffp-contract=off)
endif()

# MIL_ORIGIN is how a library search path names the binary's own folder.
if(APPLE)
  set(MIL_ORIGIN @loader_path)
else()
  set(MIL_ORIGIN $ORIGIN)
  add_compile_options(-fno-semantic-interposition)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  if(NOT APPLE)
    add_link_options(-fuse-ld=lld)
  endif()
endif()

find_program(MIL_CCACHE ccache)
if(MIL_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${MIL_CCACHE})
endif()
