#!/usr/bin/env bash
# Exports SmolLM2 for docs/language-model.md, and can follow that guide. --help lists the options.

caller=$PWD
# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --tests
utils/install-deps.sh --models
utils/build.sh mil-opt mil-python
heading "Language model"
cd "$caller"
models_python -m real_models.language "$@"
