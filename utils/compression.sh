#!/usr/bin/env bash
# Builds, then measures what calibration gains on published models.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --models
utils/build.sh mil-opt mil-run
heading "Compression"
models_python -m real_models.compression "$@"
