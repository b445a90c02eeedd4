# The Python package, in python/ of the build folder. It is built if the first of
# these has nanobind: -DPython_EXECUTABLE, the tests' environment, python3.

if(MIL_FUZZ)
  return()
endif()
if(Python_EXECUTABLE)
  set(python ${Python_EXECUTABLE})
elseif(CMAKE_CROSSCOMPILING)
  # A search would find this machine's Python, whose headers are not the target's.
  return()
else()
  find_program(python python3 NO_CACHE NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH
               HINTS $ENV{MIL_VENV} ${PROJECT_BINARY_DIR}/venv PATH_SUFFIXES bin)
endif()
execute_process(COMMAND ${python} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_ROOT AND NOT SKBUILD)
  message(STATUS "No nanobind, so the Python package is not built")
  return()
endif()
set(Python_EXECUTABLE ${python} CACHE FILEPATH "The Python to build the package for")
set(components Interpreter Development.Module)
set(abi "")
if(MIL_WHEEL)
  # nanobind ignores this before Python 3.12.
  set(abi STABLE_ABI)
  list(APPEND components Development.SABIModule)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS ${components})
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/mil_mlir)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# These options and the visibility keep the flags of the precompiled header.
nanobind_add_module(mil-python NOMINSIZE PROTECT_STACK NB_SUPPRESS_WARNINGS ${abi}
                    ${sources})
set_property(TARGET mil-python PROPERTY CXX_VISIBILITY_PRESET)
mil_use_mlir(mil-python)
target_link_libraries(mil-python PRIVATE mil-mlir)
target_compile_definitions(mil-python PRIVATE MIL_VERSION="${PROJECT_VERSION}")
set_target_properties(mil-python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH "${MIL_ORIGIN}/lib" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS mil-python LIBRARY DESTINATION . COMPONENT Python EXCLUDE_FROM_ALL)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/mil_mlir mil_mlir/*.*)
foreach(name ${files})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/mil_mlir/${name})
  add_custom_command(OUTPUT ${package}/${name} DEPENDS ${source}
                     COMMAND ${CMAKE_COMMAND} -E copy ${source} ${package}/${name})
  target_sources(mil-python PRIVATE ${package}/${name})
endforeach()
