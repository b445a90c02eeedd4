"""Resizing and sampling."""

import itertools

import numpy as np

from support.op_cases import op_test

MODES = ("DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS", "UNALIGN_CORNERS")


def grid(mode, inputs, outputs):
    i = np.arange(outputs)
    corners = np.linspace(0, inputs - 1, outputs)
    points = {
        "DEFAULT": i * inputs / outputs,
        "STRICT_ALIGN_CORNERS": corners,
        "ALIGN_CORNERS": corners if outputs > 1 else [(inputs - 1) / 2],
        "OFFSET_CORNERS": (i + 0.5) * max(1, inputs - 1) / outputs,
        "UNALIGN_CORNERS": (i + 0.5) * inputs / outputs - 0.5,
    }[mode]
    return np.clip(points, 0, inputs - 1)


def interpolate(x, axis, points):
    return np.apply_along_axis(lambda row: np.interp(points, range(len(row)), row), axis, x)


def resized(x, mode, *extents):
    for axis, extent in enumerate(extents, x.ndim - len(extents)):
        x = interpolate(x, axis, grid(mode, x.shape[axis], extent))
    return x


@op_test()
def test_resizing(c):
    x = c.floats(2, 3, 5, 7)
    for mode in MODES:
        height = 1 if mode.endswith("_CORNERS") and "UN" not in mode else 3
        sizes = {"target_size_height": height, "target_size_width": 19}
        c.add("resize_bilinear", resized(x, mode, height, 19), x=x, sampling_mode=mode, **sizes)
    c.add(
        "resize",
        resized(x, "DEFAULT", 4, 5, 19),
        x=x,
        shape=[9, 4, 0, 19],
        resized_dims=np.uint32(3),
    )
    expected = resized(x, "UNALIGN_CORNERS", 8, 3)
    c.add(
        "resize",
        expected,
        x=x,
        shape=c.fixed([8, 3]),
        resized_dims=np.uint32(2),
        sampling_mode="UNALIGN_CORNERS",
    )

    factors = {"scale_factor_height": np.float32(1.5), "scale_factor_width": np.float32(3)}
    for mode, options in (
        ("STRICT_ALIGN_CORNERS", {}),
        ("UNALIGN_CORNERS", {"align_corners": False}),
        ("DEFAULT", {"align_corners": False, "half_pixel_centers": False}),
    ):
        c.add("upsample_bilinear", resized(x, mode, 7, 21), x=x, **factors, **options)

    expected = x.repeat(2, 2).repeat(3, 3)
    c.add("upsample_nearest_neighbor", expected, x=x, scale_factor_height=2, scale_factor_width=3)
    c.add("upsample_nearest_neighbor", x[:, :, [0, 0, 1, 2, 2, 3, 4]].repeat(3, 3), x=x, **factors)
    expected = x[:, :, [0, 2, 4]].repeat(3, 3)
    c.add("resize_nearest_neighbor", expected, x=x, target_size_height=3, target_size_width=21)
    c.add(
        "resize",
        expected,
        x=x,
        shape=[3, 21],
        resized_dims=np.uint32(2),
        interpolation_mode="NEAREST_NEIGHBOR",
    )


def sample(x, rows, columns, nearest=False, **padding):
    """Reads each image at its [H, W] positions, after padding it far enough."""
    margin = 40
    padded = np.pad(x, [(0, 0), (0, 0), (margin, margin), (margin, margin)], **padding)

    def weights(points, extent):
        points = np.trunc(points + np.copysign(0.5, points)) if nearest else points
        return np.maximum(1 - abs(points[..., None] + margin - np.arange(extent)), 0)

    down, across = weights(rows, padded.shape[2]), weights(columns, padded.shape[3])
    return np.einsum("ncij,nhwi,nhwj->nchw", padded, down, across, optimize=True)


