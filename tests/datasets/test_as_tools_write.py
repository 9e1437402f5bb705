"""Photos, captions and splits as other tools write them."""

import base64
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from captionbench import UserError
from captionbench.datasets.shards import photos_in, shard_of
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

TEXT = {name: f"A dog with {n} spots runs." for n, name in enumerate(NAMES)}
ONE = {name: [text] for name, text in TEXT.items()}
PLAIN = as_csv([("image", "caption"), *TEXT.items()])


@pytest.fixture
def folder(tmp_path):
    write_photos(tmp_path, NAMES)
    return tmp_path


def chat(part, answer):
    asked = [{"type": "text", "text": "Describe this photo."}, part]
    turns = [("system", "Be brief."), ("user", asked), ("assistant", answer)]
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def share_gpt(question, answer, roles=("human", "gpt")):
    turns = zip(roles, (question, answer), strict=True)
    return {"conversations": [{"from": role, "value": text} for role, text in turns]}


def openai(address, text):
    return chat({"type": "image_url", "image_url": {"url": address, "detail": "low"}}, text)


def gemini(name, text):
    photo = {"fileData": {"mimeType": "image/jpeg", "fileUri": f"gs://bucket/{name}"}}
    asked = {"role": "user", "parts": [photo, {"text": "Describe this photo."}]}
    return {"contents": [asked, {"role": "model", "parts": [{"text": text}]}]}


CHATS = {
    "OpenAI": lambda name, text: openai(f"https://example.org/a/{name}?sig=1,2", text),
    "OpenAI's responses": lambda name, text: chat({"type": "input_image", "image_url": name}, text),
    "Qwen": lambda name, text: chat({"type": "image", "image": f"file:///data/{name}"}, text),
    "transformers": lambda name, text: {"id": 1, **chat({"type": "image", "path": name}, text)},
    "Gemini": gemini,
    "ShareGPT": lambda name, text: {**share_gpt("<image>What is it?", text), "images": [name]},
    "Qwen-VL": lambda name, text: share_gpt(
        f"Picture 1: <img>{name}</img>\nWhat is it?", text, ("user", "assistant")
    ),
    "a query": lambda name, text: {"query": f"<img>{name}</img>What is it?", "response": text},
    "turns alone": lambda name, text: chat({"type": "image", "image": name}, text)["messages"],
    "Alpaca": lambda name, text: {"instruction": "Say it.", "output": text, "images": [name]},
    "paragraphs": lambda name, text: {"image": name, "paragraphs": [text[:5], text[6:]]},
    "reasoning": lambda name, text: chat(
        {"type": "image", "image": name},
        [{"type": "reasoning", "text": "Let me see."}, {"type": "text", "text": text}],
    ),
    "a text in parts": lambda name, text: chat(
        {"type": "image", "image": name},
        [{"type": "text", "text": part} for part in (text[:5], text[6:])],
    ),
}


@pytest.mark.parametrize("record", CHATS.values(), ids=CHATS)
def test_a_photo_inside_a_chat(folder, record):
    records = [record(name, text) for name, text in TEXT.items()]
    assert captions_of(read(folder, {"a.jsonlines": as_json_lines(records)})) == ONE


def test_the_columns_that_are_offered_find_the_photos(folder):
    files = {"a.json": [CHATS["Qwen"](name, text) for name, text in TEXT.items()]}
    with pytest.raises(UserError, match=r"Choose one of: 'messages.content.image'\."):
        read(folder, files, image_column="photo")


@pytest.mark.parametrize("start", ["data:image/jpeg;base64,", ""])
@pytest.mark.parametrize("form", ["chat", "escaped", "csv", "parquet", "a file each"])
def test_photos_that_are_spelt_out(folder, form, start):
    photos = {text: (folder / name).read_bytes() + bytes(99_000) for name, text in TEXT.items()}
    rows = [
        {"image": start + base64.b64encode(photo).decode(), "caption": text}
        for text, photo in photos.items()
    ]
    (root := folder / "data").mkdir()
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), root / "a.parquet")
    files = {
        "chat": {"a.jsonl": as_json_lines(openai(*row.values()) for row in rows)},
        "escaped": {"a.json": json.dumps(rows).replace("/", "\\/")},
        "csv": {"a.csv": as_csv([rows[0], *(row.values() for row in rows)])},
        "a file each": {f"{n}.json": row for n, row in enumerate(rows)},
    }
    dataset = read(root, files.get(form))
    found = {}
    for image in dataset.images:
        file, key = shard_of(root, image.path)
        ((_, found[captions_of(dataset)[image.id][0]]),) = photos_in(root, file, {key})
    assert found == photos


