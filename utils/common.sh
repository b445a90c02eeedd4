# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts. It names the folders and moves to the project's root.
#
#   MIL_BUILD_DIR   the build folder (default: build)
#   MIL_VENV        the Python environment of the tests (default: venv in the build folder)
#   MIL_MODELS_DIR  the real models' conversions and Python environment
#                   (default: ~/.cache/mil-mlir-models)
#   MIL_TOOLCHAIN   debian, conda, or system for packages that you install yourself
#                   (default: see default_toolchain)
#   MIL_CONDA_PREFIX  the conda environment (default: conda in the build folder)

set -euo pipefail

# macOS's realpath refuses a path that does not exist yet.
absolute() {
  realpath -ms "$1" 2>/dev/null || { [[ $1 == /* ]] && echo "$1"; } || echo "$PWD/$1"
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(absolute "${MIL_BUILD_DIR:-$root/build}")
[[ ! -d $build ]] || build=$(cd "$build" && pwd -P)
venv=$(absolute "${MIL_VENV:-$build/venv}")
python=$venv/bin/python
models=$(absolute "${MIL_MODELS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/mil-mlir-models}")
conda_prefix=$(absolute "${MIL_CONDA_PREFIX:-$build/conda}")
export MIL_BUILD_DIR=$build MIL_VENV=$venv MIL_MODELS_DIR=$models
export MIL_CONDA_PREFIX=$conda_prefix MIL_SYSROOT=$root/build-aarch64/sysroot
cd "$root"

find_conda() {
  type -P micromamba || type -P mamba || type -P conda
}

default_toolchain() {
  if [[ -d $conda_prefix/conda-meta ]]; then
    echo conda
  elif [[ -n ${LLVM_PREFIX:-} ]]; then
    echo system
  elif grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then
    echo debian
  elif ! find_conda >/dev/null && [[ -d /usr/lib/llvm-22 || $(type -P brew) ]]; then
    echo system
  else
    echo conda
  fi
}

export MIL_TOOLCHAIN=${MIL_TOOLCHAIN:-$(default_toolchain)}
case $MIL_TOOLCHAIN in
debian) export LLVM_PREFIX=/usr/lib/llvm-22 ;;
conda)
  export LLVM_PREFIX=$conda_prefix PATH=$conda_prefix/bin:$PATH CC=clang CXX=clang++
  export CMAKE_PREFIX_PATH=$conda_prefix
  ;;
system)
  LLVM_PREFIX=${LLVM_PREFIX:-$(brew --prefix llvm@22 2>/dev/null || echo /usr/lib/llvm-22)}
  export LLVM_PREFIX
  ;;
*)
  echo "error: MIL_TOOLCHAIN is '$MIL_TOOLCHAIN'; expected debian, conda or system" >&2
  exit 1
  ;;
esac

require_debian() {
  [[ $MIL_TOOLCHAIN != debian ]] || return 0
  echo "error: $0 needs Debian 12's toolchain, but MIL_TOOLCHAIN is $MIL_TOOLCHAIN" >&2
  exit 1
}

cores() {
  nproc 2>/dev/null || getconf _NPROCESSORS_ONLN
}

heading() {
  printf '\n== %s\n' "$*"
}

failed=()

# check NAME COMMAND...: a failure does not end the script, and `conclude` names it.
check() {
  heading "$1"
  "${@:2}" || failed+=("$1")
}

# conclude MESSAGE: for when no check has failed.
conclude() {
  if ((${#failed[@]})); then
    heading "Failed: ${failed[*]}"
    exit 1
  fi
  heading "$1"
}

models_python() {
  PYTHONPATH=$root/utils:$root/test HF_HUB_DISABLE_TELEMETRY=1 TQDM_DISABLE=1 \
    "$models/venv/bin/python" "$@"
}
