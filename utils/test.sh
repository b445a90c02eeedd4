#!/usr/bin/env bash
# Builds, then runs the GoogleTest, lit and pytest tests. The long checks are sampled, and those
# that need ../shared are skipped without it.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --tests
utils/build.sh all mil-python

results=$build/test-results
rm -rf "$results"
mkdir -p "$results"
export MIL_CACHE_DIR=$build/test/cache
suites=()

# suite NAME COMMAND...: the command writes its JUnit report to $results/NAME.xml.
suite() {
  local status=0
  heading "$1"
  "${@:2}" || status=$?
  suites+=("$results/$1.xml" "$status")
}

suite GoogleTest "$build/bin/mil-unit-tests" --gtest_brief=1 \
  --gtest_output="xml:$results/GoogleTest.xml"
lit=$venv/bin/lit
[[ $MIL_TOOLCHAIN != debian ]] || lit=$LLVM_PREFIX/bin/lit
suite lit "$python" "$lit" --succinct --verbose --no-progress-bar \
  --xunit-xml-output "$results/lit.xml" test
suite pytest "$python" -m pytest --quiet -rfEs --durations=5 --junitxml="$results/pytest.xml"

heading Total
"$python" utils/count_tests.py "${suites[@]}"
