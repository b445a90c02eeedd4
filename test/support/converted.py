"""Small packages that coremltools converts, and a detector made of one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb


def convert(shapes: Sequence[Sequence[int]], body: Callable[..., Any], **options: Any) -> Any:
    program = mb.program(input_specs=[mb.TensorSpec(shape) for shape in shapes])(body)
    return ct.convert(
        program, compute_precision=ct.precision.FLOAT32, skip_model_load=True, **options
    )


def save(model: Any, folder: Path) -> Path:
    model.save(folder / "m.mlpackage")
    return folder / "m.mlpackage"


# Box 1 overlaps box 0 by 3/5 and has another class; box 2 is apart; box 3 is faint.
BOXES = np.array([[2, 2, 4, 4], [3, 2, 4, 4], [20, 20, 2, 2], [40, 40, 2, 2]], float)
SCORES = np.array([[0.75, 0], [0.125, 0.5], [0.875, 0], [0.125, 0.125]])


def detector(
    folder: Path, per_class: bool, rows: int | tuple[int, int], only: str | None = None
) -> Path:
    def body(boxes: Any, scores: Any) -> Any:
        return mb.relu(x=scores, name="all_scores"), mb.relu(x=boxes, name="all_boxes")

    network = convert([BOXES.shape, SCORES.shape], body)
    spec = ct.proto.Model_pb2.Model(specificationVersion=6)
    spec.pipeline.models.append(network.get_spec())
    stage = spec.pipeline.models.add(specificationVersion=6)
    stage.description.input.extend(network.get_spec().description.output)
    iou = stage.description.input.add(name="iou")
    iou.type.doubleType.SetInParent()
    iou.type.isOptional = True
    for name, width in [("confidence", 2), ("coordinates", 4)]:
        array = stage.description.output.add(name=name).type.multiArrayType
        array.dataType = array.FLOAT32
        if only not in (None, name):
            continue
        if isinstance(rows, int):
            array.shape.extend([rows, width])
        else:
            array.shapeRange.sizeRanges.add(lowerBound=rows[0], upperBound=rows[1])
            array.shapeRange.sizeRanges.add(lowerBound=width, upperBound=width)
    nms = stage.nonMaximumSuppression
    nms.pickTop.perClass = per_class
    nms.iouThreshold, nms.confidenceThreshold = 0.5, 0.25
    nms.confidenceInputFeatureName, nms.coordinatesInputFeatureName = "all_scores", "all_boxes"
    nms.confidenceOutputFeatureName, nms.coordinatesOutputFeatureName = "confidence", "coordinates"
    nms.iouThresholdInputFeatureName = "iou"
    spec.description.input.extend([*network.get_spec().description.input, iou])
    spec.description.output.extend(stage.description.output)
    model = ct.models.MLModel(spec, weights_dir=network.weights_dir, skip_model_load=True)
    return save(model, folder)
