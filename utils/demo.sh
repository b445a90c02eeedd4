#!/usr/bin/env bash
# Builds the tools, then optimizes and runs a block of attention with palettized weights.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

utils/build.sh mil-opt mil-run mil-translate
PATH=$build/bin:$PATH
model=utils/demo/attention.mlmodelc
optimized=${build#"$root"/}/demo/attention.mlmodelc
mkdir -p "$build/demo"

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

# The kinds of op that compute, in order.
list_ops() {
  sed -nE 's/^ +[^=]+ = ([a-z0-9_]+)\(.*/\1/p' "$1/model.mil" | grep -v ^const | xargs |
    fold -s -w 88 | sed 's/^/  /'
}

heading Optimizing
show mil-opt "$model" --mil-optimize -o "$optimized"
echo Before:
list_ops "$model"
echo After:
list_ops "$optimized"

heading Running
show mil-run "$optimized" --random-inputs --benchmark=100
show mil-run "$model" --random-inputs --compare="$optimized" --tolerance=5e-3
