#!/usr/bin/env bash
# Installs the Python package in each of the given ways (default: source wheel git). Each gets a
# fresh virtual environment outside the checkout, and runs the demo model from another folder.
# `git` installs the last commit.
# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh
scratch=$(mktemp -d)
fixed=$build/check-install
trap 'rm -rf "$scratch" "$fixed"' EXIT
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1

# pip builds in new temporary folders, and ccache knows a file by its path. So every way shows its
# source to CMake through one link, and has one build folder, which is emptied.
export SKBUILD_BUILD_DIR=$fixed/build CMAKE_EXECUTABLE=$scratch/cmake
cat >"$CMAKE_EXECUTABLE" <<END
#!/usr/bin/env bash
if [[ \$1 == -S* ]]; then
  ln -sfn "\$(realpath "\${1#-S}")" "$fixed/source"
  set -- "-S$fixed/source" "\${@:2}"
fi
exec cmake "\$@"
END
chmod +x "$CMAKE_EXECUTABLE"

install_by() {
  case $1 in
  source) pip install . ;;
  wheel)
    pip wheel --no-deps --wheel-dir "$scratch/wheels" .
    pip install "$scratch"/wheels/*.whl
    ;;
  git) pip install "git+file://$root" ;;
  *)
    echo "usage: $0 [source|wheel|git]..." >&2
    exit 1
    ;;
  esac
}

run_demo() {
  cp -r "$root/utils/demo/attention.mlmodelc" .
  mil-translate attention.mlmodelc -o attention.mlpackage
  mil-opt attention.mlpackage --mil-optimize -o optimized.mlpackage
  python - <<'END'
from importlib.resources import files

import mil_mlir
import numpy as np

assert all((files(mil_mlir) / name).is_file() for name in ("py.typed", "_core.pyi"))
model = mil_mlir.load("attention.mlmodelc")
inputs = model.random_inputs()
np.savez("in.npz", **inputs)
np.savez("out.npz", **model.predict(inputs))
END
  mil-run optimized.mlpackage --inputs=in.npz --expect=out.npz --tolerance=5e-3
}

(($#)) || set -- source wheel git
for way; do
  heading "Installing from $way"
  python3 -m venv "$scratch/$way/venv"
  mkdir -p "$fixed"
  (
    PATH=$scratch/$way/venv/bin:$PATH
    install_by "$way"
    rm -rf "$fixed"
    cd "$scratch/$way"
    run_demo
  )
done
heading "Installed and ran: $*"
