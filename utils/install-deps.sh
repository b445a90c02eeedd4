#!/usr/bin/env bash
# Installs what the build needs, with --tests what the tests and linters need, with --models what
# the real models and the benchmark need (--llama adds the benchmark's llama.cpp), and with --wheel,
# --aarch64 or --macos what the script of that name needs. It does nothing when all is there.
# Debian's packages need root or sudo, and conda-forge's need neither.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

library_packages=(
  libabsl-dev libexif-dev libfmt-dev libgmock-dev libgtest-dev libjpeg-dev libmlir-22-dev libpng-dev
  libprotobuf-dev libzip-dev llvm-22-dev mlir-22-tools zlib1g-dev
)
build_packages=(
  "${library_packages[@]}" ccache clang-22 cmake lld-22 llvm-22-tools ninja-build protobuf-compiler
  python3-dev python3-venv
)
test_packages=(
  chromium clang-format-22 clang-tidy-22 git graphviz libclang-rt-22-dev shellcheck time xz-utils
)

install_debian_packages() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  heading "Installing ${missing[*]}"
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "error: there is no sudo; install these as root: ${missing[*]}" >&2
      echo "Or set MIL_TOOLCHAIN=conda, which needs no root." >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  # One broken source makes the update fail, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Debian's arm64 -dev packages cannot be installed beside the host's, so they go in a folder.
unpack_arm64_packages() {
  local archive state=$MIL_SYSROOT/apt installed=$MIL_SYSROOT/mil-packages.txt
  [[ -f $installed && $(<"$installed") == "$*" ]] && return
  heading "Unpacking arm64 packages in $MIL_SYSROOT"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state"
    -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)")
  mkdir -p "$state"/{lists,archives}/partial
  "${apt[@]}" update || true
  "${apt[@]}" install --download-only --no-install-recommends "$@"
  for archive in "$state"/archives/*.deb; do
    dpkg-deb --extract "$archive" "$MIL_SYSROOT"
  done
  rm -rf "$state"
  # An absolute link would lead out of the folder.
  find "$MIL_SYSROOT" -lname '/*' -printf "$MIL_SYSROOT%l\0%p\0" | xargs -0 -n 2 ln -sfnr
  echo "$*" >"$installed"
}

# create_conda_environment PREFIX PACKAGE...
create_conda_environment() {
  local conda verb=create installed=$1/mil-packages.txt
  [[ -f $installed && $(<"$installed") == "${*:2}" ]] && return
  if ! conda=$(find_conda); then
    echo "error: this needs micromamba, mamba or conda on the path; see docs/install.md" >&2
    exit 1
  fi
  heading "Installing conda-forge's packages in $1"
  [[ ! -d $1/conda-meta ]] || verb=install
  "$conda" "$verb" --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
  echo "${*:2}" >"$installed"
}

install_conda_packages() {
  local packages
  read -ra packages <<<"$(sed -n 's/^  - //p' environment.yml | xargs)"
  # An environment file cannot name a package for one platform. The sysroot sets the oldest glibc
  # that the build runs on.
  case $(uname -sm) in
  "Linux x86_64") packages+=(patchelf sysroot_linux-64=2.28) ;;
  "Linux aarch64") packages+=(patchelf sysroot_linux-aarch64=2.28) ;;
  esac
  create_conda_environment "$conda_prefix" "${packages[@]}"
}

# install_packages DEBIAN_PACKAGE...
install_packages() {
  case $MIL_TOOLCHAIN in
  debian) install_debian_packages "$@" ;;
  conda) install_conda_packages ;;
  esac
}

# install_python_packages REQUIREMENTS VENV [PIP FLAG...]
install_python_packages() {
  local installed=$2/mil-${1##*/}
  cmp -s "$1" "$installed" && return
  heading "Installing Python packages in $2"
  [[ -x $2/bin/pip ]] || python3 -m venv "$2"
  "$2/bin/python" -m pip install --quiet --disable-pip-version-check -r "$1" "${@:3}"
  cp "$1" "$installed"
  # A build that was configured without nanobind has to look again.
  touch -c "$build/CMakeCache.txt"
}

case $* in
"") install_packages "${build_packages[@]}" ;;
--tests)
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  install_python_packages utils/requirements.txt "$venv"
  # Only Debian's LLVM comes with lit.
  [[ $MIL_TOOLCHAIN == debian || -x $venv/bin/lit ]] ||
    "$python" -m pip install --quiet --disable-pip-version-check lit
  ;;
--models)
  install_packages "${build_packages[@]}" flite python3-venv time
  # Compiling all of PyTorch ahead would take longer than the smallest model's check.
  install_python_packages utils/requirements-models.txt "$models/venv" --no-compile
  ;;
--llama)
  "$root/utils/install-deps.sh" --models
  install_packages g++
  install_python_packages utils/requirements-llama.txt "$models/venv"
  ;;
--aarch64)
  install_debian_packages "${build_packages[@]}" qemu-user
  unpack_arm64_packages "${library_packages[@]}" libstdc++-12-dev
  ;;
--macos) install_python_packages utils/requirements-macos.txt "$build/macos/venv" ;;
--wheel)
  install_conda_packages
  install_python_packages utils/requirements-wheel.txt "$build/wheel/venv-3.11"
  create_conda_environment "$build/wheel/python-3.12" python=3.12
  PATH=$build/wheel/python-3.12/bin:$PATH \
    install_python_packages utils/requirements-wheel.txt "$build/wheel/venv-3.12"
  ;;
*)
  echo "usage: $0 [--tests | --wheel | --aarch64 | --macos | --models | --llama]" >&2
  exit 1
  ;;
esac
