#!/usr/bin/env bash
# Builds, then checks published models with real weights. --help lists the options.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --models
utils/build.sh mil-opt mil-run
heading "Real models"
models_python -m real_models "$@"
