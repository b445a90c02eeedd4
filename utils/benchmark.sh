#!/usr/bin/env bash
# Builds, then runs benchmark.py in its environment. --help lists the options.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --models
utils/build.sh mil-opt mil-run
heading Benchmark
models_python utils/benchmark.py "$@"
