"""Pictures give the pixels that Pillow reads, in the tools and in Python."""

import io
import struct

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from PIL import Image, ImageOps, PngImagePlugin

from support import Program, Type, run, tool

mil_mlir = pytest.importorskip("mil_mlir")

PIXELS = np.random.default_rng(0).integers(256, size=(18, 27, 3), dtype=np.uint8)
PICTURE = Image.fromarray(PIXELS)
DEPTHS = PIXELS[..., 0] * np.uint16(256) + PIXELS[..., 1]


def identity(folder, shape):
    p, like = Program(), Type("fp32", shape)
    p.output(p.op("identity", like, "y", x=p.input("x", like)))
    return p.save(folder / "m.mlmodelc")


def read_each_way(model, file):
    """The planes, on which mil-run, a path in Python and a Pillow image must agree."""
    planes = run(model, {}, f"--input=x={file}", engine="reference")["y"]
    loaded = mil_mlir.load(model, engine="reference")
    for given in (file, Image.open(file)):
        np.testing.assert_array_equal(loaded.predict({"x": given})["y"], planes)
    return planes[0].transpose(1, 2, 0)


def encoded(kind, mode="RGB", **options):
    PICTURE.convert(mode).save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def turned(kind, orientation, order="<"):
    exif = Image.Exif()
    exif.endian, exif[0x0112] = order, orientation
    return encoded(kind, exif=exif)


LINEAR = PngImagePlugin.PngInfo()
LINEAR.add(b"gAMA", struct.pack(">I", 100_000))
FILES = {
    "gamma": encoded("PNG", pnginfo=LINEAR),
    "one bit": encoded("PNG", "1"),
    "gray and alpha": encoded("PNG", "LA"),
    "transparent palette": encoded("PNG", "P", transparency=3),
    "turned png": turned("PNG", 8),
    "cmyk": encoded("JPEG", "CMYK"),
    "progressive": encoded("JPEG", progressive=True),
    "padded": encoded("JPEG").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "jfif 2": encoded("JPEG").replace(b"JFIF\0\1", b"JFIF\0\2"),
    "trailer": encoded("JPEG") + b"a video",
    **{f"orientation {n}": turned("JPEG", n, "<>"[n % 2]) for n in range(1, 10)},
}


@pytest.mark.parametrize("name", FILES)
def test_a_picture_is_read_by_its_content(tmp_path, name):
    file = tmp_path / "upload.npy"
    file.write_bytes(FILES[name])
    expected = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    got = read_each_way(identity(tmp_path, [1, 3, None, None]), file)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(("channels", "expected"), [(1, DEPTHS), (3, PIXELS[..., 0])])
def test_sixteen_bits_of_gray(tmp_path, channels, expected):
    Image.fromarray(DEPTHS).save(tmp_path / "p.png")
    got = read_each_way(identity(tmp_path, [1, channels, None, None]), tmp_path / "p.png")
    np.testing.assert_array_equal(got, np.dstack([expected] * channels))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        *[(encoded(name), name) for name in ("BMP", "GIF", "TIFF", "WebP")],
        (b"\0\0\0\x18ftypheic" + bytes(12), "HEIC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named(tmp_path, content, name):
    (tmp_path / "p.jpg").write_bytes(content)
    model = identity(tmp_path, [1, 3, 4, 4])
    message = tool("mil-run", model, f"--input=x={tmp_path / 'p.jpg'}", status=1).stderr
    assert f"its format is {name}; expected PNG or JPEG" in message


def test_image_outputs_are_saved_as_pictures(tmp_path):
    @mb.program(input_specs=[mb.TensorSpec((1, 3, 18, 27))])
    def program(x):
        red = mb.slice_by_size(x=x, begin=[0, 0, 0, 0], size=[1, 1, 18, 27], name="red")
        return mb.add(x=x, y=99.75, name="bright"), red, mb.reduce_sum(x=x, name="total")

    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    converted = ct.convert(program, inputs=[ct.ImageType("x")], **options)
    spec, model = converted.get_spec(), tmp_path / "m.mlpackage"
    for output, space in zip(spec.description.output, ("BGR", "GRAYSCALE"), strict=False):
        image = output.type.imageType
        image.height, image.width, image.colorSpace = 18, 27, getattr(image, space)
    ct.models.MLModel(spec, weights_dir=converted.weights_dir, skip_model_load=True).save(model)
    PICTURE.save(tmp_path / "in.red.png")
    command = ["mil-run", model, f"--input=x={tmp_path / 'in.red.png'}"]

    assert "'total' is not an image" in tool(*command, f"--outputs={tmp_path}/out.png").stderr
    loaded = mil_mlir.load(model)
    arrays = loaded.predict({"x": PICTURE})
    expected = {"bright": np.minimum(PIXELS[..., ::-1] + 100.0, 255), "red": PIXELS[..., 0]}
    for name, pixels in expected.items():
        np.testing.assert_array_equal(Image.open(tmp_path / f"out.{name}.png"), pixels)
        np.testing.assert_array_equal(loaded.to_pixels(name, arrays[name]), pixels)

    tool(*command, f"--outputs={tmp_path}/out.JPG")
    Image.fromarray(expected["red"]).save(tmp_path / "pillow.jpg", quality=95)
    np.testing.assert_array_equal(
        *(Image.open(tmp_path / f) for f in ("out.red.JPG", "pillow.jpg"))
    )
    assert "would replace" in tool(*command, f"--outputs={tmp_path}/in.png", status=1).stderr


def test_an_output_that_is_no_picture(tmp_path):
    model, file = identity(tmp_path, [2, 3]), tmp_path / "out.png"
    message = tool("mil-run", model, "--random-inputs", f"--outputs={file}", status=1).stderr
    assert "a picture needs [1, 3, height, width]" in message and not file.exists()