@pytest.mark.parametrize(
    "cell",
    [
        *(mark.join for mark in (",", ", ", ";", "; ", "|", " | ", " ", "\n", ",\n")),
        json.dumps,
        repr,
        lambda names: ",".join(f"https://example.org/w_9,h_9/{name}?v=1" for name in names),
        lambda names: ",".join(f"{name} (https://example.org/x)" for name in names),
        lambda names: ";".join(name[:-4] for name in names),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_several_photos_in_a_cell_share_its_caption_and_a_split(tmp_path, cell, order):
    views = {text: [f"{side}{name}" for side in "abc"] for name, text in TEXT.items()}
    write_photos(tmp_path, [name for names in views.values() for name in names])
    rows = [("Images", "Description"), *((cell(names), text) for text, names in views.items())]
    dataset = read(tmp_path, {"a.csv": as_csv(row[::order] for row in rows)})
    assert captions_of(dataset) == {n: [text] for text, names in views.items() for n in names}
    assert all(len({splits_of(dataset)[n] for n in names}) == 1 for names in views.values())


def test_rows_that_share_a_photo_stay_together_and_a_name_keeps_its_comma(folder):
    write_photos(folder, ["dog, big.jpg"], first=20)
    rows = [{"images": [name], "text": text} for name, text in TEXT.items()]
    rows[0]["images"] += ["dog, big.jpg"]
    rows[1]["images"] += ["dog, big.jpg"]
    groups = read(folder, {"a.json": rows}).groups
    assert (groups.keys(), len({*groups.values()})) == ({*NAMES[:2], "dog, big.jpg"}, 1)


@pytest.mark.parametrize("settings", [{}, {"annotations": "notes/*"}])
@pytest.mark.parametrize(
    ("suffix", "record"),
    [
        (".json", lambda name, text: {"imagePath": f"../{name}", "description": text}),
        (".json", lambda name, text: {"image": {"file_name": name}, "caption": [text]}),
        (".json", lambda name, text: {"file": name, "text": text, "boxes": [{"id": 1, "x": 2}]}),
        (".json", CHATS["Qwen"]),
        (".xml", "<DOC><DESCRIPTION>{1}</DESCRIPTION><IMAGE>{0}</IMAGE></DOC>".format),
    ],
)
def test_a_file_for_each_photo_that_names_it_inside(folder, suffix, record, settings):
    files = {f"notes/n{n}{suffix}": record(*pair) for n, pair in enumerate(TEXT.items())}
    lists = {s: [f"n{n}" for n in range(8) if SPLIT_OF[NAMES[n]] == s] for s in SPLIT_OF.values()}
    files |= {f"{split}.txt": "\n".join(names) for split, names in lists.items()}
    dataset = read(folder, files, **settings)
    assert (captions_of(dataset), splits_of(dataset), warnings_of(dataset)) == (ONE, SPLIT_OF, [])


def test_captions_within_photos_but_not_a_cameras(folder):
    def describe(texts):
        for n, (name, text) in enumerate(texts.items()):
            exif = Image.Exif()
            exif[270] = text.encode()
            Image.new("RGB", (16 + n, 12), "red").save(folder / name, exif=exif)

    describe(dict.fromkeys(NAMES, "Taken with a camera"))
    with pytest.raises(UserError, match=r"no caption file.*exiftool"):
        read(folder)
    describe({name: texts[0] for name, texts in CAPTIONS.items()})
    assert captions_of(read(folder)) == {name: texts[:1] for name, texts in CAPTIONS.items()}


@pytest.mark.parametrize("counter", ["index", "idx", "Unnamed: 0", "", "question_id", "id", "n"])
@pytest.mark.parametrize("heading", ["image_id", "photo"])
def test_a_running_number_is_no_id_beside_another(tmp_path, counter, heading):
    write_photos(tmp_path, [f"{n}.jpg" for n in range(8)])
    rows = [(n, 7 - n, f"photo number {7 - n}") for n in range(8)]
    dataset = read(tmp_path, {"a.csv": as_csv([(counter, heading, "caption"), *rows])})
    assert captions_of(dataset)["2.jpg"] == ["photo number 2"]


def test_the_column_that_finds_the_photos_wins_over_addresses_that_do_not(folder):
    rows = [(f"https://example.org/{n}x.jpg", n[:-4], text) for n, text in TEXT.items()]
    files = {"a.csv": as_csv([("image_url", "sku", "caption"), *rows])}
    assert captions_of(read(folder, files)) == ONE


@pytest.mark.parametrize(
    ("other", "filler"),
    [
        ("comment", "Seen by {}".format),
        ("caption", lambda name: "photo"),
        ("regions", lambda name: [{"x": 1, "caption": f"a spot on {name[:2]}"}] * 2),
        ("objects", lambda name: [{"description": f"a spot on {name[:2]}"}]),
    ],
)
def test_a_telling_heading_does_not_hide_a_better_column(folder, other, filler):
    records = [{"image": n, "story": text, other: filler(n[:2])} for n, text in TEXT.items()]
    with pytest.raises(UserError, match=f"'story', '{other}.* could each hold captions"):
        read(folder, {"a.json": records})
    assert captions_of(read(folder, caption_columns="story")) == ONE


@pytest.mark.parametrize(
    ("other", "filler", "doubt"),
    [
        ("folder", lambda name: "my photos", "the same in most rows"),
        ("objects", lambda name: [{"description": f"{name} spot"}], "about parts of the photos"),
    ],
)
def test_the_only_text_is_asked_about_if_it_is_hardly_captions(folder, other, filler, doubt):
    with pytest.raises(UserError, match=doubt):
        read(folder, {"a.json": [{"image": name, other: filler(name[:2])} for name in NAMES]})


@pytest.mark.parametrize("wrap", [dict, lambda record: [record]])
def test_numbered_files_belong_to_the_photos_that_they_name(tmp_path, wrap):
    write_photos(tmp_path, [f"{n}.jpg" for n in range(8)])
    records = ({"image": f"{7 - n}.jpg", "text": f"photo number {7 - n}"} for n in range(8))
    dataset = read(tmp_path, {f"notes/{n}.json": wrap(r) for n, r in enumerate(records)})
    assert captions_of(dataset) == {f"{n}.jpg": [f"photo number {n}"] for n in range(8)}


def test_sentences_between_bars_are_several_captions(folder):
    rows = [(name, " | ".join(texts)) for name, texts in CAPTIONS.items()]
    assert captions_of(read(folder, {"a.csv": as_csv([("image", "caption"), *rows])})) == CAPTIONS


def test_a_column_without_a_heading_is_not_joined_to_the_captions(folder):
    with pytest.raises(UserError, match="Give every column a heading"):
        read(folder, {"a.csv": PLAIN.replace("runs.", "runs.,outdoors")})


def beside(form):
    return {name.replace("jpg", "txt"): form.format(text) for name, text in TEXT.items()}


@pytest.mark.parametrize(
    "form", ["{} It is day.\n\nIt is a photo.", "# Dog\r\n\r\n{} It is day.\n"]
)
def test_paragraphs_are_one_caption(folder, form):
    whole = {name: [" ".join(form.format(text).split())] for name, text in TEXT.items()}
    assert captions_of(read(folder, beside(form))) == whole


@pytest.mark.parametrize(
    "form",
    ["{}\n\nA pup plays.", "{} It runs over\nthe grass.", "{} It is day. It is hot.\nA pup."],
)
def test_lines_that_may_be_one_text_are_asked_about(folder, form):
    with pytest.raises(UserError, match="sidecars_whole for one caption a file"):
        read(folder, beside(form))
    for way, count in (("sidecars_whole", 1), ("sidecars", 2)):
        assert {*map(len, captions_of(read(folder, annotations=way)).values())} == {count}


@pytest.mark.parametrize(
    "form", ["<think>\nA dog?\n\nYes. A dog.\n</think>\n\n{}", "<start> {} <end>", "<p>{}</p>"]
)
def test_training_captions_lose_what_is_no_caption(folder, form):
    assert captions_of(read(folder, beside(form))) == ONE
    rows = [{"image": name, "text": form.format(text)} for name, text in TEXT.items()]
    assert captions_of(read(folder, {"a.json": rows}, annotations="a.json")) == ONE


def with_splits(way, names):
    """Two photos in each of these splits, which the data gives in this way."""
    of = {name: NAMES[2 * n : 2 * n + 2] for n, name in enumerate(names)}
    rows = {split: [(name, TEXT[name]) for name in own] for split, own in of.items()}
    head = ("image", "caption")
    coco = as_coco(NAMES)
    for n, image in enumerate(coco["images"]):
        image["split"] = names[n // 2]
    return {
        "column": {"a.csv": as_csv([(*head, "split"), *((*r, s) for s in of for r in rows[s])])},
        "coco": {"a.json": coco},
        "folders": {f"{split}/metadata.csv": as_csv([head, *rows[split]]) for split in of},
        "files": {f"{split}.csv": as_csv([head, *rows[split]]) for split in of},
        "sheets": {"a.xlsx": {split: [head, *rows[split]] for split in of}},
        "lists": {"a.csv": PLAIN, "splits.json": of},
        "by name": {"a.csv": PLAIN, "splits.json": {n: s for s in of for n in of[s]}},
    }[way]


WAYS = ["column", "coco", "folders", "files", "sheets", "lists", "by name"]


@pytest.mark.parametrize("other", ["qual_test", "test-hard", "testB", "test2"])
@pytest.mark.parametrize("way", WAYS)
def test_another_split_is_never_merged_into_test(folder, way, other):
    settings = {"annotations": "*.csv"} if way == "files" else {}
    with pytest.raises(UserError, match=f"different splits.* Call '{other}' train, val or test"):
        read(folder, with_splits(way, ["train", "val", "test", other]), **settings)
    assert len(read(folder, splits="hash", **settings).images) == 8


@pytest.mark.parametrize("way", ["column", "folders", "lists"])
def test_it_validates_where_nothing_else_does(folder, way):
    dataset = read(folder, with_splits(way, ["train", "train2", "ood_test", "test"]))
    assert splits_of(dataset) == SPLIT_OF
    assert "'ood_test' is not the test split" in warnings_of(dataset)[0]


@pytest.mark.parametrize("settings", [{"caption_columns": "caption"}, {"annotations": "a.csv"}])
def test_a_table_of_splits_is_read_whatever_is_said_of_the_captions(folder, settings):
    files = {"a.csv": PLAIN, "splits.csv": as_csv([("file", "split"), *SPLIT_OF.items()])}
    assert splits_of(read(folder, files, **settings)) == SPLIT_OF


def test_a_word_that_all_splits_have_makes_no_other_split(folder):
    names = ["karpathy_train", "restval", "karpathy_val", "karpathy_test"]
    assert splits_of(read(folder, with_splits("column", names))) == SPLIT_OF


def test_an_unknown_name_among_lists_of_splits_is_refused(folder):
    with pytest.raises(UserError, match="'holdout' is not a split"):
        read(folder, with_splits("lists", ["train", "val", "test", "holdout"]))


@pytest.mark.parametrize("other", ["test2", "holdout"])
def test_another_folder_of_photos_is_not_tested_on(tmp_path, other):
    splits = ["train", "val", "test", other]
    write_photos(tmp_path, [f"{splits[n // 2]}/{name}" for n, name in enumerate(NAMES)])
    if other == "test2":
        with pytest.raises(UserError, match="Call 'test2' train, val or test"):
            read(tmp_path, {"a.csv": PLAIN})
    else:
        dataset = read(tmp_path, {"a.csv": PLAIN})
        assert list(dataset.captions["test"]) == NAMES[4:6]
        assert "holdout/p6.jpg, are in no file or folder of the" in warnings_of(dataset)[0]


@pytest.mark.parametrize(
    ("name", "content", "way_on"),
    [
        ("more.yaml", "p0.jpg: a dog", "write a reader plug-in"),
        ("more.dat", PLAIN, "name it in data.annotations"),
        ("more.jsonl.gz", b"\x1f\x8b", "unpack it"),
        ("more.xml", "<a><b/></a>", "reader plug-in|set data.annotations"),
        ("holdout.txt", "p0.jpg\np1.jpg", "save them as CSV"),
        ("sizes.csv", as_csv([("image", "size"), *((n, 3) for n in NAMES)]), "caption_columns"),
    ],
)
def test_a_file_that_is_passed_over_is_named(folder, name, content, way_on):
    with pytest.raises(UserError, match=f"{name}: .*({way_on})"):
        read(folder, {name: content})
    (told,) = warnings_of(read(folder, {"a.csv": PLAIN}))
    assert told.startswith(name)
    assert any(way in told for way in way_on.split("|"))


def test_the_way_on_works_and_many_files_are_named_by_a_pattern(folder):
    files = {"a.dat": as_csv([("image", "caption"), *PAIRS])}
    assert captions_of(read(folder, files, annotations="a.dat")) == CAPTIONS
    write_files(folder, {f"masks/{n}.npy": b"" for n in range(30)})
    told = warnings_of(read(folder, {"a.csv": PLAIN}))
    assert [one.partition(":")[0] for one in told] == [
        "a.dat",
        "masks/*.npy, 30 files such as masks/0.npy",
    ]
