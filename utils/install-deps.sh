#!/usr/bin/env bash
# Installs what the build needs on Debian, and with --tests what the tests and linters need.
# It does nothing when all is there. It runs as root, or as a user with sudo.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

build_packages=(
  ccache clang-22 cmake libabsl-dev libfmt-dev libgmock-dev libgtest-dev libjpeg-dev
  libmlir-22-dev libpng-dev libprotobuf-dev libzip-dev lld-22 llvm-22-dev llvm-22-tools
  mlir-22-tools ninja-build protobuf-compiler zlib1g-dev
)
test_packages=(
  chromium clang-format-22 clang-tidy-22 git graphviz libclang-rt-22-dev python3-venv shellcheck
  xz-utils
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

install_python_packages() {
  local installed=$venv/mil-requirements.txt
  cmp -s utils/requirements.txt "$installed" && return
  heading "Installing Python packages in $venv"
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$python" -m pip install --quiet --disable-pip-version-check -r utils/requirements.txt
  cp utils/requirements.txt "$installed"
}

case $* in
"") install_packages "${build_packages[@]}" ;;
--tests)
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  install_python_packages
  ;;
*)
  echo "usage: $0 [--tests]" >&2
  exit 1
  ;;
esac
