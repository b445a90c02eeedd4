#!/usr/bin/env bash
# Installs a wheel in a fresh virtual environment of python3, and runs its demo and the Python
# package's tests against it. It needs no toolchain. Further arguments go to pytest.

if [[ ! -f ${1:-} ]]; then
  echo "usage: $0 WHEEL [PYTEST ARGUMENT...]" >&2
  exit 1
fi
wheel=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
export MIL_TOOLCHAIN=system
# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1
python3 -m venv "$scratch"
PATH=$scratch/bin:$PATH

heading "With only NumPy"
pip install --no-compile "$wheel"
python -c 'import mil_mlir'
mil-run --demo

heading Tests
pip install --no-compile --constraint utils/requirements.txt coremltools pillow pytest
# The tests take the environment for a build folder, which has bin/ and python/.
ln -s "$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')" "$scratch/python"
# One test reads the headers that a build generates.
MIL_BUILD_DIR=$scratch python -m pytest --quiet -rfEs -p no:cacheprovider test/python \
  --deselect test/python/test_graph.py::test_the_builder_and_its_stubs_have_every_op "${@:2}"
