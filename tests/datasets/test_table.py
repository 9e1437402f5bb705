import hashlib
import shutil

import pytest

from captionbench import UserError
from data_folders import checked, read, write_photos

TOKENS = "Flickr8k_text/Flickr8k.token.txt"
NAMES = [f"{n}.jpg" for n in range(7)]


def append(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


@pytest.fixture
def flickr(tmp_path):
    """The layout of Flickr8k's two archives, unpacked. 6.jpg is in no split."""
    write_photos(tmp_path / "Flicker8k_Dataset", NAMES)
    lines = "".join(f"{n}#{i}\tA café dog runs , take {i} .\n" for n in NAMES for i in (0, 1))
    files = {
        TOKENS: lines + "lost.jpg.1#0\tNot in the download .\n",
        "Flickr8k_text/Flickr8k.lemma.token.txt": lines.replace("runs", "run"),
        "Flickr8k_text/Flickr_8k.trainImages.txt": "1.jpg\n0.jpg\n",
        "Flickr8k_text/Flickr_8k.devImages.txt": "2.jpg\n3.jpg\n",
        "Flickr8k_text/Flickr_8k.testImages.txt": "4.jpg\n5.jpg\n",
        "Flickr8k_text/ExpertAnnotations.txt": "4.jpg\t5.jpg#2\t1\t1\t2\n",
        "Flickr8k_text/CrowdFlowerAnnotations.txt": "4.jpg\t5.jpg#2\t0.0\t0\t3\n",
        "Flickr8k_text/readme.txt": "If you use this corpus, cite it.\n",
        "__MACOSX/Flicker8k_Dataset/._0.jpg": "resource fork",
        "Flickr8k_text/._Flickr8k.token.txt": lines,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def test_flickr8k_as_distributed(flickr):
    dataset = read(flickr)
    assert {split: list(images) for split, images in dataset.captions.items()} == {
        "train": NAMES[:2],
        "val": NAMES[2:4],
        "test": NAMES[4:6],
    }
    assert dataset.captions["val"]["2.jpg"] == [f"A café dog runs , take {i} ." for i in (0, 1)]
    assert dataset.left_out == {
        "in no split list": 2,
        "without captions": 0,
        "missing or unreadable": 0,
    }
    first = dataset.images[0]
    assert first.path == "Flicker8k_Dataset/0.jpg"
    assert first.sha256 == hashlib.sha256((flickr / first.path).read_bytes()).hexdigest()


def test_the_real_flickr8k(shared):
    summary = checked(shared / "flickr8k-224")
    assert summary["images"] == {"train": 6000, "val": 1000, "test": 1000}
    assert summary["captions"] == {"train": 30000, "val": 5000, "test": 5000}
    assert summary["left_out"]["in no split list"] == 92
    assert summary["problems"] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r", "\n\n"])
def test_files_as_editors_save_them(flickr, encoding, newline):
    expected = read(flickr)
    for path in flickr.glob("Flickr8k_text/*.txt"):
        path.write_bytes(path.read_text(encoding="utf-8").replace("\n", newline).encode(encoding))
    assert read(flickr) == expected


def test_odd_characters_stay_inside_their_caption(flickr):
    append(flickr / TOKENS, "0.jpg#2\tShirt #5 on\u2028 a.jpg#1\tman\n")
    assert read(flickr).captions["train"]["0.jpg"][2:] == ["Shirt #5 on a.jpg#1 man"]


def test_images_behind_links_and_in_another_case(flickr, tmp_path_factory):
    elsewhere = shutil.move(flickr / "Flicker8k_Dataset", tmp_path_factory.mktemp("elsewhere"))
    (flickr / "linked").symlink_to(elsewhere)
    (flickr / "loop").symlink_to(flickr)
    (flickr / "linked/0.jpg").rename(flickr / "linked/0.JPG")
    assert [image.path for image in read(flickr).images[:2]] == [
        "linked/0.JPG",
        "linked/1.jpg",
    ]


def test_without_lists_new_photos_move_no_old_one(tmp_path):
    def splits_of(count):
        names = [f"{n}.png" for n in range(count)]
        write_photos(tmp_path, names)
        (tmp_path / "captions.txt").write_text("".join(f"{name}#0\ta dog\n" for name in names))
        return {n: split for split, ids in read(tmp_path).captions.items() for n in ids}

    few, many = splits_of(60), splits_of(200)
    assert few.items() <= many.items()
    assert 140 <= list(many.values()).count("train") <= 180


def test_a_missing_validation_list_is_drawn_from_training_alone(tmp_path):
    names = [f"{n}.png" for n in range(70)]
    write_photos(tmp_path, [*names, "uncaptioned.png"])
    (tmp_path / "captions.txt").write_text("".join(f"{name}#0\ta dog\n" for name in names))
    (tmp_path / "train.txt").write_text("\n".join(names[:60]))
    (tmp_path / "test.txt").write_text("\n".join(names[60:]))
    dataset = read(tmp_path)
    assert set(dataset.captions["test"]) == set(names[60:])
    assert {*dataset.captions["train"], *dataset.captions["val"]} == set(names[:60])
    assert dataset.left_out["without captions"] == 1


def test_bad_images_are_listed_together_or_skipped(flickr):
    append(flickr / "Flickr8k_text/Flickr_8k.trainImages.txt", "6.jpg\nlost.jpg.1\n")
    photo = flickr / "Flicker8k_Dataset/6.jpg"
    photo.write_bytes(photo.read_bytes()[:-12])
    with pytest.raises(
        UserError,
        match=r"skip_bad.*\n.*line 13: .*6.jpg is unreadable.*\n.*line 15: lost.jpg.1 is missing",
    ):
        read(flickr)
    dataset = read(flickr, skip_bad_images=True)
    assert [image.id for image in dataset.images] == NAMES[:6]
    assert dataset.left_out["missing or unreadable"] == 2


def test_a_photo_in_two_splits_is_reported(flickr):
    shutil.copy(flickr / "Flicker8k_Dataset/0.jpg", flickr / "Flicker8k_Dataset/5.jpg")
    *passed_over, problem = read(flickr).problems
    assert ["Annotations.txt" in other.file for other in passed_over] == [True, True]
    assert "line 11: 0.jpg (train) and 5.jpg (test) are the same photo" in str(problem)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: shutil.rmtree(d), "does not exist. Set data.dir"),
        (lambda d: (d / TOKENS).unlink(), "no caption file in a known format"),
        (lambda d: shutil.copy(d / TOKENS, d / "copy.txt"), "several caption files.*copy.txt"),
        (
            lambda d: append(d / TOKENS, "a stray line\nanother\n"),
            "token.txt, line 16.*\n.*line 17",
        ),
        (
            lambda d: append(d / "Flickr8k_text/Flickr_8k.testImages.txt", "2.jpg\n"),
            "line 3: 2.jpg is also in .*devImages",
        ),
        (lambda d: (d / "train.txt").write_text("6.jpg"), "two lists for the train split"),
        (lambda d: (d / "Flickr8k_text/Flickr_8k.trainImages.txt").unlink(), "none for training"),
        (lambda d: (d / "Flickr8k_text/Flickr_8k.devImages.txt").write_text(""), "is empty"),
        (
            lambda d: (d / "Flickr8k_text/Flickr_8k.devImages.txt").write_text("2.jpg"),
            "5 usable images with captions, and at least six are needed",
        ),
        (lambda d: write_photos(d / "copies", ["0.jpg"], 9), "'0.jpg', which fits several images"),
    ],
)
def test_bad_data_is_refused_with_its_cause(flickr, spoil, message):
    spoil(flickr)
    with pytest.raises(UserError, match=message):
        read(flickr)


def test_a_further_column_is_refused_but_a_stray_tab_is_a_space(flickr):
    append(flickr / TOKENS, "2.jpg#2\tA dog\truns\n")
    assert read(flickr).captions["val"]["2.jpg"][2] == "A dog runs"
    lines = (flickr / TOKENS).read_text(encoding="utf-8").splitlines()
    (flickr / TOKENS).write_text("".join(f"{line}\tchecked\n" for line in lines), encoding="utf-8")
    with pytest.raises(UserError, match=r"token\.txt, line 1: .*which column is the caption"):
        read(flickr)
