"""Valid programs that converters rarely write: loose types, odd sizes and unknown ops."""

import numpy as np
import pytest

from support import Packed, Program, Type, Value, optimize, run, tool
from support.eager import Graph
from support.models import op_counts


def fp32(*shape):
    return Type("fp32", shape)


def fp16(*shape):
    return Type("fp16", shape)


def rewritten(folder, p, step):
    return optimize(p.save(folder / "in.mlmodelc"), folder / "out.mlmodelc", f"--mil-{step}")


def check(folder, p, step, expected, *flags):
    outputs = run(rewritten(folder, p, step), p.inputs, *flags, engine="reference")
    for value, wanted in expected:
        assert outputs[value.name].shape == np.shape(wanted)
        np.testing.assert_allclose(outputs[value.name], wanted, 1e-6)


def there_and_back(p, x, declared):
    middle = p.op("transpose", fp32(None, None), x=x, perm=[1, 0])
    return p.op("transpose", declared, x=middle, perm=[1, 0])


@pytest.mark.parametrize("step", ["fold-transposes", "channels-first"])
def test_a_squeeze_sees_the_extents_that_were_declared(tmp_path, step):
    p, x = Program(), np.float32([[1, 2, 3]])
    fixed, flexible = p.input("fixed", x), p.input("flexible", x, [None, None])
    kept = p.op("squeeze", fp32(None, 3), x=there_and_back(p, fixed, fp32(None, 3)))
    dropped = p.op("squeeze", fp32(None), x=there_and_back(p, flexible, fp32(1, None)))
    inner = p.op("relu", flexible, x=flexible)
    sibling = p.op("squeeze", inner, x=inner)
    p.output(kept, dropped, sibling, there_and_back(p, inner, fp32(1, 3)))
    check(tmp_path, p, step, [(kept, x), (dropped, x[0]), (sibling, x)])


@pytest.mark.parametrize("step", ["fix-ane", "stabilize-fp16"])
def test_a_safe_form_keeps_the_rank_of_a_squeeze(tmp_path, step):
    p, x = Program(), np.float16([[20, 30]])
    y = p.op("squeeze", fp16(None, 2), x=p.op("softplus", fp16(None, 2), x=p.input("x", x)))
    p.output(y)
    check(tmp_path, p, step, [(y, x)])


@pytest.mark.parametrize("step", ["fix-ane", "stabilize-fp16"])
def test_a_repaired_output_may_gain_extents(tmp_path, step):
    p, x = Program(), np.float16([20, 30])
    given = p.input("x", x)
    y, shape = p.op("softplus", fp16(None), x=given), p.op("shape", Type("int32", [None]), x=given)
    p.output(y, shape)
    check(tmp_path, p, step, [(y, x), (shape, [2])])


@pytest.mark.parametrize("step", ["fold-transposes", "fold-constants"])
def test_what_a_branch_declares_stays_inside_it(tmp_path, step):
    p, x = Program(), np.ones((2, 3), np.float32)
    outer = p.op("relu", fp32(None, 3), x=p.input("x", x, [None, 3]))
    as_it_is = p.block([], lambda: [outer])

    def five_rows():
        if step == "fold-transposes":
            return [there_and_back(p, outer, fp32(5, 3))]
        return p.ops("cond", [fp32(5, 3)], pred=True, blocks=[as_it_is] * 2)

    blocks = [p.block([], five_rows), as_it_is]
    (y,) = p.ops("cond", [outer], pred=p.input("is_five", False), blocks=blocks)
    shape = p.op("shape", np.int32([2, 3]), x=outer)
    p.output(y, shape)
    check(tmp_path, p, step, [(y, x), (shape, [2, 3])])


