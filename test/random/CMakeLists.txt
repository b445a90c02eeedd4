file(GLOB sources CONFIGURE_DEPENDS *.cpp recipes/*.cpp)
add_executable(mil-random-programs ${sources})
mil_use_mlir(mil-random-programs)
target_link_libraries(mil-random-programs PRIVATE mil-mlir)

add_library(mil-planted-faults MODULE Inputs/PlantedFaults.cpp)
mil_use_mlir(mil-planted-faults)
target_link_libraries(mil-planted-faults PRIVATE mil-mlir)
