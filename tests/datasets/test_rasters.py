"""Deep, many-band and huge images."""

import hashlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from captionbench import UserError
from captionbench.datasets import photos, rasters
from captionbench.datasets.photos import examine_photo, open_photo
from captionbench.datasets.rasters import Raster
from data_folders import NAMES, PAIRS, as_csv, read, warnings_of, write_photos

SCENE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
SCENE[0, :8] = 255
OTHER_BANDS = np.full((24, 32, 5), 100, np.uint8)


def deep(values, bits):
    return (values * ((2**bits - 1) / 255)).round().astype(np.uint16)


def pixels(path):
    return np.asarray(open_photo(path))


def tiff(**options):
    return lambda path, values: tifffile.imwrite(path, values, **options)


def bands_first(**options):
    return lambda path, values: tifffile.imwrite(path, np.moveaxis(values, 2, 0), **options)


def encoded(encode, **options):
    return lambda path, values: path.write_bytes(encode(values, **options))


@pytest.mark.parametrize("bits", [9, 11, 12, 13, 16])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tif", tiff()),
        ("a.tif", tiff(compression="lzw", tile=(16, 16), byteorder=">", metadata=None)),
        ("a.tif", bands_first(photometric="rgb", planarconfig="separate", bigtiff=True)),
        ("a.png", encoded(imagecodecs.png_encode)),
        ("a.jp2", encoded(imagecodecs.jpeg2k_encode, reversible=True)),
        ("a.j2k", encoded(imagecodecs.jpeg2k_encode, reversible=True, codecformat="j2k")),
    ],
)
def test_deep_colour_is_the_photo_that_it_was_made_from(tmp_path, name, write, bits):
    write(tmp_path / name, deep(SCENE, bits))
    assert np.array_equal(pixels(tmp_path / name), SCENE)
    assert np.array_equal(pixels((tmp_path / name).read_bytes()), SCENE)


@pytest.mark.parametrize(
    "kind", [lambda v: v, lambda v: deep(v, 11), lambda v: v / np.float32(255)]
)
@pytest.mark.parametrize(
    "write",
    [
        tiff(photometric="minisblack", planarconfig="contig", metadata=None),
        bands_first(photometric="minisblack", planarconfig="separate", metadata=None),
        tiff(),  # as scikit-image saves an array: a page for each row
        bands_first(),
        bands_first(imagej=True, metadata={"axes": "CYX"}),
    ],
)
def test_the_first_three_of_many_bands_are_the_colours(tmp_path, write, kind):
    write(tmp_path / "a.tif", kind(np.dstack([SCENE, OTHER_BANDS])))
    assert np.array_equal(pixels(tmp_path / "a.tif"), SCENE)


@pytest.mark.parametrize("full", [1 / 8, 1, 2, 255, 4095])
def test_floats_of_any_scale(tmp_path, full):
    # 0.999, since a value that is a power of two would need the next.
    tifffile.imwrite(tmp_path / "a.tif", SCENE * (0.999 * full / 255), photometric="rgb")
    assert np.array_equal(pixels(tmp_path / "a.tif"), SCENE)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_grey_in_which_zero_is_white(tmp_path, bits):
    negative = 255 - SCENE[..., 0] if bits == 8 else deep(255 - SCENE[..., 0], bits)
    tifffile.imwrite(tmp_path / "a.tif", negative, photometric="miniswhite")
    assert np.array_equal(pixels(tmp_path / "a.tif")[..., 1], SCENE[..., 0])


def test_no_data_and_a_hot_pixel_do_not_darken_the_rest(tmp_path):
    values = deep(SCENE, 11).astype(np.float32)
    values[10:14], values[15], values[20, 0, 0] = -9999, np.nan, 65535
    tifffile.imwrite(
        tmp_path / "a.tif", values, photometric="rgb", extratags=[(42113, "s", 0, "-9999")]
    )
    expected = SCENE.copy()
    expected[10:14], expected[15], expected[20, 0, 0] = 0, 0, 255
    assert np.array_equal(pixels(tmp_path / "a.tif"), expected)


def test_a_fourth_band_hides_only_what_is_wholly_clear(tmp_path):
    values = deep(np.dstack([SCENE, OTHER_BANDS[..., 0]]), 11)
    values[5, :, 3] = 0
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb")
    expected = SCENE.copy()
    expected[5] = 255
    assert np.array_equal(pixels(tmp_path / "a.tif"), expected)


WITH_FOUR_BANDS = [
    ("a.tif", tiff()),
    ("a.tif", tiff(photometric="rgb", extrasamples=["assocalpha"])),
    ("a.tif", tiff(photometric="rgb", extrasamples=["unspecified"], compression="lzw")),
    ("a.tif", tiff(photometric="minisblack", planarconfig="contig", extrasamples=[2, 0, 0])),
    ("a.tif", bands_first(photometric="rgb", planarconfig="separate")),
    ("a.tif", lambda path, values: Image.fromarray(values).save(path)),
    ("a.jp2", encoded(imagecodecs.jpeg2k_encode, reversible=True)),
]


