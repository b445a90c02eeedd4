"""Reductions, norms, sorting and non-maximum suppression."""

import numpy as np

from support.op_cases import FP32, op_test

REDUCTIONS = {
    "reduce_l1_norm": lambda x, **k: abs(x).sum(**k),
    "reduce_l2_norm": lambda x, **k: np.sqrt((x * x).sum(**k)),
    "reduce_log_sum_exp": lambda x, **k: np.log(np.exp(x).sum(**k)),
    "reduce_max": np.max,
    "reduce_mean": np.mean,
    "reduce_min": np.min,
    "reduce_prod": np.prod,
    "reduce_sum": np.sum,
    "reduce_sum_square": lambda x, **k: (x * x).sum(**k),
}


@op_test()
def test_reductions(c):
    x = c.floats(3, 4, 37)
    for kind, function in REDUCTIONS.items():
        c.add(kind, function(x, axis=-1, keepdims=True), x=x, axes=[-1], keep_dims=True)
        c.add(kind, function(x, axis=(1, 0)), x=x, axes=[1, 0])
    c.add("reduce_mean", x.mean(), x=x)
    c.add("reduce_max", x.max((0, 2), keepdims=True), x=x, axes=[0, -1], keep_dims=True)
    c.add("reduce_log_sum", np.log(abs(x).sum(1)), x=abs(x), axes=[1])
    c.add("reduce_sum", np.zeros(3), x=np.zeros((3, 0)), axes=[1])
    large = np.array([[1000.0, 1000], [-np.inf, -np.inf], [-np.inf, 3]])
    c.add("reduce_log_sum_exp", np.logaddexp(*large.T), x=large, axes=[1])
    long = c.floats(5003, low=0, high=1)
    c.add("reduce_sum", long.sum(), x=long)

    c.add("cumsum", x.cumsum(0), x=x)
    c.add("cumsum", x.cumsum(2) - x, x=x, axis=-1, exclusive=True)
    backwards = x[:, ::-1].cumsum(1)[:, ::-1]
    c.add("cumsum", backwards, x=x, axis=1, reverse=True)
    c.add("cumsum", backwards - x, x=x, axis=1, reverse=True, exclusive=True)


@op_test(variants=[FP32])
def test_integer_reductions(c):
    x = c.ints(3, 19)
    for kind, function in REDUCTIONS.items():
        c.add(kind, function(x, axis=0).astype(np.int32), x=x, axes=[0])
    large = np.int32([2**24 + 1, 2**30, 2**30, 2])
    c.add("reduce_sum", large.sum(dtype=np.int32), x=large)
    c.add("cumsum", large.cumsum(dtype=np.int32), x=large)
    c.add("reduce_argmax", x.argmax(0), x=x, axis=0)
    c.add("argsort", np.argsort(-x, kind="stable"), x=x)
    small = c.ints(3, 19, low=0, high=256, dtype=np.uint8)
    order = np.argsort(-small.astype(int), kind="stable")[:, :4]
    c.add("topk", (np.take_along_axis(small, order, 1), order), x=small, k=np.int8(4))


