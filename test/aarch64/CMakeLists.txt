# The two halves of `utils/aarch64.sh --quick`.

add_executable(mil-run-call RunCall.cpp)
target_link_libraries(mil-run-call PRIVATE absl::span fmt::fmt ${CMAKE_DL_LIBS})
if(CMAKE_CROSSCOMPILING)
  target_sources(mil-run-call PRIVATE ${runtime_sources})
else()
  target_link_libraries(mil-run-call PRIVATE mil-mlir)
endif()

add_executable(mil-run-emulated EmulatedKernels.cpp $<TARGET_OBJECTS:mil-run>)
mil_use_mlir(mil-run-emulated)
target_link_libraries(mil-run-emulated PRIVATE mil-mlir mil-tool-support)
