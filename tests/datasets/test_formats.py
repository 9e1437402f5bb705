import json
import shutil

import pytest

from captionbench import UserError
from captionbench.datasets.readers.detection import read_file
from captionbench.datasets.readers.entries import Reading
from data_folders import (
    CAPTIONS,
    NAMES,
    PAIRS,
    SPLIT_OF,
    as_coco,
    as_csv,
    as_json_lines,
    captions_of,
    read,
    splits_of,
    warnings_of,
    write_files,
    write_photos,
)

WIDE = [[name, *texts] for name, texts in CAPTIONS.items()]
PLAIN = as_csv([("image", "caption"), *PAIRS])
KARPATHY = {
    "images": [
        {
            "filepath": "val2014",
            "filename": name,
            "split": "restval" if name == NAMES[0] else SPLIT_OF[name],
            "sentences": [{"tokens": ["not", "these"], "raw": text} for text in texts],
        }
        for name, texts in CAPTIONS.items()
    ]
}


def members(split):
    return [name for name in NAMES if SPLIT_OF[name] == split]


def listed(spell):
    return as_csv([("file", "captions"), *((n, spell(texts)) for n, texts in CAPTIONS.items())])


FORMS = {
    "token": ("results.token", "".join(f"{name}#0\t{text}\n" for name, text in PAIRS)),
    "Kaggle's Flickr8k": ("captions.txt", PLAIN),
    "Kaggle's Flickr30k": (
        "results.csv",
        "image_name| comment_number| comment\n"
        + "".join(f"{name}| 0| {text}\n" for name, text in PAIRS[:-1])
        + "{}| 4   {}\n".format(*PAIRS[-1]),
    ),
    "TSV": ("a.tsv", as_csv([("caption", "photo"), *((t, n) for n, t in PAIRS)], delimiter="\t")),
    "no header": ("a.csv", as_csv(PAIRS)),
    "pandas' index": (
        "a.csv",
        as_csv([("", "image", "text"), *((n, *p) for n, p in enumerate(PAIRS))]),
    ),
    "two columns": ("a.csv", as_csv([("File Name", "Caption 1", "caption_2"), *WIDE])),
    "a JSON list in a cell": ("a.csv", listed(json.dumps)),
    "a Python list in a cell": ("a.csv", listed(repr)),
    "a NumPy list in a cell": ("a.csv", listed(lambda texts: "[{!r}\n {!r}]".format(*texts))),
    "an unquoted list": (
        "a.csv",
        "image,caption\n" + "".join(f"{n},{t}\n" for n, t in CAPTIONS.items()),
    ),
    "xlsx": (
        "a.xlsx",
        {
            "Notes": [["By us"]],
            "Data": [["My dogs"], [], ["Image", "Caption A", "Caption B"], *WIDE],
        },
    ),
    "JSON Lines": (
        "my phötos/metadata.jsonl",
        as_json_lines({"file_name": name, "text": texts} for name, texts in CAPTIONS.items()),
    ),
    "JSON records": ("a.json", [{"image": n, "image_id": 7, "caption": t} for n, t in PAIRS]),
    "JSON by image": ("a.json", CAPTIONS),
    "lists of tokens": (
        "a.json",
        [{"image": name, "caption": [text.split() for text in CAPTIONS[name]]} for name in NAMES],
    ),
    "columns about the captions": (
        "a.csv",
        as_csv([("image", "caption", "caption_status"), *((*pair, "ok") for pair in PAIRS)]),
    ),
    "COCO": ("any name.json", as_coco(NAMES)),
    "COCO in a .txt": ("a.txt", json.dumps(as_coco(NAMES), indent=1)),
    "Karpathy": ("dataset_coco.json", KARPATHY),
}


@pytest.mark.parametrize(("name", "content"), FORMS.values(), ids=FORMS)
def test_every_format_gives_the_same_captions(folder, name, content):
    clutter = {"readme.txt": "Photos, and captions.", "config.json": "{broken", "~$a.xlsx": "lock"}
    dataset = read(folder, {name: content, **clutter})
    assert captions_of(dataset) == CAPTIONS
    assert [told.partition(":")[0] for told in warnings_of(dataset)] == ["config.json"]


@pytest.mark.parametrize("suffix", [".txt", ".jpg.txt", ".TXT"])
def test_a_text_file_beside_each_image(folder, suffix):
    write_photos(folder, ["no caption.jpg"], first=20)
    files = {f"my phötos/{n[:-4]}{suffix}": "\r\n".join([*t, "", ""]) for n, t in CAPTIONS.items()}
    dataset = read(folder, files)
    assert captions_of(dataset) == {f"my phötos/{n}": texts for n, texts in CAPTIONS.items()}
    assert dataset.left_out["without captions"] == 1