def test_transposes_of_rank_six(tmp_path):
    g = Graph()
    x = g.input(2, 1, 3, 1, 2, 2)
    g.output(x.relu().transpose(1, 0, 2, 3, 4, 5))
    g.output(x.transpose(2, 1, 0, 3, 4, 5), x.transpose(2, 0, 1, 3, 4, 5))
    swapped = g.input(2, 3, 2, 3, 2, 4).transpose(1, 0, 2, 3, 4, 5)
    g.output((swapped + g.input(2, 1, 1, 1, 1)).transpose(1, 0, 2, 3, 4, 5))
    across = g.input(4, 3, 2).transpose(1, 2, 0).reshape(6, 1, 1, 1, 2, 2)
    g.output(across.transpose(5, 1, 2, 3, 0, 4))
    outputs = run(
        rewritten(tmp_path, g.program, "fold-transposes"), g.program.inputs, engine="reference"
    )
    for name, expected in g.expected.items():
        np.testing.assert_array_equal(outputs[name], expected)


@pytest.mark.parametrize("step", ["optimize", "channels-first", "fix-ane", "raise-opset"])
def test_huge_extents_give_a_small_valid_program(tmp_path, step):
    p = Program("ios16")
    square = p.input("square", fp16(65536, 65536))
    lifted = p.op("expand_dims", fp16(1, 65536, 65536), x=square, axes=[0])
    flat = p.op("reshape", fp16(1, 2**32), x=lifted, shape=[1, -1])
    tail = p.op("slice_by_size", fp16(1, 2**32 - 1), x=flat, begin=[0, 1], size=[1, -1])
    p.output(p.op("slice_by_size", fp16(1, 2**32 - 2), x=tail, begin=[0, 1], size=[1, -1]))
    rows = p.input("rows", fp16(65536, 65536, 1, 1, 2))
    p.output(p.op("linear", rows, x=rows, weight=np.eye(2, dtype=np.float16)))
    row = p.input("row", fp16(1, 2**30))
    p.output(p.op("mul", row, x=p.op("layer_norm", row, x=row, axes=[1]), y=np.float16(2)))
    p.output(p.op("reduce_argmax", np.int32([0]), x=row))
    heads = p.input("heads", fp16(1, 2**24, 2, 2))
    weights = p.op("softmax", heads, x=p.op("matmul", heads, x=heads, y=heads))
    p.output(p.op("matmul", heads, x=weights, y=heads))
    images, roi = p.input("images", fp16(2**30, 1, 2, 2)), p.input("roi", fp16(1, 1, 4, 1, 1))
    size = {"target_height": 1, "target_width": 1}
    p.output(p.op("crop_resize", fp16(1, 2**30, 1, 1, 1), x=images, roi=roi, **size))
    assert (rewritten(tmp_path, p, step) / "model.mil").stat().st_size < 20_000


@pytest.mark.parametrize("images", [1025, None])
def test_a_crop_of_many_images_is_raised(tmp_path, images):
    p, x = Program("ios16"), np.arange(1025, dtype=np.float32).reshape(-1, 1, 1, 1)
    roi = p.input("roi", np.zeros((2, 1, 4, 1, 1), np.float32))
    sizes = {"target_height": 1, "target_width": 1, "sampling_mode": "ALIGN_CORNERS"}
    given = p.input("x", x, [images, 1, 1, 1])
    y = p.op("crop_resize", fp32(2, images, 1, 1, 1), x=given, roi=roi, **sizes)
    p.output(y)
    check(tmp_path, p, "raise-opset", [(y, np.stack([x, x]))])


def test_a_decomposed_square_of_a_constant_wraps(tmp_path):
    p, x = Program(), np.int32([2**31 - 2])
    y = p.op("square", x[0], x=p.const(x[0]))
    p.output(y)
    check(tmp_path, p, "decompose", [(y, (x * x)[0])])


@pytest.mark.parametrize("weights", [[1.0, 2, 0], [1.0, -3, 1], [0.0, 0, 0], [2.0]])
def test_a_decomposed_draw_is_the_same_for_any_weights(tmp_path, weights):
    p = Program()
    y = p.op("random_categorical", fp32(19), x=p.input("x", weights), mode="probs", size=19, seed=4)
    p.output(y)
    drawn = run(p.save(tmp_path / "whole.mlmodelc"), p.inputs, engine="reference")[y.name]
    check(tmp_path, p, "decompose", [(y, drawn)])
    assert "random_categorical" not in op_counts(tmp_path / "out.mlmodelc")


