# Each source folder is one object library, and all link into libmil-mlir.

add_custom_target(mil-generated)

# mil_tablegen(<td> <output> <generator flags>...)
function(mil_tablegen source output)
  set(LLVM_TARGET_DEFINITIONS ${source})
  get_filename_component(folder ${CMAKE_CURRENT_BINARY_DIR}/${output} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  mlir_tablegen(${output} ${ARGN})
  file(RELATIVE_PATH path ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_BINARY_DIR}/${output})
  string(MAKE_C_IDENTIFIER "generate_${path}" target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(mil-generated ${target})
endfunction()

# Gives a target the generated headers, and MLIR's precompiled.
function(mil_use_mlir target)
  add_dependencies(${target} mil-generated)
  if(TARGET mil-dialect AND NOT target STREQUAL "mil-dialect")
    target_precompile_headers(${target} REUSE_FROM mil-dialect)
    # CMake would compile an executable with -fPIE, which the header rejects.
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_options(${target} PRIVATE -fPIC)
  endif()
endfunction()

# mil_component(<name> <folder> [MLIR] [NUMERIC])
#   MLIR     the sources work on the IR
#   NUMERIC  the sources hold hot loops
function(mil_component name folder)
  cmake_parse_arguments(ARG "MLIR;NUMERIC" "" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS
       ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_library(${name} OBJECT ${sources})
  if(ARG_MLIR)
    mil_use_mlir(${name})
  endif()
  if(ARG_NUMERIC AND NOT CMAKE_BUILD_TYPE)
    # A precompiled header fixes the optimisation level, but not the passes.
    target_compile_options(${name} PRIVATE
      "$<IF:$<BOOL:${ARG_MLIR}>,-ftree-vectorize;-funroll-loops,-O2>")
  endif()
  set_property(GLOBAL APPEND PROPERTY MIL_COMPONENTS ${name})
endfunction()

function(mil_link_components)
  get_property(components GLOBAL PROPERTY MIL_COMPONENTS)
  add_library(mil-mlir SHARED)
  target_link_libraries(mil-mlir
    PRIVATE ${components} protobuf::libprotobuf JPEG::JPEG PNG::PNG
            ${MIL_LIBEXIF} ${MIL_LIBZIP}
    PUBLIC MLIR LLVM ${MIL_PUBLIC_LIBRARIES})
endfunction()
