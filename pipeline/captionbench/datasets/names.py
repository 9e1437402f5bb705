"""Image names as people write them, and what a name says of a split."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from captionbench.datasets.records import Split

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".pgm", ".ppm", ".jp2", ".j2k", ".jpf", ".jpx"),
}
# Listed like images, so that they get a hint on converting and are not called missing.
UNCONVERTED_SUFFIXES = {".dcm", ".dicom", ".heic", ".heif"}
PHOTO_SUFFIXES = tuple(sorted(IMAGE_SUFFIXES | UNCONVERTED_SUFFIXES))
JSON_LINES_SUFFIXES = (".jsonl", ".jsonlines", ".ndjson", ".ldjson", ".jl")
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
SHARD_SUFFIXES = (".parquet", ".arrow", *TAR_SUFFIXES)
# In a shard's name, any number counts it. `captions_2017.json` is no part of a whole.
_SHARD_NUMBER = re.compile(
    r"\d+-of-\d+(-[0-9a-f]{16})?|(?<=part|hard|hunk)[-_ ]?\d+|(?<!\d)0\d{2,}", re.IGNORECASE
)

_SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "restval", "trainval", "训练集"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "eval", "验证集"), "val"),
    **dict.fromkeys(("test", "testing", "测试集"), "test"),
}
_OF_ANY_SPLIT = {"images", "image", "imgs", "img", "photos", "set", "data", "split"}
_SPLIT_LIST = re.compile(
    r"(?:.*[._ -])?(train|training|dev|val|valid|validation|test)"
    r"[._ -]?(?:images|ids|list|files|set|split)?\.(?:txt|csv|tsv|json)",
    re.IGNORECASE,
)
_ID = "id|uid|uuid|guid|identifier|no|nr|num|number|code|key"
_SUBJECT = (
    "patient|subject|participant|person|individual|animal|specimen|lesion|case|study|product|sku"
    "|listing|video|clip|group|mrn"
)


def comparable(name: str) -> str:
    """The same for every Unicode form, letter case and kind of slash."""
    text = unicodedata.normalize("NFC", _visible(name).casefold()).replace("\\", "/")
    return "/".join(part for part in text.split("/") if part not in ("", "."))


def has_photo_suffix(name: str) -> bool:
    return without_caption_number(_visible(name)).lower().endswith(PHOTO_SUFFIXES)


def without_caption_number(name: str) -> str:
    """`dog.jpg` for Flickr's `dog.jpg#3`."""
    return re.sub(r"(\.\w{3,4})#\d+$", r"\1", name) if "#" in name else name


def _visible(name: str) -> str:
    """Editors of Arabic and Hebrew put marks of direction around a Latin name."""
    return (
        name
        if name.isascii()
        else re.sub("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]", "", name)
    ).strip()


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def stem(path: str) -> str:
    name = file_name(path)
    return name.rpartition(".")[0] or name


def words_in(label: str) -> list[str]:
    """`fileName`, `File name` and `file_name2` all have the words file and name."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", label))
    return re.findall(r"[^\W\d_]+", spaced.casefold())


@lru_cache(maxsize=1024)
def split_called(label: str) -> Split | None:
    """The split that a cell, a file name or a folder name stands for, if there is just one."""
    found = {_SPLIT_WORDS[word] for word in words_in(label) if word in _SPLIT_WORDS}
    return found.pop() if len(found) == 1 else None


def qualifiers_of(split_name: str) -> frozenset[str]:
    """What `qual_test` and `test2` say beyond their split."""
    words = {*words_in(split_name), *re.findall(r"\d+", split_name)}
    return frozenset(words - _SPLIT_WORDS.keys() - _OF_ANY_SPLIT)


def split_folder_of(path: str) -> str:
    """The folder that names an image's split, if any. `test tubes` is no split."""
    plain = _SPLIT_WORDS.keys() | _OF_ANY_SPLIT
    return innermost_name(part for part in path.split("/")[:-1] if set(words_in(part)) <= plain)


@lru_cache(maxsize=1024)
def split_name_of(file: str) -> str:
    """The part of a caption file's path that names its split, if any."""
    return innermost_name([*file.split("/")[:-1], stem(shard_pattern(file))])


def split_listed_in(path: str) -> Split | None:
    """If a file of this name would be the list of a split's images."""
    match = _SPLIT_LIST.fullmatch(file_name(path))
    return split_called(match[1]) if match else None


def innermost_split(labels: Iterable[str]) -> Split | None:
    return split_called(innermost_name(labels))


def innermost_name(labels: Iterable[str]) -> str:
    return next(filter(split_called, reversed(list(labels))), "")


def shard_pattern(path: str) -> str:
    """`train-*.parquet` for each of its numbered shards. Any other path is as it was."""
    name = _SHARD_NUMBER.sub("*", file_name(path))
    if name.lower().endswith(SHARD_SUFFIXES) and "*" not in name:
        name = re.sub(r"(?<![^\W_])\d+(?=\D*$)|\d+(?=\.t)", "*", name)
    return path.removesuffix(file_name(path)) + name


def without_split_words(path: str) -> str:
    """What `captions_train2017.json` and `captions_val2017.json` have in common."""
    pieces = re.split(r"([^\W\d_]+)", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).casefold())
    return "".join(piece for piece in pieces if piece not in _SPLIT_WORDS)


def is_of_ids(heading: str) -> bool:
    return bool(re.fullmatch(rf"(.* )?({_ID})|id .*", " ".join(words_in(heading))))


def is_of_subjects(heading: str) -> bool:
    """Such as `patient`, `PatientID` or `video name`, but not `patient age`."""
    words = " ".join(words_in(heading))
    return bool(re.fullmatch(rf"(.* |id)?({_SUBJECT})( ?({_ID}|name))?", words))


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())
