"""Parquet, Arrow, WebDataset, and a JSON file beside each photo."""

import hashlib
import io
import json
import tarfile
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from captionbench.core.errors import UserError
from captionbench.experiment.steps.photos import PhotoFiles
from captionbench.experiment.store.keeping import Store
from data_folders import (
    CAPTIONS,
    NAMES,
    PAIRS,
    SPLIT_OF,
    as_csv,
    captions_of,
    read,
    splits_of,
    warnings_of,
    write_photos,
)


def photo(name):
    Image.new("RGB", (16 + NAMES.index(name), 12), "red").save(saved := io.BytesIO(), "JPEG")
    return saved.getvalue()


def names_in(split):
    return [name for name in NAMES if SPLIT_OF[name] == split]


def rows(names, path=lambda name: name):
    pairs = [(name, text) for name, text in PAIRS if name in names]
    return [{"image": {"bytes": photo(n), "path": path(n)}, "text": text} for n, text in pairs]


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), sink := io.BytesIO(), row_group_size=3)
    return sink.getvalue()


def arrow(records, new=pa.ipc.new_stream):
    table = pa.Table.from_pylist(records)
    with new(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=3)
    return sink.getvalue()


def tar(members, mode="w"):
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            content = content if isinstance(content, bytes) else content.encode()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return sink.getvalue()


def samples(names, **parts):
    parts = parts or {"txt": lambda name: "\n".join(CAPTIONS[name])}
    members = {f"./{name}": photo(name) for name in names}
    return members | {f"./{n[:-3]}{end}": part(n) for n in names for end, part in parts.items()}


def in_json(name):
    return json.dumps({"caption": CAPTIONS[name], "url": f"https://example.org/{name}", "w": 3})


LAYOUTS = {
    "data/{split}-0000{n}-of-00002.parquet": lambda names: parquet(rows(names)),
    "default/{split}/000{n}.parquet": lambda names: parquet(rows(names)),
    "{split}/data-0000{n}-of-00002.arrow": lambda names: arrow(rows(names)),
    "{split}_{n}.arrow": lambda names: arrow(rows(names), pa.ipc.new_file),
    "{split}/{n}.tar": lambda names: tar(samples(names)),
    "{split}-00000{n}.tar.gz": lambda names: tar(samples(names, json=in_json), "w:gz"),
}