def test_text_files_in_a_folder_of_their_own_and_one_whose_photo_is_gone(folder):
    files = {f"texts/{name[:-4]}.txt": "\n".join(texts) for name, texts in CAPTIONS.items()}
    dataset = read(folder, {**files, "texts/gone.txt": "a cat"})
    assert captions_of(dataset) == {f"my phötos/{n}": texts for n, texts in CAPTIONS.items()}
    assert warnings_of(dataset) == ["texts/gone.txt: No image has its name, so it is not read."]


def test_a_report_beside_its_image_is_not_cut_into_captions(folder):
    files = {
        f"my phötos/{name[:-4]}.txt": "FINDINGS:\nClear.\n\nIMPRESSION:\nWell." for name in NAMES
    }
    with pytest.raises(UserError, match=r"p0.txt, line 2: This may go on a report.*sidecars_whole"):
        read(folder, files)
    whole = captions_of(read(folder, annotations="sidecars_whole"))
    assert whole["my phötos/p0.jpg"] == ["FINDINGS: Clear. IMPRESSION: Well."]


def test_two_columns_of_numbers_that_both_find_photos_are_not_guessed_between(tmp_path):
    write_photos(tmp_path, [f"{n}.jpg" for n in range(8)])
    rows = [("id", "xray", "caption"), *((n, 7 - n, f"photo {7 - n}") for n in range(8))]
    with pytest.raises(UserError, match="'id', 'xray' all name images"):
        read(tmp_path, {"a.csv": as_csv(rows)})
    assert captions_of(read(tmp_path, image_column="xray"))["2.jpg"] == ["photo 2"]


def test_a_detectors_labels_beside_the_images_are_no_captions(folder):
    labels = {f"my phötos/{name[:-4]}.txt": "0 0.5 0.5 1e-3 0.2" for name in NAMES}
    assert captions_of(read(folder, {**labels, "a.csv": PLAIN})) == CAPTIONS


def test_karpathys_restval_trains(folder):
    assert splits_of(read(folder, {"dataset_coco.json": KARPATHY})) == SPLIT_OF


@pytest.mark.parametrize("year", [2014, 2017])
def test_coco_as_distributed(tmp_path, year):
    write_photos(tmp_path / f"train{year}", NAMES[:6])
    write_photos(tmp_path / f"val{year}", NAMES[6:], first=6)
    boxes = {"images": [{"id": 0, "file_name": NAMES[0]}], "annotations": [{"bbox": [1, 2, 3, 4]}]}
    files = {
        f"annotations/captions_train{year}.json": as_coco(NAMES[:6]),
        f"annotations/captions_val{year}.json": as_coco(NAMES[6:]),
        f"annotations/instances_train{year}.json": boxes,
    }
    dataset = read(tmp_path, files)
    assert captions_of(dataset) == CAPTIONS
    assert list(dataset.captions["val"]) == NAMES[6:]
    assert len(dataset.captions["test"]) == 2


def test_cocos_validation_half_alone_is_split_with_a_warning(folder):
    absent = {**as_coco(NAMES[:1]), "images": [{"id": 0, "file_name": "not downloaded.jpg"}]}
    files = {"captions_val2017.json": as_coco(NAMES), "captions_train2017.json": absent}
    dataset = read(folder, files)
    assert all(len(images) >= 2 for images in dataset.captions.values())
    unread, divided = warnings_of(dataset)
    assert unread.startswith("captions_train2017.json: None of its images")
    assert "All images are of the val split" in divided


def test_vizwizs_rejected_and_canned_captions_are_left_out(folder):
    content = as_coco(NAMES, is_rejected=False, is_precanned=False)
    content["annotations"] += [
        {"image_id": 0, "caption": "spam", "is_rejected": True},
        {"image_id": 1, "caption": "chosen from a list", "is_precanned": True},
        {"image_id": 2, "caption": "Quality issues are too severe to recognize visual content."},
    ]
    dataset = read(folder, {"train.json": content, "test.json": {"images": content["images"]}})
    assert (captions_of(dataset), dataset.rejected_captions) == (CAPTIONS, 3)


def test_hugging_faces_folders_may_repeat_file_names(tmp_path):
    for n, split in enumerate(["train", "validation", "test"]):
        write_photos(tmp_path / split, ["1.png", "2.png"], first=2 * n)
        records = [{"file_name": f"{i}.png", "text": f"{split} {i}"} for i in (1, 2)]
        write_files(tmp_path, {f"{split}/metadata.jsonl": as_json_lines(records)})
    assert read(tmp_path).captions["val"] == {
        f"validation/{i}.png": [f"validation {i}"] for i in (1, 2)
    }


def test_sheets_named_after_splits_are_read_together(folder):
    sheets = {
        split.title(): [
            ("image", "caption"),
            *(pair for pair in PAIRS if pair[0] in members(split)),
        ]
        for split in ("train", "val", "test")
    }
    assert splits_of(read(folder, {"a.xlsx": sheets})) == SPLIT_OF
    with pytest.raises(UserError, match="sheets Old, New each hold captions"):
        read(folder, {"a.xlsx": {"Old": sheets["Train"], "New": sheets["Val"]}})


