#!/usr/bin/env bash
# Runs every formatter and linter, and fails if any has a finding.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/install-deps.sh --tests
# clang-tidy reads the generated headers, and its cache reads the build's dependencies.
utils/build.sh

# shellcheck disable=SC2317 # Called through check.
on_files() {
  git ls-files -z --cached --others --exclude-standard -- "$1" "$2" | xargs -0 "${@:3}"
}

check clang-format on_files '*.cpp' '*.h' clang-format-22 --dry-run --Werror
check "ruff check" "$python" -m ruff check
check "ruff format" "$python" -m ruff format --check
check mypy "$python" -m mypy
check "generated docs" "$python" utils/generate_docs.py --check
check "generated stubs" "$python" utils/generate_stubs.py --check
check shellcheck on_files '*.sh' .ci/run shellcheck --external-sources
check clang-tidy "$python" utils/clang_tidy.py "$build"
conclude "No findings"