@pytest.mark.parametrize(("name", "write"), WITH_FOUR_BANDS)
@pytest.mark.parametrize(
    "infrared",
    [np.full((24, 32), 12), np.arange(768).reshape(24, 32) // 3, np.eye(24, 32) * -243 + 255],
    ids=["even", "from water to cloud", "mostly saturated"],
)
def test_infrared_is_not_taken_for_transparency(tmp_path, name, write, infrared):
    write(tmp_path / name, np.dstack([SCENE, infrared.astype(np.uint8)]))
    assert np.array_equal(pixels(tmp_path / name), SCENE)


def test_nor_is_it_in_memory(tmp_path):
    values = np.full((8, 8, 4), (20, 50, 80, 12), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", values)
    with Image.open(tmp_path / "a.tif") as opened:
        for photo in (opened, values, np.moveaxis(values, 2, 0), values / 255):
            assert open_photo(photo).getpixel((0, 0)) == (20, 50, 80)


def test_a_cut_out_with_a_soft_edge_is_the_same_in_a_tiff_as_in_a_png(tmp_path):
    alpha = np.broadcast_to(np.clip(np.arange(32) * 50 - 400, 0, 255), (24, 32))
    values = np.dstack([SCENE, alpha.astype(np.uint8)])
    for name in ("a.png", "a.tif"):
        Image.fromarray(values).save(tmp_path / name)
    assert (pixels(tmp_path / "a.png")[:, :8] == 255).all()
    assert np.array_equal(pixels(tmp_path / "a.tif"), pixels(tmp_path / "a.png"))
    assert np.array_equal(pixels(values), pixels(tmp_path / "a.png"))


@pytest.mark.parametrize("values", [SCENE, deep(SCENE, 12)])
def test_a_tiff_is_turned_once(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(274, "H", 1, 6)])
    assert np.array_equal(pixels(tmp_path / "a.tif"), np.rot90(SCENE, -1))
    assert np.array_equal(pixels(open_photo(tmp_path / "a.tif")), np.rot90(SCENE, -1))


@given(st.integers(128, 2**31), st.sampled_from([np.uint32, np.float64]))
def test_the_brightest_value_is_at_least_half_of_white(brightest, kind):
    photo, _ = Raster(np.linspace(0, brightest, 50).astype(kind)[None, :, None]).as_photo()
    shades = np.asarray(photo)
    assert shades.min() == 0
    assert shades.max() >= 127
    assert (np.diff(shades[0, :, 0].astype(int)) >= 0).all()


@pytest.mark.parametrize("name", ["a.png", "clear.png", "deep.tif"])
def test_a_huge_photo_is_reduced(tmp_path, monkeypatch, name):
    large = SCENE.repeat(8, 0).repeat(8, 1)
    if name == "deep.tif":
        tifffile.imwrite(tmp_path / name, deep(large, 12))
    else:
        Image.fromarray(large).convert("RGB" if name == "a.png" else "RGBA").save(tmp_path / name)
    monkeypatch.setattr(rasters, "KEPT_PIXELS", 96 * 128)
    assert np.array_equal(pixels(tmp_path / name), large[::2, ::2])


def test_too_many_values_are_refused_before_they_are_decoded(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", deep(SCENE, 12))
    monkeypatch.setattr(photos, "IMAGE_BYTES", SCENE.size)
    monkeypatch.setattr(tifffile.TiffPage, "asarray", None)
    with pytest.raises(UserError, match=r"GB of values, the limit\. Scale it down"):
        open_photo(tmp_path / "a.tif")


def test_features_of_a_deep_photo_are_keyed_by_its_scaled_pixels(tmp_path):
    """So those that were extracted from a dark or negative reading of it are not used again."""
    for bits in (11, 12):
        tifffile.imwrite(tmp_path / f"{bits}.tif", deep(SCENE, bits))
    digest = examine_photo(tmp_path / "11.tif").sha256
    assert digest == examine_photo(tmp_path / "12.tif").sha256
    assert digest != hashlib.sha256((tmp_path / "11.tif").read_bytes()).hexdigest()


def test_blank_photos_and_unread_kinds_are_told_of(tmp_path):
    write_photos(tmp_path, NAMES)
    tifffile.imwrite(tmp_path / "void.tif", np.full((8, 8), np.nan, np.float32))
    Image.new("RGB", (8, 8), "white").save(tmp_path / "white.png")
    Image.fromarray(SCENE).save(tmp_path / "scene.jp2")
    more = [(name, "a field") for name in ("void.tif", "white.png", "scene.jp2", "raw.exr")]
    files = {"a.csv": as_csv([("image", "caption"), *PAIRS, *more]), "raw.exr": b"v/1\x01"}
    dataset = read(tmp_path, files, skip_bad_images=True)
    assert "scene.jp2" in [image.id for image in dataset.images]
    passed_over, _, unread, blank = warnings_of(dataset)
    assert passed_over.startswith("raw.exr: The captions name it as a photo")
    assert passed_over.endswith("Convert it to PNG or TIFF, and name that.")
    assert "raw.exr is of a kind that is not read. Convert it" in unread
    assert blank.startswith("2 of the 12 images come out blank")
    assert "void.tif, white.png" in blank


@pytest.mark.parametrize("mark", [-9999, -32768, -3.4e38])
def test_the_usual_marks_of_no_data_need_no_tag(tmp_path, mark):
    values, expected = (SCENE / 255).astype(np.float32), SCENE.copy()
    values[12:], expected[12:] = mark, 0
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb")
    np.testing.assert_array_equal(pixels(tmp_path / "a.tif"), expected)
