#!/usr/bin/env bash
# Installs what the build needs, and builds the given targets, or all. Programs land in build/bin.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh
heading Building
[[ -f $build/build.ninja ]] || cmake -G Ninja -B "$build" -DMIL_ASSERTIONS="${MIL_ASSERTIONS:-OFF}"
ninja -C "$build" -j "$(cores)" "$@"
