# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts. It names the folders and moves to the project's root.
#
#   MIL_BUILD_DIR   the build folder (default: build)
#   MIL_VENV        the Python environment of the tests (default: venv in the build folder)
#   MIL_MODELS_DIR  the real models' conversions and Python environment
#                   (default: ~/.cache/mil-mlir-models)

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath -m "${MIL_BUILD_DIR:-$root/build}")
venv=$(realpath -ms "${MIL_VENV:-$build/venv}")
python=$venv/bin/python
models=$(realpath -ms "${MIL_MODELS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/mil-mlir-models}")
export MIL_BUILD_DIR=$build MIL_VENV=$venv MIL_MODELS_DIR=$models
cd "$root"

heading() {
  printf '\n== %s\n' "$*"
}

models_python() {
  PYTHONPATH=$root/utils:$root/test HF_HUB_DISABLE_TELEMETRY=1 TQDM_DISABLE=1 \
    "$models/venv/bin/python" "$@"
}
