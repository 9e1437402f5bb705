"""A DataFrame's folder in `out` costs neither the user's photos nor the earlier folder."""

from pathlib import Path

import pandas as pd
import pytest

import captionbench as cb
from data_folders import NAMES, write_photos

FOLDER = Path("out/data/frame")


@pytest.fixture(autouse=True)
def earlier_folder(tmp_path, monkeypatch):
    """Three photos are too few to train on, so the run ends once it has written them."""
    monkeypatch.chdir(tmp_path)
    write_photos(Path("photos"), NAMES)
    with pytest.raises(cb.UserError, match="at least six"):
        run([Path("photos", name).read_bytes() for name in NAMES[:3]])


def run(photos):
    frame = pd.DataFrame({"image": photos, "caption": "a red wall"})
    cb.run(frame, "resnet18", "nic", out="out", extract={"weights": "random"})


def files():
    return {path: path.read_bytes() for path in FOLDER.parent.glob("frame*/**/*.*")}


def test_photos_inside_it_are_refused_and_kept():
    before, inside = files(), sorted(FOLDER.glob("*.jpg"))
    Path("linked").symlink_to(FOLDER)
    for photo in inside:
        Path(photo.name).symlink_to(photo)
    for photos in (inside, sorted(Path("linked").glob("*.jpg")), sorted(Path().glob("*.jpg"))):
        with pytest.raises(cb.UserError, match=r"is in .*frame, which this run would replace"):
            run(photos)
    assert (files(), len(before)) == (before, 4)


def test_it_is_replaced_only_when_the_new_one_is_whole(monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError("No space left on device")

    before, photos = files(), [f"photos/{name}" for name in NAMES[:2]]
    with pytest.raises(cb.UserError, match="None of the DataFrame's photos exists"):
        run(["none.jpg"])
    with monkeypatch.context() as patch:
        patch.setattr(pd.DataFrame, "to_json", full_disk)
        with pytest.raises(OSError, match="No space"):
            run(photos)
    assert files() == before
    with pytest.raises(cb.UserError, match="at least six"):
        run(photos)
    assert set(files()) == {FOLDER / name for name in ("captions.jsonl", *NAMES[:2])}
