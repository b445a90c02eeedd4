"""The cases of test/ops give their values in ONNX Runtime, and after --mil-decompose."""

import numpy as np
import pytest

import mil_mlir
from support import relative_error, run
from support.onnx_runs import Session, export
from support.op_cases import op_tests

TESTS = op_tests()
# docs/onnx.md lists these. test_interface.py covers the first two.
APART = ("random.seeded", "layout.scatters_outside", "control_flow.a_list_hides_its_room_to_grow")
# The kinds of op whose values are the runtime's own where MIL defines none.
RUNTIME_S_OWN = {
    "elementwise.cast-fp32": {"cast"},  # beyond int32
    "elementwise.integers_and_bools-fp32": {"pow"},  # beyond int32
    "reductions.integer_reductions-fp32": {"reduce_sum"},  # beyond int32
    "elementwise.extreme_values-fp16": {"sign"},  # of NaN
    "reductions.the_first_nan_is_a_box_s_best_score-fp32": {"non_maximum_suppression"},
    # On a CPU it computes fp16 in fp32, and does not round between ops.
    "elementwise.precision_decides_whether_results_are_rounded-fp16": {"sqrt", "sub"},
}
ALL = {f"{n}-{v.name}": (test, v) for n, test in TESTS.items() for v in test.variants}


def build(name):
    test, variant = ALL[name]
    with np.errstate(all="ignore"):
        return test.build(variant)


@pytest.mark.parametrize("name", [name for name in ALL if name.split("-")[0] not in APART])
def test_onnx(tmp_path, name):
    cases = build(name)
    precision = "fp32" if cases.variant.precision == "fp32" else "declared"
    source = cases.program.save(tmp_path / "cases.mlmodelc")
    model = export(source, tmp_path / "cases.onnx", f"--onnx-precision={precision}")
    faults = cases.faults(Session(model).run(cases.program.inputs))
    excused = RUNTIME_S_OWN.get(name, set())
    assert {n: fault for n, fault in faults.items() if n.rpartition("_")[0] not in excused} == {}
    assert len(faults) <= 3


def test_decomposed(tmp_path):
    decomposed = 0
    for name in (name for name, (_, variant) in ALL.items() if variant.precision == "fp32"):
        cases = build(name)
        path = cases.program.save(tmp_path / f"{name}.mlmodelc")
        source = mil_mlir.load(path)
        spelled = source.optimize("mil-decompose")
        if spelled.to_mil() == source.to_mil():
            continue
        decomposed += 1
        spelled.save(model := tmp_path / f"{name}.mlir")
        found = run(model, cases.program.inputs, engine="reference")
        for output, fault in cases.faults(found).items():
            # Attention keeps its products in fp16, so its scaled query is rounded.
            assert name == "products.attention-dynamic-fp16-in-fp32", (name, output, fault)
            exact = run(path, cases.program.inputs, engine="reference")[output]
            assert relative_error(np.nan_to_num(found[output]), np.nan_to_num(exact)) < 2.0**-10
    assert decomposed >= 20
