# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts. It names the folders and moves to the project's root.
#
#   MIL_BUILD_DIR  the build folder (default: build)
#   MIL_VENV       the Python environment of the tests (default: venv in the build folder)

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath -m "${MIL_BUILD_DIR:-$root/build}")
venv=$(realpath -ms "${MIL_VENV:-$build/venv}")
python=$venv/bin/python
export MIL_BUILD_DIR=$build MIL_VENV=$venv
cd "$root"

heading() {
  printf '\n== %s\n' "$*"
}
