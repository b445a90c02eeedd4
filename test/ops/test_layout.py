"""Ops that make, move and pick elements."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.op_cases import FP32, op_test


@op_test()
def test_reshapes(c):
    x = c.floats(2, 1, 3, 20)
    c.add("identity", x, x=x)
    c.add("reshape", x.reshape(4, 30), x=x, shape=[4, -1])
    c.add("reshape", x.reshape(6, 20), x=x, shape=[-1, 0])
    c.add("reshape", x[None], x=x, shape=[0, 0, 0, 0, 0])
    c.add("reshape", x.reshape(5, 8, 3), x=x, shape=c.fixed([5, -1, 3]))
    c.add("expand_dims", x[:, 0, None, :, :, None], x=x[:, 0], axes=[-1, 1])
    c.add("squeeze", x[:, 0], x=x)
    c.add("squeeze", x[:, 0], x=c.fixed(x), axes=[0, -3])
    c.add("flatten2d", x.reshape(2, 60), x=x)
    c.add("flatten2d", x.reshape(6, 20), x=x, axis=-1)
    references = [c.fixed(c.floats(7, 4, 5)), c.fixed(c.floats(9, 3, 2))]
    bounds = {"begins": [1, -2], "ends": [2, 0], "end_masks": [False, True]}
    bound = {name: list(map(c.const, values)) for name, values in bounds.items()}
    c.add(
        "reshape_like",
        x[0, 0, :, :8].reshape(4, 3, 2),
        x=x[0, 0, :, :8],
        ref_tensors=references,
        **bound,
    )


@op_test("ios16", variants=[FP32])
def test_older_reshape_copies_extents_in_place(c):
    x = c.floats(2, 3, 4)
    c.add("reshape", x.reshape(2, 6, 2), x=x, shape=[0, -1, 2])


@op_test()
def test_slices(c):
    x = c.floats(4, 5, 37)
    c.add(
        "slice_by_index",
        x[1:3, -3:, 2:35:3],
        x=x,
        begin=[1, -3, 2],
        end=[3, 99, -2],
        stride=[1, 1, 3],
    )
    masks = {"begin_mask": [True, False, False], "end_mask": [True, True, False]}
    c.add(
        "slice_by_index",
        x[::-1, 3::-2, 30:2:-7],
        x=x,
        begin=[1, 3, 30],
        end=[0, 0, 2],
        stride=[-1, -2, -7],
        **masks,
    )
    c.add(
        "slice_by_index",
        x[-1, :, 6],
        x=x,
        begin=[-1, 0, 6],
        end=[0, 5, 0],
        squeeze_mask=[True, False, True],
    )
    c.add("slice_by_index", x[3:1], x=x, begin=[3, 0, 0], end=[1, 5, 37])
    c.add(
        "slice_by_index", x[1:, :2, -20:], x=x, begin=c.fixed([1, -9, -20]), end=c.fixed([9, 2, 37])
    )
    c.add("slice_by_size", x[1:3, 2:, -19:-2], x=x, begin=[1, 2, -19], size=[2, -1, 17])
    c.add(
        "slice_by_size", x[2:, 1:3, 4:23], x=x, begin=c.fixed([2, 1, 4]), size=c.fixed([-1, 2, 19])
    )
    c.add("crop", x[:, 1:3, 4:], x=x, crop_height=[1, 2], crop_width=[4, 0])

    for where, bounds in (
        (
            np.s_[2, 1:4, 30:2:-3],
            {
                "begin": [2, 1, 30],
                "end": [0, 4, 2],
                "stride": [1, 1, -3],
                "squeeze_mask": [True, False, False],
            },
        ),
        (np.s_[:, 2:3, 1:20], {"begin": c.fixed([0, 2, 1]), "end": c.fixed([4, 3, 20])}),
    ):
        y = x.copy()
        y[where] = update = c.floats(*x[where].shape)
        c.add("slice_update", y, x=x, update=update, **bounds)

    c.add("split", tuple(np.split(x, 2)), x=x, num_splits=2, axis=0)
    c.add("split", tuple(np.split(x, [17, 18], -1)), x=x, split_sizes=[17, 1, 19], axis=-1)
    y, z = c.floats(4, 5, 37), c.floats(4, 5, 3)
    c.add("concat", np.concatenate([x, z, y], -1), values=(x, c.const(z), y), axis=-1)
    c.add("concat", np.stack([x, y], 2).reshape(4, 10, 37), values=(x, y), axis=1, interleave=True)
    c.add("concat", np.array([1.0, 2]), values=(np.array(1.0), np.array(2.0)), axis=0)
    c.add("stack", np.stack([x, y, x], -2), values=(x, y, x), axis=-2)
    view = sliding_window_view(x, 3, 1)[:, ::2].transpose(0, 1, 3, 2)
    c.add("sliding_windows", view, x=x, axis=1, size=3, stride=2)


@op_test()
def test_rearrangements(c):
    x = c.floats(3, 19, 21)
    c.add("transpose", x.transpose(2, 0, 1), x=x, perm=[-1, 0, 1])
    c.add("transpose", x.transpose(1, 0, 2), x=x, perm=[1, 0, 2])
    c.add("reverse", np.flip(x), x=x)
    c.add("reverse", np.flip(x, 1), x=x, axes=[-2])
    c.add("tile", np.tile(x, (2, 1, 3)), x=x, reps=[2, 1, 3])
    c.add("tile", np.tile(x, (1, 2, 2)), x=x, reps=c.fixed([1, 2, 2]))
    y, lengths = x.copy(), np.array([0, 21, 6])
    for row, length in enumerate(lengths):
        y[row, :, :length] = x[row, :, :length][:, ::-1]
    c.add("reverse_sequence", y, x=x, lengths=lengths, seq_axis=2, batch_axis=0)

    pairs = [(0, 0), (2, 1), (0, 5)]
    c.add("pad", np.pad(x, pairs), x=x, pad=[2, 1, 0, 5])
    c.add(
        "pad",
        np.pad(x, pairs, constant_values=1.5),
        x=x,
        pad=c.fixed(np.ravel(pairs)),
        constant_val=1.5,
    )
    c.add("pad", np.pad(x, pairs, "reflect"), x=x, pad=[2, 1, 0, 5], mode="reflect")
    c.add("pad", np.pad(x, pairs, "edge"), x=x, pad=[2, 1, 0, 5], mode="replicate")


@op_test()
def test_blocks(c):
    x = c.floats(2, 3, 4, 18)
    # The pixels at each place of a 2 by 2 block.
    phases = [x[:, :, i::2, j::2] for i in range(2) for j in range(2)]
    by_phase, by_channel = np.concatenate(phases, 1), np.stack(phases, 2).reshape(2, 12, 2, 9)
    c.add("space_to_depth", by_phase, x=x, block_size=2)
    c.add("depth_to_space", x, x=by_phase, block_size=2)
    c.add("pixel_unshuffle", by_channel, x=x, downscale_factor=np.uint32(2))
    c.add("pixel_shuffle", x, x=by_channel, upscale_factor=2)
    border = [[1, 1], [3, 0]]
    padded = np.pad(x, [(0, 0), (0, 0), *border])
    batched = np.concatenate([padded[:, :, i::2, j::3] for i in range(2) for j in range(3)])
    c.add("space_to_batch", batched, x=x, block_shape=[2, 3], paddings=border)
    c.add("batch_to_space", x, x=batched, block_shape=[2, 3], crops=border)


@op_test()
def test_creation(c):
    x = c.floats(2, 5, 19)
    c.add("shape", np.array(x.shape), x=x)
    c.add("fill", np.full((2, 19), 1.5), shape=[2, 19], value=1.5)
    c.add("fill", np.full((3, 2), 7), shape=c.fixed([3, 2]), value=7)
    c.add("fill", np.zeros(3, np.float32), shape=[3])
    c.add("fill_like", np.full(x.shape, True), ref_tensor=x, value=True)
    c.add("band_part", np.triu(np.tril(x, 3), -1), x=x, lower=1, upper=3)
    c.add("band_part", np.tril(x), x=x, upper=0)
    c.add("non_zero", np.argwhere(x > 1), x=x * (x > 1))
    c.add("non_zero", np.zeros((0, 1), int), x=np.zeros(3, bool))
    c.add("range_1d", np.arange(1, 9.8, 0.25), start=1.0, end=np.array(9.8), step=0.25)
    c.add("range_1d", np.arange(20, -1, -3), start=np.array(20), end=-1, step=np.array(-3))
    c.add("range_1d", np.arange(0), start=5, end=np.array(2), step=1)
    indices = c.ints(3, 4, low=-1, high=20)
    hot = indices[..., None] == np.arange(19)
    c.add("one_hot", hot.astype(int), indices=indices, one_hot_vector_size=19)
    expected = np.where(hot, 2.5, -1).swapaxes(1, 2)
    c.add(
        "one_hot",
        expected,
        indices=indices,
        one_hot_vector_size=np.array(19),
        axis=1,
        on_value=2.5,
        off_value=-1.0,
    )


@op_test(variants=[FP32])
def test_other_element_types_move(c):
    for dtype in (np.bool_, np.int8, np.uint16, np.int32):
        x = (
            c.ints(3, 37, low=-(2**31), high=2**31, dtype=dtype)
            if dtype != np.bool_
            else c.bools(3, 37)
        )
        c.add("transpose", x.T, x=x, perm=[1, 0])
        c.add("slice_by_index", x[1:, ::2], x=x, begin=[1, 0], end=[3, 37], stride=[1, 2])
        if dtype != np.bool_:
            c.add("gather", x[:, [36, 0]], x=x, indices=np.uint8([36, 0]), axis=1)


@op_test()
def test_gathers(c):
    x = c.floats(3, 5, 19)
    picks = c.ints(3, 2, low=0, high=5)
    c.add("gather", x[:, picks], x=x, indices=picks, axis=1, validate_indices=True)
    c.add("gather", x[2], x=x, indices=2)
    c.add("gather", x[..., [18, 0]], x=c.const(x), indices=np.int16([18, 0]), axis=-1)
    expected = np.stack([part[:, row] for part, row in zip(x, picks, strict=True)])
    c.add("gather", expected, x=x, indices=picks, axis=2, batch_dims=1)
    along = c.ints(3, 7, 19, low=0, high=5)
    c.add("gather_along_axis", np.take_along_axis(x, along, 1), x=x, indices=along, axis=1)
    points = c.ints(4, 3, 2, low=0, high=3)
    c.add("gather_nd", x[points[..., 0], points[..., 1]], x=x, indices=c.fixed(points))
    c.add(
        "gather_nd",
        x[range(3), picks[:, 0], picks[:, 1]],
        x=x,
        indices=c.fixed(picks),
        batch_dims=1,
    )

    # A negative index wraps once, and what is still outside is clamped.
    wild, tame = np.array([-1, -3, -4, 3, 2**31 - 1, -(2**31)]), [2, 0, 0, 2, 2, 0]
    c.add("gather", x[tame], x=x, indices=wild)
    c.add("gather_along_axis", x[tame, 0, 0], x=x[:, 0, 0], indices=wild)
    c.add("gather_nd", x[tame], x=x, indices=wild[:, None])


MODES = {
    "update": lambda _, new: new,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def scattered(data, places, updates, mode):
    y = data.copy()
    for place, update in zip(places, updates, strict=True):
        y[place] = MODES[mode](y[place], update)
    return y


@op_test()
def test_scatters(c):
    x, rows, updates = c.floats(5, 19), np.array([3, 0, 3, 4]), c.floats(4, 19, low=0.5)
    for mode in MODES:
        expected = scattered(x, rows, updates, mode)
        c.add("scatter", expected, data=x, indices=rows, updates=updates, mode=mode)
    expected = scattered(x, rows, updates, "add").T
    c.add(
        "scatter",
        expected,
        data=x.T,
        indices=rows.reshape(2, 2),
        updates=updates.T.reshape(19, 2, 2),
        axis=1,
    )
    along = c.ints(4, 19, low=0, high=5)
    places = [(along[place], place[1]) for place in np.ndindex(along.shape)]
    for mode in ("update", "add"):
        expected = scattered(x, places, updates.ravel(), mode)
        c.add("scatter_along_axis", expected, data=x, indices=along, updates=updates, mode=mode)
        points = c.fixed(np.reshape(places, (4, 19, 2)))
        c.add("scatter_nd", expected, data=x, indices=points, updates=updates, mode=mode)
    whole, counts = c.ints(5, 19), c.ints(4, 19)
    expected = scattered(whole, rows, counts, "max")
    c.add("scatter_nd", expected, data=whole, indices=rows[:, None], updates=counts, mode="max")


@op_test()
def test_scatters_outside(c):
    """A negative index wraps once, and what is still outside is skipped."""
    x, updates = c.floats(5, 19), c.floats(4, 19)
    wild = np.array([-1, 5, -6, 2**31 - 1])
    expected = scattered(x, [4], updates[:1], "add")
    c.add("scatter", expected, data=x, indices=wild, updates=updates)
    c.add("scatter_nd", expected, data=x, indices=wild[:, None], updates=updates)
    c.add("scatter_along_axis", expected[:, 0], data=x[:, 0], indices=wild, updates=updates[:, 0])


@op_test()
def test_slice_bounds_are_clamped(c):
    x = c.floats(7)
    for begin, end in (-(2**31), 2), (5, 2**31 - 1), (-9, -5), (-2, 9):
        bounds = {"begin": np.array([begin]), "end": np.array([end])}
        update, expected = c.floats(2), x.copy()
        expected[begin:end] = update
        c.add("slice_update", expected, x=x, update=update, **bounds)
        c.add("slice_by_index", x[begin:end], x=x, **bounds)
        bounds = {"begin": bounds["end"], "end": bounds["begin"], "stride": [-2]}
        c.add("slice_by_index", x[end:begin:-2], x=x, **bounds)