@op_test()
def test_resample(c):
    x, points = c.floats(2, 3, 5, 7), c.floats(2, 3, 19, 2, low=-2, high=3)
    size = np.array([7, 5])
    paddings = {
        "constant": {"constant_values": 1.5},
        "border": {"mode": "edge"},
        "reflection": {"mode": "reflect"},
        "symmetric": {"mode": "symmetric"},
    }
    ranges = [
        ("unnormalized", False, points),
        ("normalized_zero_to_one", True, points * (size - 1)),
        ("normalized_minus_one_to_one", False, (points + 1) / 2 * size - 0.5),
    ]
    settings = zip(itertools.product(("bilinear", "nearest"), paddings), itertools.cycle(ranges))
    for (sampling, padding), (mode, aligned, pixels) in settings:
        expected = sample(
            x, pixels[..., 1], pixels[..., 0], sampling == "nearest", **paddings[padding]
        )
        options = {"sampling_mode": sampling, "padding_mode": padding, "padding_value": 1.5}
        options |= {"coordinates_mode": mode, "align_corners": aligned}
        c.add("resample", expected, x=x, coordinates=c.fixed(points), **options)

    matrices = c.floats(2, 6, low=-1, high=1)
    across, down = np.meshgrid(np.linspace(-1, 1, 19), np.linspace(-1, 1, 4))
    options = {"sampling_mode": "bilinear", "padding_mode": "constant", "padding_value": 0.0}
    options |= {"coordinates_mode": "normalized_minus_one_to_one", "align_corners": True}
    for given in (matrices, matrices[:1]):
        each = np.broadcast_to(given, (2, 6)).reshape(2, 2, 3)
        pixels = (
            (np.einsum("nij,jhw->nhwi", each, [across, down, 1 + 0 * down]) + 1) / 2 * (size - 1)
        )
        expected = sample(x, pixels[..., 1], pixels[..., 0])
        c.add(
            "affine",
            expected,
            x=x,
            transform_matrix=c.fixed(given),
            output_height=4,
            output_width=19,
            **options,
        )


@op_test("ios17")
def test_crop_resize(c):
    x, target = c.floats(3, 2, 9, 17), {"target_height": 3, "target_width": 19}
    boxes, images = np.array([[1.0, 2, 5, 9], [0, 4, 8, 16]]), np.array([2, 0])
    crops = [x[2, :, 1:6, 2:10], x[0, :, :, 4:]]
    for mode in MODES:
        expected = np.stack([resized(crop, mode, 3, 19) for crop in crops])
        c.add(
            "crop_resize",
            expected,
            x=x,
            boxes=c.fixed(boxes),
            box_indices=images,
            sampling_mode=mode,
            **target,
        )

    expected = np.stack([resized(crop, "ALIGN_CORNERS", 3, 19) for crop in crops])
    centres = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
    for given, options in (
        (boxes / [8, 16, 8, 16], {"normalized_coordinates": True}),
        (
            boxes[:, [1, 0, 3, 2]] * 2,
            {"box_coordinate_mode": "CORNERS_WIDTH_FIRST", "spatial_scale": np.float32(0.5)},
        ),
        (centres, {"box_coordinate_mode": "CENTER_SIZE_HEIGHT_FIRST"}),
    ):
        c.add(
            "crop_resize",
            expected,
            x=x[images],
            boxes=c.fixed(given),
            sampling_mode="ALIGN_CORNERS",
            **target,
            **options,
        )


@op_test("ios16")
def test_crop_resize_of_regions(c):
    x = c.floats(2, 3, 5, 7)
    options = {"target_height": 3, "target_width": 4, "sampling_mode": "ALIGN_CORNERS"}
    roi = np.array([[1.0, 2, 3, 5], [4, 6, 2, 3]]).reshape(2, 1, 4, 1, 1)
    expected = np.stack([x[..., 1:4, 2:6], x[..., 4:1:-1, 6:2:-1]])
    c.add("crop_resize", expected, x=x, roi=c.fixed(roi), **options)
    roi = np.array([1.0, 3, -1, 5, 2]).reshape(1, 1, 5, 1, 1)
    expected = np.pad(x[1, :, 3:, :3], [(0, 0), (0, 1), (1, 0)], constant_values=9)
    c.add("crop_resize", expected[None, None], x=x, roi=c.fixed(roi), pad_value=9.0, **options)