def test_rows_of_64_are_squared_whatever_their_result_declares(tmp_path):
    p, x = Program(), np.arange(3 * 64, dtype=np.float32).reshape(3, 1, 1, 64)
    weight = np.float32([2, 3]).reshape(2, 1, 1, 1)
    y = p.op("conv", fp32(None, None, 1, 64), x=p.input("x", x), weight=weight)
    p.output(y)
    check(tmp_path, p, "fix-ane=rules=conv-8x8", [(y, x * weight.reshape(1, 2, 1, 1))])


def test_a_slice_along_the_width_moves_whatever_its_result_declares(tmp_path):
    p, x = Program(), np.arange(24, dtype=np.float16).reshape(1, 2, 3, 4) * np.float16(512)
    bounds = {"begin": [0, 0, 0, 1], "end": [1, 2, 3, 3]}
    y = p.op("slice_by_index", fp16(1, None, None, 2), x=p.input("x", x), **bounds)
    p.output(y)
    np.savez(tmp_path / "in.npz", **p.inputs)
    step = f"fix-ane=rules=slice inputs={tmp_path / 'in.npz'}"
    check(tmp_path, p, step, [(y, x[..., 1:3])])
    assert "transpose" in (tmp_path / "out.mlmodelc" / "model.mil").read_text()


def test_a_linear_of_no_features(tmp_path):
    p = Program("ios16")
    x, weight = p.input("x", fp32(2, 2, 2, 2, 0)), p.op("fill", fp32(3, 0), shape=[3, 0])
    p.output(p.op("linear", fp32(2, 2, 2, 2, 3), x=x, weight=weight))
    assert op_counts(rewritten(tmp_path, p, "fix-ane"))["linear"] == 1


def test_an_empty_part_of_a_concat_keeps_its_layout(tmp_path):
    p, x, w = Program(), np.float32([[1, 2]]), np.float32([[1, 2], [3, 4], [5, 6]])
    y = p.op("linear", fp32(1, 3), x=p.input("x", x), weight=w)
    empty = p.input("empty", np.zeros((1, 0), np.float32))
    joined = p.op("concat", y, values=[empty, y], axis=1)
    p.output(joined)
    check(tmp_path, p, "channels-first", [(joined, x @ w.T)])


def attend(q, k, v):
    weights = np.exp(q @ k.swapaxes(-1, -2))
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("batches", [(3, 1), (1, 3), (3, 3)])
@pytest.mark.parametrize(
    "step", ["merge-attention", "split-attention", "split-attention=layout=einsum"]
)
def test_a_flexible_batch_of_one_is_broadcast(tmp_path, step, batches):
    p, rng = Program(), np.random.default_rng(0)
    q = rng.random((batches[0], 2, 2, 4), np.float32)
    memory = rng.random((batches[1], 2, 5, 4), np.float32)
    keys = p.input("memory", memory, (None, 2, 5, 4))
    beams = p.input("q", q, (None, 2, 2, 4))
    scores = p.op("matmul", fp32(None, 2, 2, 5), x=beams, y=keys, transpose_y=True)
    y = p.op("matmul", beams, x=p.op("softmax", scores, x=scores), y=keys)
    p.output(y)
    check(tmp_path, p, step, [(y, attend(q, memory, memory))])
    assert op_counts(tmp_path / "out.mlmodelc").get("matmul") != 2
    jitted = run(tmp_path / "in.mlmodelc", p.inputs)[y.name]
    np.testing.assert_allclose(jitted, attend(q, memory, memory), 1e-5)


def test_self_attention_of_a_flexible_batch_needs_no_broadcast(tmp_path):
    p, x = Program(), np.random.default_rng(0).random((3, 2, 5, 4), np.float32)
    given = p.input("x", x, (None, 2, 5, 4))
    scores = p.op("matmul", fp32(None, 2, 5, 5), x=given, y=given, transpose_y=True)
    y = p.op("matmul", given, x=p.op("softmax", scores, x=scores), y=given)
    p.output(y)
    check(tmp_path, p, "merge-attention", [(y, attend(x, x, x))])
    assert not {"matmul", "fill"} & set(op_counts(tmp_path / "out.mlmodelc"))


