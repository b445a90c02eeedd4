#!/usr/bin/env bash
# Cross-builds for AArch64 in build-aarch64/, and runs tests under QEMU: on a CPU with dot products
# and on one without. It needs Debian 12.
#
#   utils/aarch64.sh --quick   the kernels and the runtime; this machine compiles for them
#   utils/aarch64.sh           more of those, and then the whole product

# shellcheck source=utils/common.sh
source "$(dirname "$0")/common.sh"

if [[ $* != "" && $* != --quick ]]; then
  echo "usage: $0 [--quick]" >&2
  exit 1
fi
require_debian
cross=$root/build-aarch64
cpus=(cortex-a53 neoverse-n1)
export QEMU_LD_PREFIX=$MIL_SYSROOT MIL_CACHE_DIR=$cross/cache

cross_build() {
  heading "Cross-building"
  [[ -f $cross/build.ninja ]] || LLVM_PREFIX=$MIL_SYSROOT$LLVM_PREFIX \
    cmake -G Ninja -B "$cross" --log-level=WARNING --toolchain cmake/AArch64Toolchain.cmake \
    -DMIL_ASSERTIONS="${MIL_ASSERTIONS:-OFF}"
  ninja -C "$cross" -j "$(cores)" "$@"
}

# stand_in NAME COMMAND: makes $tools/NAME a script that runs the command.
stand_in() {
  printf '#!/usr/bin/env bash\nexec %s\n' "$2" >"$tools/$1"
  chmod +x "$tools/$1"
}

emulate() {
  for name; do
    stand_in "$name" "qemu-aarch64 ${cross@Q}/bin/$name \"\$@\""
  done
}

# shellcheck disable=SC2317 # Called through on_each_cpu, as the next two are.
run_pytest() {
  "$python" -m pytest --quiet -rfE -p no:cacheprovider --basetemp="$MIL_BUILD_DIR/tmp" "$@"
}

# shellcheck disable=SC2317
check_kernels() {
  emulate mil-run-call
  stand_in mil-run "${build@Q}/bin/mil-run-emulated --cpu=$cpu \"\${@/--cpu=native/--cpu=$cpu}\""
  run_pytest test/ops test/jit/test_products.py "$@" -k "not reference and not coverage"
}

# shellcheck disable=SC2317
check_product() {
  local failed=()
  emulate mil-opt mil-run mil-random-programs
  check "op cases" run_pytest test/aarch64/check_product.py
  check "random programs" mil-random-programs --check=passes,round-trips,jit --count=40 \
    -o "$MIL_BUILD_DIR/random-failures"
  check ResNet-18 models_python -m real_models resnet18 --form=fp16 --flag=--precision=fast
  conclude "The product passed"
}

# on_each_cpu CHECK...: runs it side by side, with a folder of stand-ins for the build folder.
on_each_cpu() {
  local status=0 jobs=()
  for cpu in "${cpus[@]}"; do
    tools=$cross/$cpu/bin
    rm -rf "$tools"
    mkdir -p "$tools"
    QEMU_CPU=$cpu MIL_BUILD_DIR=$cross/$cpu PATH=$tools:$PATH "$@" &>"$cross/$cpu/log" &
    jobs+=($!)
  done
  for index in "${!cpus[@]}"; do
    wait "${jobs[index]}" || status=1
    heading "On ${cpus[index]}"
    cat "$cross/${cpus[index]}/log"
  done
  return "$status"
}

utils/install-deps.sh --tests
utils/install-deps.sh --aarch64
utils/build.sh mil-run-emulated
cross_build mil-run-call
if (($#)); then
  on_each_cpu check_kernels
  exit
fi
utils/install-deps.sh --models
cross_build mil-opt mil-run mil-random-programs
check Kernels on_each_cpu check_kernels test/jit/test_{windows,attention_kernels}.py \
  test/shared/test_yardstick.py::{"test_traps_and_silero[jit]","test_apple_ops[jit-5]"}
check Product on_each_cpu check_product
conclude "AArch64 passed"
