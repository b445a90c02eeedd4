#!/usr/bin/env bash
# Installs what the build needs on Debian, with --tests what the tests and linters need, and with
# --models what the real models and the benchmark need; --llama adds the benchmark's llama.cpp to
# those. It does nothing when all is there. It runs as root, or as a user with sudo.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

build_packages=(
  ccache clang-22 cmake libabsl-dev libexif-dev libfmt-dev libgmock-dev libgtest-dev libjpeg-dev
  libmlir-22-dev libpng-dev libprotobuf-dev libzip-dev lld-22 llvm-22-dev llvm-22-tools
  mlir-22-tools ninja-build protobuf-compiler python3-dev python3-venv zlib1g-dev
)
test_packages=(
  chromium clang-format-22 clang-tidy-22 git graphviz libclang-rt-22-dev shellcheck time xz-utils
)

install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so these packages are taken to be installed: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  heading "Installing ${missing[*]}"
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "error: there is no sudo; install these as root: ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  # One broken source makes the update fail, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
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
  touch --no-create "$build/CMakeCache.txt"
}

case $* in
"") install_packages "${build_packages[@]}" ;;
--tests)
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  install_python_packages utils/requirements.txt "$venv"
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
*)
  echo "usage: $0 [--tests | --models | --llama]" >&2
  exit 1
  ;;
esac
