"""Reading pictures, and one picture giving the same targets however it was saved."""

import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import pinprick
from pinprick import PinprickError
from pinprick.io.files import distinct_names, distinct_stems, natural_key
from pinprick.io.images import image_shape, read_image
from pinprick.simulate.spots import simulate_frame


def with_exif(pixels, path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(pixels).save(path, exif=exif)


def as_palette(grey, path):
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[grey]).convert("P")
    image.putpalette(np.repeat(order, 3).tobytes())
    image.save(path)


FORMS = {
    "full-range.png": lambda grey, path: Image.fromarray(grey.astype(np.uint16) * 257).save(path),
    "16-bit-colour.png": lambda grey, path: cv2.imwrite(str(path), np.dstack([grey.astype(np.uint16) + 30000] * 3)),
    "big-endian.tif": lambda grey, path: tifffile.imwrite(path, grey.astype(np.uint16) + 30000, byteorder=">"),
    "kelvin.tif": lambda grey, path: tifffile.imwrite(path, (280 + grey / 50).astype(np.float32)),
    "huge-offset.tif": lambda grey, path: tifffile.imwrite(path, grey.astype(np.int32) + 2_000_000_000),
    "radiance.tif": lambda grey, path: tifffile.imwrite(path, grey * 1e-9),
    "lzw.tif": lambda grey, path: Image.fromarray(grey).save(path, compression="tiff_lzw"),
    "white-is-zero.tif": lambda grey, path: tifffile.imwrite(path, ~grey, photometric="miniswhite"),
    "planar.tif": lambda grey, path: tifffile.imwrite(
        path, np.stack([grey] * 3), photometric="rgb", planarconfig="separate"
    ),
    "rgba.png": lambda grey, path: Image.fromarray(grey).convert("RGBA").save(path),
    "grey-alpha.png": lambda grey, path: Image.fromarray(grey).convert("LA").save(path),
    "palette.png": as_palette,
    "plain.bmp": lambda grey, path: Image.fromarray(grey).save(path),
    "turned.png": lambda grey, path: with_exif(np.rot90(grey), path, 6),
    "红外 图像 [1] (副本).png": lambda grey, path: Image.fromarray(grey).save(path),
    "really-png.tiff": lambda grey, path: Image.fromarray(grey).save(path, "PNG"),
}


@pytest.fixture(scope="module", params=["infrared", "planes"])
def subject(request, aerial):
    model = pinprick.load(request.param)
    if request.param == "infrared":
        frame = simulate_frame(np.random.default_rng(1))[0]
        grey = cv2.normalize(frame, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    else:
        grey = cv2.cvtColor(aerial, cv2.COLOR_RGB2GRAY)
    return model, grey, model.detect(grey)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_picture_gives_its_targets(subject, same_places, name, tmp_path):
    model, grey, expected = subject
    FORMS[name](grey, tmp_path / name)
    assert len(expected) >= 3
    same_places(model.detect(tmp_path / name).xy, expected.xy, 0.3)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_as_pillow_does(orientation, suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    with_exif(np.random.default_rng(0).integers(0, 255, (8, 12), np.uint8), path, orientation)
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert np.array_equal(read_image(path).pixels[..., 0], expected)
    assert image_shape(path) == expected.shape


def test_luma_is_rec_601():
    colour = np.random.default_rng(0).integers(0, 255, (9, 9, 3)).astype(np.float32)
    assert np.allclose(read_image(colour).grey(), cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY), atol=1e-3)


def test_alpha_nodata_nan_and_masked_pixels_are_invalid(tmp_path):
    hole = np.zeros((6, 7), bool)
    hole[2:4, 1:5] = True
    pixels = np.full(hole.shape, 9, np.uint8)
    tifffile.imwrite(
        tmp_path / "a.tif", np.where(hole, -9999, pixels.astype(np.int16)), extratags=[(42113, "s", 0, "-9999")]
    )
    rgba = np.dstack([pixels] * 3 + [~hole * np.uint8(255)])
    for source in (tmp_path / "a.tif", rgba, np.where(hole, np.nan, pixels), np.ma.array(pixels, mask=hole)):
        assert np.array_equal(read_image(source).valid, ~hole)


def png_header(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
        + chunk(b"IDAT", b"x")
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"hello there", "not a PNG"),
        (png_header(8, 8), "damaged"),
        (b"II*\0junk", "damaged"),
        (png_header(10**5, 10**5), "past the limit"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(content, cause, tmp_path):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(PinprickError, match=f"bad.png: .*{cause}"):
        read_image(tmp_path / "bad.png")


@pytest.mark.parametrize("name", ["thermal-14bit.png", "png-named-as.tiff", "radiometric.tiff"])
def test_real_odd_files_keep_their_depth(data, name):
    pixels = read_image(data / "odd" / name).pixels[..., 0]
    assert pixels.max() > 255
    assert np.array_equal(pixels, cv2.imread(str(data / "odd" / name), cv2.IMREAD_UNCHANGED))


def test_frames_sort_as_people_count():
    assert sorted(["f10.png", "F2.png", "f1.png", "f²."], key=natural_key)[:3] == ["f1.png", "F2.png", "f10.png"]


@given(
    st.sets(
        st.tuples(
            st.sampled_from(["a", "b", "a_x"]), st.sampled_from(["x.png", "X.png", "x.tif", "x_png.png", "y.png"])
        ),
        min_size=1,
    )
)
def test_no_two_inputs_share_an_output_file(parts):
    from pathlib import Path

    stems = distinct_stems(distinct_names([Path(*part) for part in parts]))
    assert len({stem.casefold() for stem in stems}) == len(parts)