def test_values_of_flexible_width_keep_their_layout(tmp_path):
    p, rng = Program(), np.random.default_rng(0)
    q, v = rng.random((2, 3, 6, 1), np.float32), rng.random((2, 3, 6, 4), np.float32)
    query, value = p.input("q", q), p.input("v", v, (2, 3, 6, None))
    y = p.op("scaled_dot_product_attention", value, query=query, key=query, value=value)
    p.output(y)
    check(tmp_path, p, "channels-first", [(y, attend(q, q, v))])


def test_moves_end_where_a_type_knows_more_than_its_operand(tmp_path):
    p, rng = Program(), np.random.default_rng(0)
    a, b = rng.random((3, 72), np.float32), rng.random((3, 3), np.float32)
    w, end = rng.random((16, 3), np.float32), np.ones((1, 2, 16), np.float32)
    product = p.op("matmul", a.T, x=a, y=p.input("b", b), transpose_x=True)
    flags = p.input("flags", np.ones((1, 72, 3), bool), (None, None, 3))
    chosen = p.op("select", fp32(None, 72, 3), cond=flags, a=product, b=product)
    y = p.op("linear", fp32(None, 72, 16), x=chosen, weight=w)
    turned = p.op("transpose", fp32(72, 1, 16), x=y, perm=[1, 0, 2])
    longer = p.op("concat", fp32(1, 74, 16), values=[y, p.const(end)], axis=1)
    p.output(turned, longer)
    want = a.T @ b @ w.T
    expected = [(turned, want[:, None]), (longer, np.concatenate([want[None], end], 1))]
    check(tmp_path, p, "fold-transposes", expected)


def test_a_state_from_an_op_is_not_extracted(tmp_path):
    p = Program()
    x, state = p.input("x", fp16(2)), p.state("s", fp16(2))
    y = p.op("relu", x, x=x)
    p.ops("write_state", [], input=p.op("mystery", state, "bad", x=state), data=y)
    p.output(y)
    message = tool("mil-opt", p.save(tmp_path / "m.mlmodelc"), "--mil-extract", status=1).stderr
    assert "mystery 'bad': gives a state" in message


def test_a_product_of_constants_keeps_its_type(tmp_path):
    p, x, w = Program(), np.ones((4, 2), np.float32), np.ones((3, 2), np.float16)
    y = p.op("matmul", fp16(4, 3), x=x, y=w, transpose_y=True)
    p.output(y)
    check(tmp_path, p, "channels-first", [(y, x @ w.T)])


@pytest.mark.parametrize("step", ["fold-transposes", "channels-first", "optimize"])
def test_a_mask_that_contradicts_its_values_is_an_error(tmp_path, step):
    p, mask = Program(), Packed("uint1", np.ones((2, 3), np.uint8))
    w = p.op("constexpr_sparse_to_dense", fp16(2, 3), nonzero_data=np.float16([1, 2]), mask=mask)
    y = p.op("matmul", fp16(4, 3), x=p.input("x", fp16(4, 2)), y=w)
    p.output(y if step == "channels-first" else p.op("transpose", fp16(3, 2), x=w, perm=[1, 0]))
    done = tool("mil-opt", p.save(tmp_path / "m.mlmodelc"), f"--mil-{step}", status=1)
    assert "the mask has 6 bits set; expected 2" in done.stderr


def absent(p, name, like):
    blob = '(BLOBFILE(path = string("@model_path/absent.bin"), offset = uint64(64)))'
    return p.ops("const", [like], [name], {"val": Value(f"{like}{blob}", like)})[0]


def test_an_op_with_an_absent_scalar_stays_in_fp32(tmp_path):
    p = Program()
    x, alpha = p.input("x", fp32(3)), absent(p, "alpha", fp32())
    p.output(p.op("leaky_relu", x, x=x, alpha=alpha))
    done = tool("mil-opt", p.save(tmp_path / "m.mlmodelc"), "--mil-cast-fp16")
    assert "stays in fp32: one of its parameters is in an absent weight file" in done.stderr
    assert "fp16" not in done.stdout


