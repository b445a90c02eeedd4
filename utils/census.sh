#!/usr/bin/env bash
# Builds, then counts the ops of published models before and after --mil-optimize.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --models
utils/build.sh mil-opt
heading "Census"
models_python -m real_models.census "$@"
