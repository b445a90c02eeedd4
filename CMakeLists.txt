cmake_minimum_required(VERSION 3.25)

include(cmake/LocateMLIR.cmake)
project(mil-mlir VERSION 0.2.0 LANGUAGES C CXX)

option(MIL_BUILD_TESTS "Build the unit tests and the test plugins" ON)
option(MIL_ASSERTIONS "Keep assertions, those in MLIR's headers too" OFF)
option(MIL_FUZZ "Build the fuzz targets, and all else under ASan and UBSan" OFF)
option(MIL_WHEEL "Add the targets that utils/build-wheel.sh builds" OFF)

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
if(MIL_WHEEL)
  include(Wheel)
endif()
if(MIL_BUILD_TESTS)
  add_subdirectory(test)
endif()
