# The toolchain from conda-forge, for systems other than Debian 12. utils/install-deps.sh installs
# it in the build folder; `conda env create` gives one in which `pip install .` works.
name: mil-mlir
channels: [conda-forge, nodefaults]
dependencies:
  - ccache
  - clang=21
  - clangxx=21
  - cmake
  - fmt
  - gmock
  - gtest
  - libabseil
  - libexif
  - libjpeg-turbo
  - libpng
  - libprotobuf
  - libzip
  - lld=21
  - llvmdev=21
  - mlir=21
  - ninja
  - pip
  - python=3.11
  - zlib
