"""Records inside records."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from captionbench import UserError
from captionbench.datasets.readers.entries import CaptionFile
from data_folders import (
    CAPTIONS,
    NAMES,
    SPLIT_OF,
    as_coco,
    as_csv,
    captions_of,
    read,
    splits_of,
    warnings_of,
    write_photos,
)

FIRST = {name: texts[:1] for name, texts in CAPTIONS.items()}
GERMAN = {name: [f"Ein Hund mit der Nummer {n}"] for n, name in enumerate(NAMES)}


@pytest.fixture
def folder(tmp_path):
    write_photos(tmp_path, NAMES)
    return tmp_path


def llava(name, *answers):
    turns = [("human", f"<image>\nWhat is in {name}, in brief?"), *(("gpt", a) for a in answers)]
    return {"image": name, "conversations": [{"from": who, "value": text} for who, text in turns]}


def chat(name, answer):
    asked = [{"type": "image"}, {"type": "text", "text": "Describe this photo."}]
    said = [{"type": "text", "text": answer}]
    turns = [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]
    return {"images": [name], "messages": turns}


def label_studio(name, text, address="/data/upload/3/0a1b2c3d-{}"):
    def result(text):
        choice = {"from_name": "quality", "value": {"choices": ["quite good"]}}
        return [choice, {"from_name": "caption", "type": "textarea", "value": {"text": [text]}}]

    return {
        "id": 1,
        "data": {"captioning": address.format(name)},
        "annotations": [
            {"was_cancelled": False, "result": result(text)},
            {"was_cancelled": True, "result": result("I skip this one")},
        ],
        "drafts": [{"result": result(f"half a thought on {name}")}],
        "predictions": [{"result": result(f"a model's guess at {name}")}],
    }


def as_cells(records, show):
    cells = [[c if isinstance(c, str) else show(c) for c in record.values()] for record in records]
    return as_csv([list(records[0]), *cells])


SAVED = {
    "a.json": lambda records: records,
    "a.csv": lambda records: as_cells(records, json.dumps),
    "pandas.csv": lambda records: as_cells(records, repr),
}


@pytest.mark.parametrize("file", SAVED)
@pytest.mark.parametrize(
    "record",
    [
        llava,
        chat,
        label_studio,
        lambda name, text: label_studio(name, text, "/data/local-files/?d=set%201/{}"),
        lambda name, text: {"image": name, "captions": {"en": text}},
        lambda name, text: {"image": {"path": name, "width": 3}, "caption": {"text": text}},
    ],
)
def test_common_records_need_no_setting(folder, record, file):
    records = [record(name, text) for name, (text,) in FIRST.items()]
    assert captions_of(read(folder, {file: SAVED[file](records)})) == FIRST


@pytest.mark.parametrize("file", SAVED)
@pytest.mark.parametrize(
    "shape", [dict, lambda pairs: [{"lang": lang, "text": texts[0]} for lang, texts in pairs]]
)
def test_languages_are_asked_about_and_never_mixed(folder, shape, file):
    records = [
        {"image": n, "captions": shape([("en", FIRST[n]), ("de", GERMAN[n])])} for n in NAMES
    ]
    with pytest.raises(UserError, match=r"'captions.en', 'captions.de' could each hold captions"):
        read(folder, {file: SAVED[file](records)})
    assert captions_of(read(folder, caption_columns="captions.de")) == GERMAN


def test_languages_in_coco(folder):
    content = as_coco(NAMES)
    for item in content["annotations"]:
        item["caption"] = {"en": item["caption"], "de": GERMAN[NAMES[item["image_id"]]][0]}
    with pytest.raises(UserError, match=r"'caption.en', 'caption.de' could each"):
        read(folder, {"a.json": content})
    assert captions_of(read(folder, caption_columns="caption.en")) == CAPTIONS


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("regions.phrase", CAPTIONS),
        ("regions[].phrase", CAPTIONS),
        ("regions", CAPTIONS),
        ("regions[0].phrase", FIRST),
        ("regions.0.phrase", FIRST),
    ],
)
def test_a_path_leads_into_any_record(folder, path, expected):
    records = [
        {
            "image": name,
            "regions": [{"x": 1, "phrase": text} for text in texts],
            "meta": {"part": SPLIT_OF[name]},
        }
        for name, texts in CAPTIONS.items()
    ]
    with pytest.raises(UserError, match=r"data.caption_columns, such as 'regions.phrase'"):
        read(folder, {"a.json": records})
    dataset = read(folder, caption_columns=path, splits="meta.part")
    assert (captions_of(dataset), splits_of(dataset)) == (expected, SPLIT_OF)
    with pytest.raises(UserError, match=r"no such column. Choose one of: .*'regions.phrase'"):
        read(folder, caption_columns="regions.frase")


def test_a_dialogue_is_asked_about(folder):
    with pytest.raises(UserError, match=r"several answers.*'conversations.gpt' .*'(.*)'") as error:
        read(folder, {"a.json": [llava(name, *texts) for name, texts in CAPTIONS.items()]})
    assert str(error.value).count("several answers") == 1
    assert "'conversations.gpt.0'" in str(error.value)
    assert captions_of(read(folder, caption_columns="conversations.gpt")) == CAPTIONS
    for path in ("conversations.gpt.0", "conversations.1.gpt"):
        assert captions_of(read(folder, caption_columns=path)) == FIRST


def test_a_plain_column_wins_over_a_path(folder):
    records = [
        {"image": name, "text": text, "old": {"caption": GERMAN[name][0], "file": NAMES[0]}}
        for name, (text,) in FIRST.items()
    ]
    dataset = read(folder, {"a.json": records})
    assert captions_of(dataset) == FIRST
    assert "'old' is not read" in warnings_of(dataset)[0]


@pytest.mark.parametrize("text", ['{\n  "en": "A dog runs."\n}', "{'en': 'A dog', 'de': 'Ein"])
def test_a_record_in_a_text_file_is_no_caption(folder, text):
    files = {name.replace("jpg", "txt"): "A dog runs." for name in NAMES}
    with pytest.raises(UserError, match=r"p0.txt, line 1: .*is a record, and not text"):
        read(folder, files | {"p0.txt": text})


words = st.text("abc ", min_size=1, max_size=8)
structures = st.recursive(
    st.dictionaries(words, words, min_size=1),
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(words, inner, min_size=1),
    max_leaves=4,
)


@given(structures, st.sampled_from([lambda value: value, json.dumps, repr]))
def test_structure_is_never_a_caption(value, show):
    file = CaptionFile("a.csv", "csv")
    assert file.captions_in(show(value), 1) == ()
    assert file.problems


@pytest.mark.parametrize("line", ["```json", "// exported today"])
@pytest.mark.parametrize("file", ["a.json", "a.jsonl"])
def test_a_line_before_the_json_is_named(folder, line, file):
    records = [json.dumps({"image": name, "text": text}) for name, (text,) in FIRST.items()]
    content = "\n".join(records) if file == "a.jsonl" else f"[{','.join(records)}]"
    with pytest.raises(UserError, match=f"{file}: '{line}' stands before the JSON"):
        read(folder, {file: f"{line}\n{content}"})
    assert captions_of(read(folder, {file: content})) == FIRST


def test_the_first_answer_is_found_after_any_turns_and_text_alone_is_left_out(folder):
    records = [llava(name, text, "It is day.") for name, (text,) in FIRST.items()]
    records[0]["conversations"].insert(0, {"from": "system", "value": "Be brief."})
    records.append({"conversations": llava("", "It is four.")["conversations"]})
    dataset = read(folder, {"a.json": records}, caption_columns="conversations.gpt.0")
    assert captions_of(dataset) == FIRST
    assert "record 9: It is a conversation without an image" in warnings_of(dataset)[0]


def test_a_record_of_lists_is_a_list_of_records(folder):
    records = [
        {"image": name, "captions": {"language": ["en", "de"], "text": [text, *GERMAN[name]]}}
        for name, (text,) in FIRST.items()
    ]
    with pytest.raises(UserError, match=r"'captions.en', 'captions.de' could each hold"):
        read(folder, {"a.json": records})
    assert captions_of(read(folder, caption_columns="captions.de")) == GERMAN
