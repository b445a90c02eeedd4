find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *Test.cpp)
if(sources)
  add_executable(mil-unit-tests ${sources})
  add_dependencies(mil-unit-tests mil-generated)
  target_compile_options(mil-unit-tests PRIVATE -O0)
  target_link_libraries(mil-unit-tests PRIVATE mil-mlir GTest::gmock GTest::gtest_main)
endif()

add_library(mil-test-plugin MODULE tools/Inputs/Plugin.cpp)
mil_use_mlir(mil-test-plugin)
target_link_libraries(mil-test-plugin PRIVATE mil-mlir)

add_library(mil-wrong-pass MODULE numerics/Inputs/WrongPass.cpp)
mil_use_mlir(mil-wrong-pass)
target_link_libraries(mil-wrong-pass PRIVATE mil-mlir)

add_subdirectory(fuzz)

# The runtime has no MLIR, so it is cheap to build again: under ThreadSanitizer, or for AArch64.
file(GLOB runtime_sources ${PROJECT_SOURCE_DIR}/lib/runtime/*.cpp)
foreach(name support/Fork support/Interrupt tensor/DType tensor/Tensor)
  list(APPEND runtime_sources ${PROJECT_SOURCE_DIR}/lib/${name}.cpp)
endforeach()
if(NOT MIL_FUZZ)
  add_executable(mil-runtime-tsan runtime/RuntimeTest.cpp ${runtime_sources})
  target_compile_options(mil-runtime-tsan PRIVATE -fsanitize=thread -O0)
  target_link_options(mil-runtime-tsan PRIVATE -fsanitize=thread)
  target_link_libraries(mil-runtime-tsan PRIVATE absl::span fmt::fmt GTest::gmock
                        GTest::gtest_main)
endif()
add_subdirectory(random)
add_subdirectory(aarch64)