def test_ids_find_their_files_and_a_row_number_is_no_id(tmp_path):
    write_photos(tmp_path, [f"{n:012}.jpg" for n in range(8)])
    rows = [("row", "image_id", "caption"), *((n, float(7 - n), f"dog {7 - n}") for n in range(8))]
    expected = {f"{n:012}.jpg": [f"dog {n}"] for n in range(8)}
    assert captions_of(read(tmp_path, {"a.xlsx": {"Data": rows}})) == expected


def test_two_plausible_files_are_listed_and_a_setting_chooses(folder):
    files = {"a.csv": PLAIN.replace("dog", "cat"), "sub/b.json": as_coco(NAMES)}
    with pytest.raises(
        UserError, match=r"several caption files: a.csv; sub/b.json.*data.annotations"
    ):
        read(folder, files)
    assert captions_of(read(folder, annotations="b.json")) == CAPTIONS
    with pytest.raises(UserError, match=r"names 'b.jsn'.*Did you mean 'sub/b.json'"):
        read(folder, annotations="b.jsn")


def test_sidecars_beside_a_table_are_a_second_candidate(folder):
    files = {f"my phötos/{name[:-4]}.txt": "a cat" for name in NAMES}
    with pytest.raises(UserError, match=r"a\.csv; sidecars"):
        read(folder, {**files, "a.csv": PLAIN})
    assert captions_of(read(folder, annotations="sidecars"))["my phötos/p0.jpg"] == ["a cat"]


def test_a_file_for_other_photos_is_no_candidate(folder):
    dataset = read(folder, {"a.csv": PLAIN, "b.csv": PLAIN.replace("p", "q").replace("caq", "cap")})
    assert captions_of(dataset) == CAPTIONS
    assert warnings_of(dataset) == [
        "b.csv: None of its images is in the folder, so it is not read. Add them to read it."
    ]


def test_a_data_set_that_holds_a_copy_of_itself_is_read_once(folder):
    shutil.copytree(folder / "my phötos", folder / "again/my phötos")
    assert captions_of(read(folder, {"results.csv": PLAIN, "again/results.csv": PLAIN})) == CAPTIONS


def test_settings_name_the_columns(folder):
    rows = [[name, NAMES[0], "ein Hund läuft", text] for name, text in PAIRS]
    write_files(folder, {"a.csv": as_csv([("left", "right", "caption_de", "caption_en"), *rows])})
    with pytest.raises(UserError, match=r"'left', 'right' all name images. Set data.image_column"):
        read(folder)
    with pytest.raises(UserError, match=r"'caption_de', 'caption_en' could each.*caption_columns"):
        read(folder, image_column="left")
    with pytest.raises(UserError, match=r"'english', but it has no such column.*'caption_en'"):
        read(folder, image_column="left", caption_columns="english")
    assert captions_of(read(folder, image_column="1", caption_columns=("Caption EN",))) == CAPTIONS


def test_a_broken_training_file_does_not_leave_the_validation_file_to_be_split(folder):
    cut = json.dumps(as_coco(NAMES[:4]), indent=1)[:-9]
    with pytest.raises(UserError, match=r"captions_train.json, line \d+: This is not valid JSON"):
        read(folder, {"captions_train.json": cut, "captions_val.json": as_coco(NAMES)})
    with pytest.raises(UserError, match=r"captions_train.json: It is empty"):
        read(folder, {"captions_train.json": ""})


@pytest.mark.parametrize(
    ("name", "kind", "captions", "last"),
    [
        ("coco_captions_val2017.json", "coco-json", 25_014, None),
        ("flickr8k_kaggle_captions.txt", "csv", 40_455, None),
        ("flickr30k_results_retyped.csv", "csv", 11, "A dog runs across the grass ."),
        ("flickr30k_retyped.token", "flickr-token", 10, "Three men on a large rig ."),
        ("karpathy_coco_retyped.json", "karpathy-json", 5, None),
    ],
)
def test_the_published_files(shared, name, kind, captions, last):
    file = read_file(shared / "formats" / name, name, Reading())
    texts = [text for entry in file.entries for text in entry.captions]
    assert (file.format, len(texts), file.problems) == (kind, captions, [])
    assert last in (None, texts[-1])


def test_kaggles_flickr8k_has_the_captions_of_the_original(shared):
    def pairs(path):
        entries = read_file(shared / path, path, Reading()).entries
        return sorted((entry.image, entry.captions) for entry in entries if entry.image[-1] == "g")

    assert pairs("formats/flickr8k_kaggle_captions.txt") == pairs("flickr8k-224/Flickr8k.token.txt")
