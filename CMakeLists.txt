cmake_minimum_required(VERSION 3.25)

# Debian's plain `clang` and `g++` are older than the MLIR that we link. Under
# pip, CXX is whatever built Python.
if(NOT DEFINED CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(CMAKE_C_COMPILER clang-22)
  find_program(CMAKE_CXX_COMPILER clang++-22)
endif()
project(mil-mlir VERSION 0.1.0 LANGUAGES C CXX)

option(MIL_BUILD_TESTS "Build the unit tests and the test plugins" ON)
option(MIL_ASSERTIONS "Keep assertions, those in MLIR's headers too" OFF)
option(MIL_FUZZ "Build the fuzz targets, and all else under ASan and UBSan" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Dependencies)
include(Components)
include(Protobuf)

if(MIL_FUZZ)
  add_compile_options(-gline-tables-only
                      -fsanitize=address,undefined,fuzzer-no-link
                      -fno-sanitize=vptr -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(dialect)
add_subdirectory(lib)
add_subdirectory(passes)
mil_link_components()

add_subdirectory(tools)
add_subdirectory(lib/python)
include(Install)
if(MIL_BUILD_TESTS)
  add_subdirectory(test)
endif()
