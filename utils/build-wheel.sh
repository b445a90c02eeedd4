#!/usr/bin/env bash
# Builds a manylinux_2_28 wheel in the given folder. It needs only NumPy, and serves Python 3.11
# and later. The toolchain is conda-forge's on every system, and the build folder is build-wheel.

if (($# != 1)) || [[ $1 == -* ]]; then
  echo "usage: $0 DIR" >&2
  exit 1
fi
if [[ $(uname) != Linux ]]; then
  echo "error: this builds Linux wheels; .github/workflows/wheels.yml has macOS's commands" >&2
  exit 1
fi
mkdir -p "$1" && destination=$(cd "$1" && pwd) || exit 1
export MIL_TOOLCHAIN=conda MIL_BUILD_DIR=${MIL_BUILD_DIR:-$(dirname "$0")/../build-wheel}
# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --wheel
work=$build/wheel
rm -rf "$work"/{stage,plain,unpacked,packed}

# nanobind's stable ABI starts at Python 3.12, so 3.11 gets a module of its own. Each Python
# imports the one that fits it.
for version in 3.12 3.11; do
  heading "Building for Python $version"
  cmake -G Ninja -B "$build" --log-level=WARNING -U '*Python*' -U 'NB_*' -DMIL_WHEEL=ON \
    -DPython_EXECUTABLE="$work/venv-$version/bin/python"
  ninja -C "$build" -j "$(cores)" mil-wheel
done

heading Packing
PATH=$work/venv-3.11/bin:$PATH
pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation -w "$work/plain" \
  -C wheel.cmake=false -C wheel.platlib=true -C wheel.py-api=cp311 .
wheel unpack -d "$work/unpacked" "$work"/plain/*.whl
tree=$(echo "$work"/unpacked/*)
cp -R "$work"/stage/* "$tree/mil_mlir"
python utils/bundle_libraries.py "$tree" "$conda_prefix"
mkdir "$work/packed"
wheel pack -d "$work/packed" "$tree"
# Nothing is left to repair: this checks the symbol versions, and tags the wheel.
auditwheel repair --only-plat --plat "manylinux_2_28_$(uname -m)" -w "$destination" \
  "$work"/packed/*.whl
