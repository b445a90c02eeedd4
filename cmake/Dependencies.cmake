# Finds the libraries that utils/install-deps.sh installs.

find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR MATCHES "^2[12]$")
  message(FATAL_ERROR "${MLIR_DIR} has MLIR ${LLVM_PACKAGE_VERSION}; expected 21 or 22. "
                      "LLVM_PREFIX chooses another for a new build folder.")
endif()
# A conda environment has the other libraries beside MLIR.
if(EXISTS ${LLVM_INSTALL_PREFIX}/conda-meta)
  list(PREPEND CMAKE_PREFIX_PATH ${LLVM_INSTALL_PREFIX})
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
if(CMAKE_CROSSCOMPILING AND MIL_TABLEGEN)
  set(MLIR_TABLEGEN_EXE ${MIL_TABLEGEN})
endif()

find_package(absl REQUIRED)
find_package(fmt REQUIRED)
if(fmt_VERSION VERSION_LESS 11)
  # Its compile-time format checks do not compile with Clang 22.
  add_compile_definitions(FMT_CONSTEVAL=)
endif()
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
# Only Protobuf's own package knows that it needs Abseil, and Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(Threads REQUIRED)
find_library(MIL_LIBEXIF exif REQUIRED)
# libzip's own CMake package fails unless its command-line tools are installed.
find_library(MIL_LIBZIP zip REQUIRED)
if(APPLE)
  # The compiler does not search Homebrew's headers by itself.
  find_path(MIL_LIBEXIF_HEADERS libexif/exif-data.h REQUIRED)
  find_path(MIL_LIBZIP_HEADERS zip.h REQUIRED)
  include_directories(SYSTEM ${MIL_LIBEXIF_HEADERS} ${MIL_LIBZIP_HEADERS})
endif()
set(MIL_PUBLIC_LIBRARIES fmt::fmt absl::flat_hash_map absl::statusor absl::strings
                         Threads::Threads)

include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
                    ${PROJECT_BINARY_DIR})
