import numpy as np
import pytest
from PIL import Image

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
