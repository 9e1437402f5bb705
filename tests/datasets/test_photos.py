import numpy as np
import pytest
from PIL import Image

from captionbench import UserError
from captionbench.datasets.photos import open_photo


@pytest.mark.parametrize(
    ("photo", "name", "colour"),
    [
        (Image.new("L", (4, 4), 100), "grey.png", (100, 100, 100)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "cmyk.tif", (255, 0, 0)),
        (Image.new("RGB", (4, 4), "blue").quantize(), "palette.gif", (0, 0, 255)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "clear.png", (255, 255, 255)),
        (Image.fromarray(np.full((4, 4), 32896, np.uint16)), "16-bit.png", (128, 128, 128)),
        (Image.fromarray(np.full((4, 4), 2056, np.uint16)), "12-bit.tif", (128, 128, 128)),
    ],
)
def test_every_mode_becomes_the_right_colour(tmp_path, photo, name, colour):
    photo.save(tmp_path / name)
    assert open_photo(tmp_path / name).getpixel((1, 1)) == colour


def test_exif_rotation_is_applied(tmp_path):
    photo = Image.new("RGB", (40, 20), "black")
    photo.paste("white", (0, 0, 20, 20))
    exif = Image.Exif()
    exif[0x0112] = 6  # the left side is the top
    photo.save(tmp_path / "turned.jpg", exif=exif)
    upright = np.asarray(open_photo(tmp_path / "turned.jpg"))
    assert upright.shape == (40, 20, 3)
    assert upright[5].mean() > 240 > 15 > upright[35].mean()


def test_webp_and_values_below_zero(tmp_path):
    Image.new("RGB", (4, 4), "lime").save(tmp_path / "a.webp", lossless=True)
    assert open_photo(tmp_path / "a.webp").getpixel((1, 1)) == (0, 255, 0)
    Image.fromarray(np.array([[-1024, 0, 3071]], np.int32)).save(tmp_path / "scan.tif")
    assert np.asarray(open_photo(tmp_path / "scan.tif"))[0, :, 0].tolist() == [0, 64, 255]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("scan.png", bytes(128) + b"DICM", "it is DICOM. Convert DICOM to PNG"),
        ("phone.jpg", b"\0\0\0\x18ftypheic" + bytes(20), "it is HEIC. Convert HEIC to JPEG"),
        ("a.jpg", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.jpg", b"", "it is empty"),
        ("a.pgm", b"P5 13300 13300 255 ", "more than 175 million pixels"),
        ("a.pgm", b"P5 900000 900000 255 ", "more than 175 million pixels"),
    ],
)
def test_an_unreadable_photo_gets_its_remedy(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} cannot be read as an image: .*{cause}"):
        open_photo(tmp_path / name)