def test_a_weight_quantized_along_an_unknown_axis_stays_a_matrix(tmp_path):
    p, data = Program("ios17"), np.ones((3, 3), np.int8)
    parts = {"quantized_data": data, "zero_point": data[0], "scale": np.ones(3, np.float16)}
    axis = absent(p, "axis", Type("int32"))
    w = p.op("constexpr_affine_dequantize", fp16(3, 3), axis=axis, **parts)
    x = p.input("x", fp16(1, 4, 3))
    p.output(p.op("linear", x, x=x, weight=w))
    assert op_counts(rewritten(tmp_path, p, "channels-first"))["linear"] == 1


def with_unknown_parameters():
    p = Program("ios16")
    x, indices = p.input("x", fp16(1, 5, 3)), p.input("indices", Type("int32", (2,)))
    x = p.op("linear", x, x=x, weight=np.eye(3, dtype=np.float16))
    axis, axes = absent(p, "axis", Type("int32")), absent(p, "axes", Type("int32", [1]))
    p.output(
        p.op("reduce_log_sum_exp", fp16(1, 5, 1), x=x, axes=axes, keep_dims=True),
        p.op("softmax", x, x=x, axis=axis),
        p.op("one_hot", Type("int32", (2, 4)), indices=indices, one_hot_vector_size=4, axis=axis),
        p.op("band_part", x, x=x, lower=axis),
        p.op("gather", fp16(1, 2, 3), x=x, indices=indices, axis=axis),
    )
    return p


@pytest.mark.parametrize("step", ["prepare-ane", "stabilize-fp16", "optimize"])
def test_ops_with_unknown_parameters_stay(tmp_path, step):
    text = (rewritten(tmp_path, with_unknown_parameters(), step) / "model.mil").read_text()
    for op in "reduce_log_sum_exp(axes", "softmax(axis", "one_hot(axis":
        assert f"{op} = {op[-4:]}," in text
    assert "band_part(lower = axis," in text


def test_indices_along_an_unknown_axis_are_not_wrapped(tmp_path):
    model = with_unknown_parameters().save(tmp_path / "in.mlmodelc")
    assert "the axis is not known" in tool("mil-opt", model, "--mil-raise-opset", status=1).stderr


def test_a_compressed_parameter_is_not_taken_for_its_default(tmp_path):
    p = Program("ios16")
    source = {"source_val": np.float16(7), "output_dtype": "fp32"}
    (seven,) = p.ops("constexpr_cast", [fp32()], attributes=source)
    indices = p.input("indices", [0, 1])
    y = p.op(
        "one_hot", fp32(2, 2), indices=indices, one_hot_vector_size=2, on_value=seven, off_value=0.0
    )
    p.output(y)
    check(tmp_path, p, "fix-ane", [(y, 7 * np.eye(2))])


def test_a_weight_from_an_unknown_op_stays_in_fp32(tmp_path):
    p = Program()
    weight = p.op("constexpr_mystery", fp32(4, 3))
    p.output(p.op("linear", fp32(2, 4), x=p.input("x", fp32(2, 3)), weight=weight))
    assert "cast" not in op_counts(rewritten(tmp_path, p, "cast-fp16"))


def test_casting_to_fp16_keeps_integers_and_lengths(tmp_path):
    p, x = Program(), np.float32([[2049, 3001]])
    given = p.input("x", x)
    moved = p.op("transpose", x.T, x=given, perm=[1, 0])
    sums = p.op("cast", x.T.astype(np.int32), x=p.op("cumsum", x.T, x=moved), dtype="int32")
    end = p.op("reduce_min", fp32(), x=given)
    steps = p.op("range_1d", fp32(None), start=0.0, end=end, step=1.0)
    zeros = p.op("fill_like", x, ref_tensor=given)
    p.output(sums, steps, zeros)
    expected = [(sums, [[2049], [5050]]), (steps, np.arange(2049)), (zeros, 0 * x)]
    check(tmp_path, p, "cast-fp16", expected, "--precision=fp16")


def test_a_spelled_epsilon_is_the_default_of_its_type(tmp_path):
    p, x = Program(), np.float16([0, 1])
    y = p.op("log", x, x=p.input("x", x))
    p.output(y)
    check(tmp_path, p, "fix-ane", [(y, [-np.inf, 0])])
