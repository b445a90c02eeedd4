#!/usr/bin/env bash
# Fuzzes the readers with libFuzzer under ASan and UBSan, in build-fuzz/.
#
#   utils/fuzz.sh [SECONDS [READER...]]
#
# Each reader (text, weights, package, npz) runs for SECONDS, 900 by default. Inputs that reach new
# code stay in build-fuzz/corpus/ for the next run, and those that fail in build-fuzz/findings/.

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

seconds=${1:-900}
readers=("${@:2}")
((${#readers[@]})) || readers=(text weights package npz)
fuzz=$root/build-fuzz

# Without this, ASan misreads the allocators of libMLIR, which it did not instrument.
export ASAN_OPTIONS=allow_user_poisoning=0
export UBSAN_OPTIONS=print_stacktrace=1

utils/install-deps.sh --tests
heading "Building with sanitizers"
cmake -G Ninja -B "$fuzz" -DMIL_FUZZ=ON
ninja -C "$fuzz" -j "$(nproc)" mil-translate "${readers[@]/#/mil-fuzz-}"
MIL_BUILD_DIR=$fuzz PYTHONPATH=$root/test "$python" test/fuzz/seeds.py "$fuzz/corpus"

mkdir -p "$fuzz/findings"
status=0
for reader in "${readers[@]}"; do
  heading "Fuzzing $reader"
  "$fuzz/bin/mil-fuzz-$reader" "$fuzz/corpus/$reader" -max_total_time="$seconds" \
    -max_len=16384 -timeout=10 -artifact_prefix="$fuzz/findings/$reader-" || status=1
done
exit "$status"
