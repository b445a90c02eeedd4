#!/usr/bin/env bash
# Runs a sample of coremltools' own PyTorch op tests through mil_mlir. --help lists the options.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --tests
utils/install-deps.sh --models
utils/build.sh mil-python
heading "coremltools' op tests"
models_python -m real_models.op_tests "$@"
