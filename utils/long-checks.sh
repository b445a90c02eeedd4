#!/usr/bin/env bash
# Runs every real model, the tests with nothing sampled, each way of installing the Python package,
# the checks for other platforms, and the fuzzers.
#
#   utils/long-checks.sh [SECONDS]   how long each fuzzer runs, as in utils/fuzz.sh

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

check real-models utils/real-models.sh
check language-model utils/language-model.sh --check
check coremltools-tests utils/coremltools-tests.sh
check compression utils/compression.sh
check test env MIL_LONG_CHECKS=1 utils/test.sh
check check-install utils/check-install.sh
if [[ $MIL_TOOLCHAIN == debian ]]; then
  check aarch64 utils/aarch64.sh
  check check-macos utils/check-macos.sh
fi
check fuzz utils/fuzz.sh "$@"
conclude "All long checks passed"
