#!/usr/bin/env bash
# Builds with ASan and UBSan in build-fuzz/, and looks for crashes there.
#
#   utils/fuzz.sh [SECONDS [TARGET...]]
#
# Each target runs for SECONDS, 900 by default, one to a core. docs/testing.md lists them.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

seconds=${1:-900}
targets=("${@:2}")
((${#targets[@]})) || targets=(text weights package npz program mutants)
fuzz=$root/build-fuzz

# Without this, ASan misreads the allocators of libMLIR, which it did not instrument.
export ASAN_OPTIONS=allow_user_poisoning=0
export UBSAN_OPTIONS=print_stacktrace=1

# shellcheck disable=SC2317 # Called through xargs.
run_target() {
  local found=$fuzz/findings/$1
  local command=("$fuzz/bin/mil-fuzz-$1" "$fuzz/corpus/$1" -max_total_time="$seconds"
    -max_len=8192 -timeout=10 -artifact_prefix="$found-")
  [[ $1 != mutants ]] || command=("$fuzz/bin/mil-random-programs" --mutants
    --seed="$((RANDOM * 100000))" --count=100000 --seconds="$seconds" -o "$found")
  if "${command[@]}" &>"$found.log"; then
    echo "$1: $(tail -n 1 "$found.log")"
  else
    tail -n 60 "$found.log"
    return 1
  fi
}

utils/install-deps.sh --tests
utils/build.sh mil-translate
heading "Building with sanitizers"
cmake -G Ninja -B "$fuzz" -DMIL_FUZZ=ON
ninja -C "$fuzz" -j "$(nproc)" mil-fuzzers
PYTHONPATH=$root/test "$python" test/fuzz/seeds.py "$fuzz/corpus"

heading "Fuzzing ${targets[*]}"
mkdir -p "$fuzz/findings"
export -f run_target
export fuzz seconds
# shellcheck disable=SC2016 # The inner shell expands it.
printf '%s\n' "${targets[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'run_target "$0"'
