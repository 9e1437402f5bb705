from collections import defaultdict

import pytest

from captionbench import UserError
from data_folders import NAMES, PAIRS, SPLIT_OF, as_csv, read, splits_of, warnings_of, write_photos

HEADER = ("image", "caption")
SPELT = {"train": " Training", "val": "dev", "test": "TEST"}
WITH_SPLITS = as_csv([(*HEADER, "Set"), *((n, t, SPELT[SPLIT_OF[n]]) for n, t in PAIRS)])


def of(split):
    return [pair for pair in PAIRS if SPLIT_OF[pair[0]] == split]


def lists(suffix, line, header=""):
    names = {split: dict.fromkeys(name for name, _ in of(split)) for split in SPELT}
    files = {f"{s}{suffix}": header + "".join(map(line, names[s])) for s in SPELT}
    return {"a.csv": as_csv(PAIRS), **files}


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": WITH_SPLITS},
        {f"captions_{split}.csv": as_csv([HEADER, *of(split)]) for split in SPELT},
        {f"{split}/captions.csv": as_csv([HEADER, *of(split)]) for split in SPELT},
        {"a.csv": as_csv(PAIRS), "parts.csv": as_csv([("image", "split"), *SPLIT_OF.items()])},
        {
            "train.csv": "".join(x for x in WITH_SPLITS.splitlines(True) if "TEST" not in x),
            "test.csv": as_csv([HEADER, *of("test")]),
        },
        {"train.csv": as_csv(PAIRS), "val.txt": "p4.jpg\np5.jpg", "test.txt": "p6.jpg\np7.jpg"},
        {"a.csv": as_csv(PAIRS), "splits.json": {s: [name for name, _ in of(s)] for s in SPELT}},
        {"a.csv": as_csv(PAIRS), **{f"{s}.json": [name for name, _ in of(s)] for s in SPELT}},
        lists(".txt", lambda name: f"{name[:-4].upper()}\r\n"),
        lists("_images.csv", lambda name: f"{name},3\n", header="image,stars\n"),
    ],
)
def test_the_datas_own_splits_are_kept(folder, files):
    dataset = read(folder, files)
    assert (splits_of(dataset), dataset.problems) == (SPLIT_OF, [])


def test_folders_named_after_splits(tmp_path):
    write_photos(tmp_path, [f"{split}/{name}" for name, split in SPLIT_OF.items()])
    assert splits_of(read(tmp_path, {"a.csv": as_csv(PAIRS)})) == SPLIT_OF


def test_a_lone_test_folder_is_the_test_split_but_test_tubes_are_not(tmp_path):
    folders = ["test", "test", "test tubes", "test tubes", *["images"] * 4]
    write_photos(tmp_path, [f"{place}/{name}" for place, name in zip(folders, NAMES, strict=True)])
    dataset = read(tmp_path, {"a.csv": as_csv(PAIRS)})
    assert (list(dataset.captions["test"]), dataset.drawn_splits) == (NAMES[:2], ["val"])


def test_a_column_of_true_and_false_may_be_named(folder):
    rows = [(*HEADER, "is_valid"), *((n, t, n in NAMES[:2]) for n, t in PAIRS)]
    assert (
        list(read(folder, {"a.csv": as_csv(rows)}, splits="is_valid").captions["val"]) == NAMES[:2]
    )


def test_blank_split_cells_and_an_unread_file_of_splits_are_named(folder):
    dataset = read(folder, {"a.csv": WITH_SPLITS.replace(" Training", "", 2), "splits.csv": "x,y"})
    unread, blank = warnings_of(dataset)
    assert unread.startswith("splits.csv: No splits are read from it")
    assert blank.startswith("a.csv, line 2: p0.jpg has no split")
    with pytest.raises(UserError, match=r"line 2: p0\.jpg has no split"):
        read(folder, {"a.csv": WITH_SPLITS.replace(" Training", "").replace("dev", "")})


def test_a_setting_names_the_column_or_sets_the_datas_splits_aside(folder):
    drawn = splits_of(read(folder, {"a.csv": as_csv(PAIRS)}))
    assert splits_of(read(folder, {"a.csv": WITH_SPLITS}, splits="hash")) == drawn != SPLIT_OF
    rows = [(*HEADER, "split", "fold2"), *((n, t, "train", SPLIT_OF[n]) for n, t in PAIRS)]
    assert splits_of(read(folder, {"a.csv": as_csv(rows)}, splits="fold2")) == SPLIT_OF
    with pytest.raises(UserError, match=r"data\.splits is 'fold3'"):
        read(folder, splits="fold3")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("p0.jpg,a dog,holdout", "line 18: 'holdout' is not a split"),
        ("p0.jpg,a dog,test", "line 18: p0.jpg is in two splits, 'train' and 'test'"),
    ],
)
def test_a_bad_split_is_refused(folder, row, message):
    with pytest.raises(UserError, match=message):
        read(folder, {"a.csv": WITH_SPLITS + row})


def test_a_column_that_only_mentions_a_test_is_no_split(folder):
    rows = [(*HEADER, "arm"), *((n, t, "control" if n == NAMES[0] else "test") for n, t in PAIRS)]
    assert read(folder, {"a.csv": as_csv(rows)}) == read(folder, {"a.csv": as_csv(PAIRS)})


def test_a_group_stays_in_one_split_and_new_photos_move_none(tmp_path):
    def by_patient(count):
        rows = [(f"{n}.png", "a chest", f"Patient {n % (count // 3)}") for n in range(count)]
        write_photos(tmp_path, [row[0] for row in rows])
        dataset = read(tmp_path, {"a.csv": as_csv([(*HEADER, "Patient"), *rows])}, group="patient")
        assert dataset.problems == []
        splits = defaultdict(set)
        for name, split in splits_of(dataset).items():
            splits[dataset.groups[name]].add(split)
        return splits

    few, many = by_patient(120), by_patient(210)
    assert {len(splits) for splits in many.values()} == {1}
    assert all(many[patient] == splits for patient, splits in few.items())


def test_groups_that_the_datas_splits_divide_or_that_do_not_exist_are_refused(folder):
    rows = [(*HEADER, "split", "product"), *((n, t, SPLIT_OF[n], int(n[1]) % 4) for n, t in PAIRS)]
    with pytest.raises(
        UserError, match=r"line 10: The product '0' has p4.jpg in val and p0.jpg in"
    ):
        read(folder, {"a.csv": as_csv(rows)}, group="product")
    splits = splits_of(read(folder, group="product", splits="hash"))
    assert [splits[name] for name in NAMES[:4]] == [splits[name] for name in NAMES[4:]]
    with pytest.raises(UserError, match=r"data\.group is 'patient'"):
        read(folder, group="patient")


@pytest.mark.parametrize("count", [6, 7, 8])
def test_six_photos_are_enough(folder, count):
    dataset = read(folder, {"a.csv": as_csv(PAIRS[: 2 * count])})
    assert min(map(len, dataset.captions.values())) == 2
    assert dataset.left_out["without captions"] == 8 - count


def test_an_image_whose_caption_is_empty_is_counted_and_named(folder):
    dataset = read(folder, {"a.csv": as_csv([HEADER, *PAIRS[2:], ("p0.jpg", " ")])})
    assert dataset.left_out["without captions"] == 1
    assert warnings_of(dataset) == ["a.csv, line 16: p0.jpg has no caption here."]