def shards(layout):
    return {
        layout.format(split=split, n=n): LAYOUTS[layout](names_in(split)[n::2])
        for split in ("train", "val", "test")
        for n in (0, 1)
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_numbered_shards_are_one_data_set(tmp_path, layout):
    root, files = tmp_path / "data", shards(layout)
    dataset = read(root, files)
    assert (captions_of(dataset), splits_of(dataset)) == (CAPTIONS, SPLIT_OF)
    assert {p.relative_to(root).as_posix() for p in root.rglob("*") if p.is_file()} == set(files)
    copies = PhotoFiles(dataset.images, root, Store(tmp_path / "store"))
    for image in dataset.images:
        assert copies[image.id].read_bytes() == photo(image.id)
        assert image.sha256 == hashlib.sha256(photo(image.id)).hexdigest()


@pytest.mark.parametrize("path", [lambda name: None, lambda name: "image.jpg"])
def test_photos_without_a_name_of_their_own_are_told_apart_by_content(tmp_path, path):
    dataset = read(tmp_path, {"a.parquet": parquet(rows(NAMES, path))})
    assert sorted(captions_of(dataset).values()) == list(CAPTIONS.values())
    assert splits_of(read(tmp_path, {"a.parquet": parquet(rows(NAMES, path)[::-1])})) == splits_of(
        dataset
    )


def test_a_name_in_two_shards_and_a_photo_in_two_splits(tmp_path):
    renamed = lambda name: f"{NAMES.index(name) % 2}.jpg"  # noqa: E731
    parts = {"train-0": NAMES[:2], "train-1": NAMES[2:4], "val": NAMES[4:6], "test": NAMES[5:7]}
    files = {f"{name}.parquet": parquet(rows(own, renamed)) for name, own in parts.items()}
    dataset = read(tmp_path, files)
    assert list(map(len, dataset.captions.values())) == [4, 2, 2]
    assert "the same photo in different splits" in warnings_of(dataset)[0]


def test_metadata_beside_photos(tmp_path):
    for split in ("train", "val", "test"):
        write_photos(tmp_path / split, names_in(split), NAMES.index(names_in(split)[0]))
    files = {
        f"{split}/metadata.parquet": parquet(
            [{"file_name": n, "text": CAPTIONS[n], "embedding": [0.5] * 4} for n in names_in(split)]
        )
        for split in ("train", "val", "test")
    }
    dataset = read(tmp_path, files)
    assert (captions_of(dataset), splits_of(dataset)) == (CAPTIONS, SPLIT_OF)


def test_a_json_file_beside_each_photo(tmp_path):
    write_photos(tmp_path, NAMES)
    files = {name.replace("jpg", "json"): in_json(name) for name in NAMES}
    assert captions_of(read(tmp_path, files)) == CAPTIONS
    with pytest.raises(UserError, match=r"p3.json, line 1: This is not valid JSON"):
        read(tmp_path, {"p3.json": '{"caption": '})
    texts = {name.replace("jpg", "txt"): "another caption" for name in NAMES}
    assert captions_of(read(tmp_path, files | texts))["p0.jpg"] == ["another caption"]
    assert captions_of(read(tmp_path, annotations=".json")) == CAPTIONS


def test_shards_give_way_to_what_was_unpacked_unless_they_are_named(tmp_path):
    write_photos(tmp_path, NAMES)
    files = {"a.csv": as_csv([("image", "caption"), *((name, "a cat") for name in NAMES)])}
    dataset = read(tmp_path, files | shards("data/{split}-0000{n}-of-00002.parquet"))
    assert captions_of(dataset)["p0.jpg"] == ["a cat"]
    assert "data/train-*.parquet: It is not read" in "\n".join(warnings_of(dataset))
    assert captions_of(read(tmp_path, annotations="*.parquet")) == CAPTIONS


def test_two_sets_of_shards_are_asked_about_by_pattern(tmp_path):
    files = {f"{s}/{n}.tar": tar(samples(NAMES[n::2])) for s in ("en", "de") for n in (0, 1)}
    with pytest.raises(UserError, match=r"several caption files: de/\*.tar; en/\*.tar"):
        read(tmp_path, files)
    assert captions_of(read(tmp_path, annotations="en/*.tar")) == CAPTIONS


def test_a_tars_text_and_json_agree_or_are_asked_about(tmp_path):
    first = {name: texts[:1] for name, texts in CAPTIONS.items()}
    text = lambda name: CAPTIONS[name][0]  # noqa: E731
    same = samples(NAMES, txt=text, json=lambda name: json.dumps({"caption": text(name)}))
    dataset = read(tmp_path, {"a.tar": tar(same)})
    assert (captions_of(dataset), warnings_of(dataset)) == (first, [])
    with pytest.raises(UserError, match="'txt', 'caption' could each hold captions"):
        read(tmp_path, {"a.tar": tar(samples(NAMES, txt=text, json=in_json))})
    assert captions_of(read(tmp_path, caption_columns="txt")) == first
    whole = read(tmp_path, {"a.tar": tar(samples(NAMES))}, annotations="sidecars_whole")
    assert captions_of(whole)["p0.jpg"] == [" ".join(CAPTIONS["p0.jpg"])]


def test_a_missing_shard_is_told_of(tmp_path):
    dataset = read(tmp_path, {"all-00001-of-00003.parquet": parquet(rows(NAMES))})
    assert warnings_of(dataset) == [
        "all-*.parquet: Only 1 of its 3 shards are here. Fetch the others."
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", parquet(rows(NAMES))[:-20], "a.parquet: It cannot be read as Parquet"),
        ("a.arrow", arrow(rows(NAMES))[:-900], "a.arrow: It cannot be read"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.tar", tar(samples(NAMES))[:5000], "a.tar: It cannot be read as a tar"),
        ("a.tar", tar(samples(NAMES))[: 8 * 1536 + 1024], "it has no end mark"),
        ("a.tar", tar({name: photo(name) for name in NAMES}), "Unpack or convert a.tar"),
        ("a.tar", tar(samples(NAMES) | {"./p1.jpg": "junk"}), "p1: p1.jpg is unreadable"),
        ("a.parquet", parquet([{"image_url": "https://a.org/a.jpg", "text": "a b"}]), "no images"),
    ],
    ids=range(8),
)
def test_a_shard_that_cannot_be_used_says_why(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, {name: content})


def test_a_members_name_is_never_a_place_to_write(tmp_path):
    members = {f"../../{name}": content for name, content in samples(NAMES).items()}
    dataset = read(tmp_path / "data", {"a.tar": tar(members)})
    copies = PhotoFiles(dataset.images, tmp_path / "data", Store(tmp_path / "store"))
    assert all(path.is_relative_to(tmp_path / "store") for path in copies.values())


def test_a_shards_photos_are_never_all_in_memory(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (400, 100, 100, 3), np.uint8)
    records = []
    for values in noise:
        Image.fromarray(values).save(saved := io.BytesIO(), "BMP")
        records.append({"image": {"bytes": saved.getvalue(), "path": None}, "text": "some noise"})
    read(tmp_path, {"a.parquet": parquet(records[:8])})  # for the imports
    (tmp_path / "a.parquet").write_bytes(parquet(records))
    tracemalloc.start()
    try:
        assert len(read(tmp_path).images) == len(noise)
        assert tracemalloc.get_traced_memory()[1] < noise.nbytes / 3
    finally:
        tracemalloc.stop()


def test_a_numbered_split_has_the_names_that_hugging_face_keeps(tmp_path):
    datasets = pytest.importorskip("datasets", reason="needs the extra `dev`")
    records = [row | {"split": SPLIT_OF[row["image"]["path"]]} for row in rows(NAMES)]
    labelled = datasets.Dataset.from_list(records).class_encode_column("split")
    labelled.to_parquet(tmp_path / "a.parquet")
    assert splits_of(read(tmp_path)) == SPLIT_OF


def test_a_table_that_has_only_the_paths_of_its_photos_is_named(tmp_path):
    records = [{**row, "image": {**row["image"], "bytes": None}} for row in rows(NAMES)]
    with pytest.raises(UserError, match=r"a.parquet has only their names, such as 'p0.jpg'"):
        read(tmp_path, {"a.parquet": parquet(records)})
