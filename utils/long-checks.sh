#!/usr/bin/env bash
# Runs the tests with nothing sampled: every shared case, every workload and the slow tests.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

MIL_LONG_CHECKS=1 utils/test.sh
