#!/usr/bin/env bash
# Builds, then compiles every source again for macOS on AArch64. It needs Debian 12.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

require_debian
utils/install-deps.sh --tests
utils/install-deps.sh --macos
utils/build.sh
heading "Compiling for macOS"
"$build/macos/venv/bin/python" utils/compile_for_macos.py "$build"
