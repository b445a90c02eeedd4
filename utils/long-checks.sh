#!/usr/bin/env bash
# Runs every real model, then the tests with nothing sampled: every shared case, every workload and
# the slow tests. Last, it checks each way of installing the Python package, and fuzzes.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

status=0
utils/real-models.sh || status=1
utils/language-model.sh --check || status=1
utils/coremltools-tests.sh || status=1
utils/compression.sh || status=1
MIL_LONG_CHECKS=1 utils/test.sh || status=1
utils/check-install.sh || status=1
utils/fuzz.sh || status=1
exit "$status"
