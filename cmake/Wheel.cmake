# The binaries of a self-contained wheel, in wheel/stage of the build folder. They
# are this build's objects, linked again with the static MLIR and LLVM.
# utils/build-wheel.sh adds the other libraries.

set(stage ${PROJECT_BINARY_DIR}/wheel/stage)
set(tools mil-opt mil-run mil-translate)

# Exporting only what the tools and the Python module use lets the linker drop
# most of LLVM.
set(exports ${PROJECT_BINARY_DIR}/wheel/exports.ld)
set(clients ${tools} mil-tool-support mil-python)
list(TRANSFORM clients REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_custom_command(OUTPUT ${exports} DEPENDS ${clients} ${objects}
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=${objects}" -DOUTPUT=${exports}
          -P ${CMAKE_CURRENT_LIST_DIR}/WriteExports.cmake
  VERBATIM)

file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
get_target_property(libraries mil-mlir LINK_LIBRARIES)
list(REMOVE_ITEM libraries MLIR LLVM)
add_library(mil-wheel-library SHARED EXCLUDE_FROM_ALL ${exports})
target_link_libraries(mil-wheel-library
  PRIVATE ${libraries} ${archives} z zstd rt ${CMAKE_DL_LIBS}
  INTERFACE ${MIL_PUBLIC_LIBRARIES})
target_link_options(mil-wheel-library PRIVATE ${exports}
                    LINKER:--undefined-version,--no-undefined)
set_target_properties(mil-wheel-library PROPERTIES LINK_DEPENDS ${exports}
  OUTPUT_NAME mil-mlir LIBRARY_OUTPUT_DIRECTORY ${stage}/lib)
set(binaries mil-wheel-library)

foreach(tool ${tools})
  add_executable(${tool}-wheel EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${tool}>)
  target_link_libraries(${tool}-wheel PRIVATE mil-tool-support mil-wheel-library)
  set_target_properties(${tool}-wheel PROPERTIES
    OUTPUT_NAME ${tool} RUNTIME_OUTPUT_DIRECTORY ${stage}/bin)
  list(APPEND binaries ${tool}-wheel)
endforeach()

get_target_property(nanobind mil-python LINK_LIBRARIES)
list(REMOVE_ITEM nanobind mil-mlir)
get_target_property(suffix mil-python SUFFIX)
add_library(mil-python-wheel MODULE EXCLUDE_FROM_ALL $<TARGET_OBJECTS:mil-python>)
target_link_libraries(mil-python-wheel PRIVATE ${nanobind} mil-wheel-library)
set_target_properties(mil-python-wheel PROPERTIES
  PREFIX "" OUTPUT_NAME _core SUFFIX ${suffix} LIBRARY_OUTPUT_DIRECTORY ${stage})
list(APPEND binaries mil-python-wheel)

foreach(binary ${binaries})
  set_property(TARGET ${binary} PROPERTY LINKER_LANGUAGE CXX)
  target_link_options(${binary} PRIVATE LINKER:--gc-sections,--as-needed,--strip-all)
endforeach()
add_custom_target(mil-wheel DEPENDS ${binaries})
