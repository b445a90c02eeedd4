# Finds MLIR and the Clang that goes with it. This runs before project(), so that
# a machine with neither gets one message.

set(debian_llvm /usr/lib/llvm-22)
find_path(MLIR_DIR MLIRConfig.cmake
  HINTS $ENV{LLVM_PREFIX} $ENV{CONDA_PREFIX} ${debian_llvm}
        /opt/homebrew/opt/llvm@22 /usr/local/opt/llvm@22
  PATHS /usr/local /usr
  PATH_SUFFIXES lib/cmake/mlir lib64/cmake/mlir)
if(NOT MLIR_DIR)
  message(FATAL_ERROR [[
Building mil-mlir needs MLIR 21 or 22, and none was found. Install a mil-mlir wheel, which needs nothing else, or get the toolchain in a checkout and try again:
  Debian 12:  utils/install-deps.sh
  elsewhere:  conda env create -f environment.yml && conda activate mil-mlir
If MLIR is installed, set LLVM_PREFIX to the folder that has lib/cmake/mlir.]])
endif()

# The system's compiler may be older than that MLIR. Under pip, CXX is whatever
# built Python.
if(NOT DEFINED CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  get_filename_component(llvm_prefix ${MLIR_DIR}/../../.. ABSOLUTE)
  if(llvm_prefix STREQUAL debian_llvm)
    find_program(CMAKE_C_COMPILER clang-22)
    find_program(CMAKE_CXX_COMPILER clang++-22)
  elseif(EXISTS ${llvm_prefix}/bin/clang++)
    set(CMAKE_C_COMPILER ${llvm_prefix}/bin/clang CACHE FILEPATH "")
    set(CMAKE_CXX_COMPILER ${llvm_prefix}/bin/clang++ CACHE FILEPATH "")
  endif()
endif()