def standardize(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@op_test()
def test_norms(c):
    x = c.floats(2, 5, 3, 19)
    mean, gamma, beta = (c.floats(5, 1, 1) for _ in range(3))
    variance = c.floats(5, 1, 1, low=0.5)
    affine = {"gamma": c.const(gamma.ravel()), "beta": c.const(beta.ravel())}
    statistics = {"mean": c.const(mean.ravel()), "variance": c.const(variance.ravel())}
    c.add("batch_norm", (x - mean) / np.sqrt(variance + 1e-5), x=x, **statistics)
    expected = (x - mean) / np.sqrt(variance + 0.25) * gamma + beta
    c.add("batch_norm", expected, x=x, epsilon=0.25, **statistics, **affine)
    c.add("instance_norm", standardize(x, (2, 3)) * gamma + beta, x=x, **affine)
    c.add("instance_norm", standardize(x[0], 2, 0.25), x=x[0], epsilon=0.25)
    c.add("l2_norm", x / np.sqrt((x * x).sum((1, 2, 3), keepdims=True) + 4), x=x, epsilon=4.0)
    c.add("l2_norm", x[0] / np.linalg.norm(x[0]), x=x[0])

    c.add("layer_norm", standardize(x, None), x=x)
    c.add("layer_norm", standardize(x, 1) * gamma + beta, x=x, axes=[1], **affine)
    scale = c.floats(5, 19)
    expected = standardize(x, (1, 3), 0.25) * scale[:, None]
    c.add("layer_norm", expected, x=x, axes=[-1, 1], gamma=c.const(scale), epsilon=0.25)
    # The mean of the squares, less the square of the mean, loses this variance.
    shifted = 100 + c.ints(3, 64) / 4
    c.add("layer_norm", standardize(shifted, -1), x=shifted, axes=[-1])

    for size in (2, 3):
        squares = np.pad(x * x, [(0, 0), (size // 2, (size - 1) // 2), (0, 0), (0, 0)])
        sums = sum(squares[:, i : i + 5] for i in range(size))
        expected = x / (2 + 0.5 / size * sums) ** 0.75
        c.add("local_response_norm", expected, x=x, size=size, alpha=0.5, k=2.0)


@op_test()
def test_ties_go_to_the_lower_index(c):
    x = c.ints(3, 4, 37) / 2
    c.add("reduce_argmax", x.argmax(-1), x=x)
    c.add("reduce_argmin", x.argmin(1, keepdims=True), x=x, axis=1, keep_dims=True)
    c.add("reduce_argmin", x.argmin(-1).astype(np.uint16), x=x, output_dtype="uint16")
    falling, rising = np.argsort(-x, kind="stable"), np.argsort(x, 1, kind="stable")
    c.add("argsort", falling, x=x)
    c.add("argsort", rising, x=x, axis=1, ascending=True)
    c.add("topk", (-np.sort(-x)[..., :5], falling[..., :5]), x=x, k=5)
    c.add("topk", x.max(-1, keepdims=True), x=x, return_indices=False)
    expected = (np.sort(x, 1), rising.astype(np.uint16))
    c.add("topk", expected, x=x, k=-1, axis=1, ascending=True, output_indices_dtype="uint16")


def suppress(boxes, scores, iou, least, limit, per_class):
    """The results for one image, from the whole matrix of overlaps."""
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2
    sides = np.minimum(high, high[:, None]) - np.maximum(low, low[:, None])
    shared, areas = np.maximum(sides, 0).prod(-1), boxes[:, 2:].prod(-1)
    rivals = shared / (areas + areas[:, None] - shared) > iou
    if per_class:
        rivals &= scores.argmax(1) == scores.argmax(1)[:, None]
    kept = []
    for box in np.argsort(-scores.max(1), kind="stable"):
        if scores[box].max() >= least and len(kept) < limit and not rivals[box, kept].any():
            kept.append(box)
    rest = (0, limit - len(kept))
    padded = [np.pad(rows[kept], [rest, (0, 0)]) for rows in (boxes, scores)]
    return *padded, np.pad(kept, rest, constant_values=-1), len(kept)


def detections(c, *options):
    boxes, scores = c.floats(2, 23, 4, low=1), c.floats(2, 23, 3, low=0, high=1)
    images = [suppress(b, s, 0.25, *options) for b, s in zip(boxes, scores, strict=True)]
    return boxes, scores, tuple(map(np.array, zip(*images, strict=True)))


@op_test("ios16")
def test_suppression_with_a_score_threshold(c):
    for limit, per_class in ((2, False), (20, True)):
        boxes, scores, expected = detections(c, 0.75, limit, per_class)
        options = {"max_boxes": limit, "per_class_suppression": per_class, "iou_threshold": 0.25}
        c.add(
            "non_maximum_suppression",
            expected,
            boxes=boxes,
            scores=scores,
            score_threshold=0.75,
            **options,
        )


@op_test("ios17")
def test_suppression_with_boxes_last(c):
    boxes, scores, (kept_boxes, kept_scores, indices, _) = detections(c, -np.inf, 9, False)
    expected = (kept_boxes.swapaxes(1, 2), kept_scores.swapaxes(1, 2), indices)
    given = {"boxes": boxes.swapaxes(1, 2), "scores": scores.swapaxes(1, 2)}
    c.add("non_maximum_suppression", expected, iou_threshold=0.25, max_boxes=9, **given)


@op_test(variants=[FP32])
def test_means_and_norms_of_integers_do_not_wrap(c):
    x = np.int32([[2**30, 2**30, 2**30, 2**30], [3 << 20, 4 << 20, 0, 0]])
    c.add("reduce_mean", np.int32([2**30, 7 << 18]), x=x, axes=[1])
    c.add("reduce_l2_norm", np.int32([5 << 20]), x=x[1:], axes=[1])
    c.add("reduce_log_sum", np.log(x.sum(1, dtype=float)).astype(int), x=x, axes=[1])


@op_test("ios16", variants=[FP32])
def test_the_first_nan_is_a_box_s_best_score(c):
    boxes = np.array([[[0.0, 0, 1, 1], [5, 5, 1, 1]]])
    scores = np.array([[[0.5, np.nan], [0.25, 0]]])
    kept = (boxes[:, 1:], scores[:, 1:], np.array([[1]]), np.array([1]))
    options = {"iou_threshold": 0.5, "score_threshold": 0.125, "max_boxes": 1}
    c.add("non_maximum_suppression", kept, boxes=boxes, scores=scores, **options)
