"""Reading reference and result files, and pairing their images.

COCO's JSON is the usual form of both. Any format that a data folder may have is read too,
and so are COCO's forms and `{id: captions}` when they are already in memory.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

from captionbench.core.errors import UserError, some_of, warn
from captionbench.core.storage import checked_path
from captionbench.datasets.folder import DataFolder, scan_folder
from captionbench.datasets.json_files import is_json_lines, looks_like_json, parse_json
from captionbench.datasets.limits import CAPTION_CHARACTERS
from captionbench.datasets.markup import bare_caption
from captionbench.datasets.names import (
    comparable,
    file_name,
    has_photo_suffix,
    shard_pattern,
    stem,
    words_in,
)
from captionbench.datasets.prepared import CAPTIONS
from captionbench.datasets.problems import (
    DataError,
    Place,
    Problem,
    in_terms_of,
    merged,
    printable,
    shown,
)
from captionbench.datasets.readers.coco import annotations_in, as_records, images_by_id, is_coco
from captionbench.datasets.readers.columns import BY_A_MODEL
from captionbench.datasets.readers.detection import KNOWN_FORMATS, read_file
from captionbench.datasets.readers.entries import (
    CaptionFile,
    Reading,
    cell_text,
)
from captionbench.datasets.readers.image_column import IMAGE_WORDS, counts_up
from captionbench.datasets.readers.karpathy import is_karpathy
from captionbench.datasets.readers.nested import looks_structured
from captionbench.datasets.readers.tabular import read_records
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.text_files import peek, read_text

_ENTRY = '{"image_id": 1, "caption": "a dog"}'
_REFERENCES_FORM = f'References are COCO caption JSON: {{"annotations": [{_ENTRY}, ...]}}.'
_RESULTS_FORM = f"Results are COCO result JSON: [{_ENTRY}, ...]."
_SWAPPED = "If the files are swapped, give the references first and the results second."
_NOT_COCO: Any = object()
_ANY_COLUMNS = DataSettings()
# The options that stand for a data folder's settings.
_OPTIONS = {
    "references": {"image_column": "--image-column", "caption_columns": "--caption-column"},
    "results": {"image_column": "--result-image-column", "caption_columns": "--result-column"},
}
Source = str | os.PathLike[str] | Mapping[Any, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class ReferenceFile:
    """Ids are held as text, so that 1 and "1" are one image.

    Of references in memory, `path` is their name in messages, and `content` is their COCO form.
    `groups` are those that a run noted in its own prepared references.
    If a table has no column of images, its rows stand for them, and `no_images` says so.
    """

    path: Path | str
    captions: dict[str, list[str]]
    ids_by_file_name: dict[str, set[str]]
    content: Any = None
    columns: DataSettings = _ANY_COLUMNS
    groups: Mapping[str, str] = field(default_factory=dict)
    image_column: str = ""
    no_images: str = ""

    def image_named(self, name: str) -> str | None:
        """The id of the image that has this id or file name, if it has captions."""
        if name in self.captions:
            return name
        ids = self.ids_by_file_name.get(name) or self._loosely_named(comparable(name))
        if len(found := sorted(ids & self.captions.keys())) > 1:
            raise UserError(
                f"{self.path}: images {some_of(found)} share the file name {printable(name)}. "
                "Name them by id in the results."
            )
        return found[0] if found else None

    def is_called(self, image: str, name: str) -> bool:
        return self.image_named(image) in self._loosely_named(comparable(name))

    def has_image(self, name: str) -> bool:
        known = name in self.captions or name in self.ids_by_file_name
        return known or (not name.isdecimal() and bool(self._loosely_named(comparable(name))))

    def _loosely_named(self, wanted: str) -> set[str]:
        """Either side may leave out leading folders, and the result the suffix."""
        return {
            image
            for known, image in self._by_last_part.get(file_name(wanted), [])
            if f"/{known}".endswith(f"/{wanted}") or wanted.endswith(f"/{known}")
        }

    @cached_property
    def _by_last_part(self) -> dict[str, list[tuple[str, str]]]:
        names = [(image, image) for image in self.captions]
        names += [(name, image) for name, ids in self.ids_by_file_name.items() for image in ids]
        index = defaultdict(list)
        for name, image in names:
            known = comparable(name)
            index[file_name(known)].append((known, image))
            if has_photo_suffix(known):
                index[stem(known)].append((known.rpartition(".")[0], image))
        return index


def name_of(source: Source, in_memory: str) -> Path | str:
    """A `Path` if it is a file."""
    return checked_path(source) if isinstance(source, str | os.PathLike) else in_memory


def read_references(source: Source, columns: DataSettings = _ANY_COLUMNS) -> ReferenceFile:
    path = name_of(source, "references")
    content: Any = _read_json(path, _REFERENCES_FORM) if isinstance(path, Path) else source
    is_table = isinstance(path, Path) and columns != _ANY_COLUMNS
    if (
        not is_table
        and _is_result_list(content)
        and len({str(e["image_id"]) for e in content}) == len(content)
    ):
        raise UserError(f"{path} is a list, as results are. {_REFERENCES_FORM} {_SWAPPED}")
    if isinstance(path, str):
        content = _in_coco_form(path, content, "{id: [texts]}")
        content = content if isinstance(content, dict) else {"annotations": content}
    elif (
        is_table
        or content is _NOT_COCO
        or isinstance(content, list)
        or as_records(content, Reading())
        or is_karpathy(content)
        or _is_by_name(content)
    ):
        table = _table(path, _REFERENCES_FORM, Reading(columns, role="references"))
        return _references_from(path, table, content, columns)
    annotations = content.get("annotations") if isinstance(content, dict) else None
    if not isinstance(annotations, list) or not annotations:
        raise UserError(f'{path} has no captions under "annotations". {_REFERENCES_FORM}')

    file = CaptionFile(str(path), "coco-json")
    images = images_by_id(file, content)
    names = _file_names(path, images)
    # In the order of "images", as pycocoevalcap has them: tokens can depend on the order.
    captions: dict[str, list[str]] = {image: [] for image in names}
    ids_by_file_name = defaultdict(set)
    for image, name in names.items():
        if isinstance(name, str):
            ids_by_file_name[name].add(image)
    pairs = _captions(path, annotations, "annotation", _REFERENCES_FORM)
    for (image, caption), found in zip(pairs, annotations_in(file, content, images), strict=True):
        if not found.is_rejected:
            captions.setdefault(image, []).append(caption)
    file.refuse_errors()
    if not (captioned := {image: texts for image, texts in captions.items() if texts}):
        raise UserError(f"{path} has only rejected captions. Give references that have others.")
    in_memory = content if isinstance(path, str) else None
    is_prepared = content.get("format") == CAPTIONS.header["format"]
    groups = {i["id"]: i["group"] for i in content["images"] if "group" in i} if is_prepared else {}
    return ReferenceFile(path, captioned, dict(ids_by_file_name), in_memory, groups=groups)


def without_references(folder: Path) -> ReferenceFile:
    """For metrics that need none. It only knows the names of these photos."""
    return ReferenceFile(folder, {name: [] for name in _photos_in(folder).images}, {})


def read_results(
    source: Source,
    references: ReferenceFile,
    in_memory: str = "candidates",
    columns: DataSettings = _ANY_COLUMNS,
    others_too: bool = False,
) -> dict[str, str]:
    """One caption an image, under the id that the references use.

    With `others_too`, results for images that the references lack are passed over.
    """
    path = name_of(source, in_memory)
    if isinstance(path, Path):
        content = _read_json(path, _RESULTS_FORM)
    else:
        content = _in_coco_form(path, source, "{id: text}")
    if isinstance(content, dict) and "annotations" in content:
        raise UserError(f'{path} has "annotations", as references do. {_RESULTS_FORM} {_SWAPPED}')
    is_table = content is _NOT_COCO or (isinstance(path, Path) and _is_by_name(content))
    is_table = is_table or (isinstance(path, Path) and columns != _ANY_COLUMNS)
    if not is_table and (not isinstance(content, list) or not content):
        raise UserError(f"{path} holds no list of captions. {_RESULTS_FORM}")
    is_same = (
        isinstance(path, Path)
        and isinstance(references.path, Path)
        and path.samefile(references.path)
    )
    if references.no_images and not (is_same or _has_the_references(path, references)):
        problem = Problem(str(references.path), None, references.no_images)
        raise DataError(in_terms_of(_OPTIONS["references"], [problem]))
    if is_same and references.image_column and columns.image_column == "auto":
        columns = replace(columns, image_column=references.image_column)
    if isinstance(source, Mapping):  # which has no columns to choose among
        given = _by_file_name(path, content, references)
    elif is_table or columns != _ANY_COLUMNS or _needs_a_choice(path, content):
        reading = Reading(columns, references.has_image, "results", bool(references.no_images))
        entries = _table(path, _RESULTS_FORM, reading, content).entries
        given = [(entry.image, text) for entry in entries for text in entry.captions or [""]]
    else:
        given = _by_file_name(path, content, references)

    results, unknown = [], []
    for name, caption in given:
        if (image := references.image_named(name)) is None:
            unknown.append(printable(name))
        else:
            results.append((image, caption))
    if unknown and not any(references.captions.values()):
        raise UserError(
            f"{path}: no photo in {references.path} for {len(unknown)} of {len(given)} results: "
            f"{some_of(unknown)}. Remove them, or name the photos by their files."
        )
    if unknown and not (others_too and results):
        raise UserError(
            f"{path}: no reference in {references.path} for {len(unknown)} of {len(given)} "
            f"results: {some_of(unknown)}. Remove them, or use the references' ids (such as "
            f"{printable(next(iter(references.captions)))}) or file names. If other columns "
            "hold those, name them with --image-column and --result-image-column."
        )
    counts = Counter(image for image, _ in results)
    if repeated := [printable(image) for image, count in counts.items() if count > 1]:
        raise UserError(
            f"{path}: more than one result for these images: {some_of(repeated)}. "
            f"Keep one caption an image. {_SWAPPED}"
        )
    if is_same and all(caption in references.captions[image] for image, caption in results):
        raise UserError(
            f"{path} would be scored against itself. Name people's captions with --caption-column, "
            "and the model's with --result-column."
        )
    return dict(results)


def _has_the_references(path: Path | str, references: ReferenceFile) -> bool:
    """Then its rows are those of the references' table, as in two runs' predictions."""
    with suppress(UserError):
        if isinstance(path, Path):
            return read_references(path, references.columns).captions == references.captions
    return False


def _needs_a_choice(path: Path | str, records: list[Any]) -> bool:
    """Whether results are not in COCO's form, or have more that could be the id or the caption."""
    if not isinstance(first := records[0], dict):
        return False
    if not _is_result_list([first]):
        return isinstance(path, Path)
    others = [set(words_in(str(key))) for key in first.keys() - {"image_id", "caption"}]
    if any(words & BY_A_MODEL for words in others):
        return True
    has_other_id = any(words & {"id", "cocoid", "imgid"} for words in others)
    return has_other_id and not _file_name_in(first) and _are_running(records)


def _are_running(records: list[Any]) -> bool:
    return counts_up([cell_text(r.get("image_id")) for r in records if isinstance(r, dict)])


def _by_file_name(
    path: Path | str, entries: list[Any], references: ReferenceFile
) -> list[tuple[str, str]]:
    """A result's `image_id` may be only a running number, so a file name beside it counts more."""
    given = _captions(path, entries, "result", _RESULTS_FORM)
    names = [_file_name_in(entry) for entry in entries]
    if not any(map(references.has_image, filter(None, names))):
        if any(names) and references.ids_by_file_name:
            doubt = (
                f"{path} has file names, such as {shown(max(names))}, that {references.path} lacks"
            )
            if _are_running(entries):
                raise UserError(
                    f"{doubt}, and its image_id may only count the rows. Give the references' file "
                    "names, or say --result-image-column image_id if the ids are theirs."
                )
            warn(f"{doubt}. The results are paired by image_id alone.")
        return given
    paired, others = [], []
    for name, (image, caption) in zip(names, given, strict=True):
        if name and not references.is_called(image, name):
            others.append(f"{printable(image)} for {printable(name)}")
            image = name
        paired.append((image, caption))
    if others:
        warn(
            f"{path}: the image_id of {len(others)} of {len(given)} results is not that of their "
            f"file_name in {references.path}, as with {others[0]}. They are paired by file name."
        )
    return paired


def _file_name_in(entry: Mapping[str, Any]) -> str:
    names = (
        name
        for key, name in entry.items()
        if key != "image_id" and set(words_in(str(key))) & IMAGE_WORDS and isinstance(name, str)
    )
    return next(filter(has_photo_suffix, names), "")


def read_groups(references: ReferenceFile, column: str) -> dict[str, str]:
    """By image id, from a column of the references, or a key of their images or annotations."""
    if isinstance(references.path, Path):
        settings = replace(references.columns, group=column, splits="hash")
        reading = Reading(settings, role="references")
        entries = _table(references.path, _REFERENCES_FORM, reading).entries
        labels = [(entry.image, entry.group) for entry in entries]
    else:
        labels = [
            (cell_text(record[key]), cell_text(record.get(column)))
            for part, key in (("images", "id"), ("annotations", "image_id"))
            for record in references.content.get(part) or ()
        ]
    groups = {
        image: comparable(label)
        for name, label in labels
        if label and (image := references.image_named(name))
    }
    if not groups:
        raise UserError(f"{references.path} has no column or key '{column}'. Name one in --group.")
    return groups


def find_photos(folder: Path, references: ReferenceFile, images: Iterable[str]) -> dict[str, Path]:
    """By the file name that the references give each image, or else by its id."""
    listed = _photos_in(folder)
    names = {image: name for name, ids in references.ids_by_file_name.items() for image in ids}
    names = {i: i if has_photo_suffix(i) else names.get(i, i) for i in images}
    found = {image: listed.find_image(name) for image, name in names.items()}
    if missing := [printable(names[image]) for image, path in found.items() if path is None]:
        raise UserError(
            f"--photos {folder} has no photo for {len(missing)} of the {len(found)} images: "
            f"{some_of(missing)}. Add them, or give their file names in the references."
        )
    return {image: folder / path for image, path in found.items() if path}


def _photos_in(folder: Path) -> DataFolder:
    if not folder.is_dir() or not (listed := scan_folder(folder)).images:
        raise UserError(f"--photos {folder} is no folder of photos. Name the one that holds them.")
    return listed


def _in_coco_form(name: str, content: Any, plain_form: str) -> Any:
    """So that what is in memory gets the checks that a file does."""
    if isinstance(content, list | tuple):
        return list(content)
    if not isinstance(content, Mapping):
        raise UserError(
            f"{name} is of the type {type(content).__name__}. Give a path, {plain_form}, or what "
            "a COCO file holds."
        )
    if "annotations" in content or "images" in content:
        return dict(content)
    if not content:
        raise UserError(f"{name} is empty. Give it as {plain_form}.")
    return [
        {"image_id": image, "caption": text}
        for image, texts in content.items()
        for text in (texts if isinstance(texts, list | tuple) else [texts])
    ]


def _read_json(path: Path, form: str) -> Any:
    """`_NOT_COCO` for a file that is not one JSON value."""
    warnings: list[Problem] = []
    try:
        if path.is_file() and peek(path).strip() and not looks_like_json(peek(path)):
            return _NOT_COCO
        text = read_text(path, warnings=warnings)
        if is_json_lines(text):
            return _NOT_COCO
        content = parse_json(text, str(path))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except DataError as error:
        raise UserError(f"{error} {form}") from None
    for warning in warnings:
        warn(str(warning))
    return content


def _is_by_name(content: Any) -> bool:
    return isinstance(content, dict) and any(map(has_photo_suffix, content))


def _is_result_list(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(entry, dict)
        and "image_id" in entry
        and type(entry.get("caption", [])) is not list
        for entry in content
    )


def _table(path: Path | str, form: str, reading: Reading, records: Any = ()) -> CaptionFile:
    """Of a file with its other shards, or of the `records` in memory."""
    options = {**_OPTIONS[reading.role], "group": "--group"}
    try:
        if isinstance(path, Path):
            files = [read_file(p, str(p), reading) for p in _shards(path) if p.is_file()]
        else:
            rows: list[tuple[Place, Any]] = [(f"result {n}", r) for n, r in enumerate(records, 1)]
            files = [read_records(path, "json", rows, reading)]
        problems = [problem for file in files if file for problem in file.problems]
        if errors := [problem for problem in problems if problem.fatal]:
            raise DataError(errors)
    except DataError as error:
        raise DataError(in_terms_of(options, error.problems)) from None
    entries = [entry for file in files if file for entry in file.entries]
    unread = next((file for file in files if file and file.unread_columns), None)
    if unread and (reading.role == "results" or not unread.columns):
        raise UserError(  # The other text may be the human captions.
            f"{path} has {unread.columns or 'no column of captions'}, and more text in "
            f"{unread.unread_columns}, so it is unclear which to score. Name the column with "
            f"{options['caption_columns']}."
        )
    if drafts := sum(file.drafts for file in files if file):
        warn(f"{drafts:,} captions in {path} are a model's drafts, so they are no references.")
    if not any(entry.captions for entry in entries):
        raise UserError(
            f"{path} has no images with captions. {form} Also read: {KNOWN_FORMATS}. If it is such "
            f"a table, name its columns with {' and '.join(_OPTIONS[reading.role].values())}."
        )
    for problem in merged(in_terms_of(options, problems)):
        warn(str(problem))
    first, *others = filter(None, files)
    if others and first.no_images:  # Each shard would count its rows anew.
        raise DataError(in_terms_of(options, [Problem(str(path), None, first.no_images)]))
    return replace(first, entries=entries)


def _shards(path: Path) -> list[Path]:
    """`test-00000-of-00002.parquet` stands for both of them."""
    if "-of-" not in path.name or path.suffix not in (".parquet", ".arrow") or not path.is_file():
        return [path]
    pattern = shard_pattern(path.name)
    return sorted(other for other in path.parent.iterdir() if shard_pattern(other.name) == pattern)


def _references_from(
    path: Path, table: CaptionFile, content: Any, columns: DataSettings
) -> ReferenceFile:
    spellings: dict[str, str] = {}
    captions: dict[str, list[str]] = defaultdict(list)
    for entry in table.entries:
        if entry.captions:
            captions[spellings.setdefault(comparable(entry.image), entry.image)] += entry.captions
    # Results on Karpathy's split name an image by COCO's id, or by his own where it has none.
    other_names = defaultdict(set)
    for image in content["images"] if is_karpathy(content) else ():
        other_names[str(image.get("cocoid", image.get("imgid")))].add(str(image.get("filename")))
    if is_coco(content) and columns.image_column == "auto":
        for image, name in _file_names(path, images_by_id(table, content)).items():
            other_names[image].add(spellings.get(comparable(str(name)), image))
    return ReferenceFile(
        path,
        dict(captions),
        dict(other_names),
        None,
        columns,
        {},
        table.image_column,
        table.no_images,
    )


def _file_names(path: Path | str, images: dict[str, dict[str, Any]]) -> dict[str, object]:
    return {
        _id_as_text(image["id"], f"{path}: image {number}"): image.get("file_name")
        for number, image in enumerate(images.values(), start=1)
    }


def _captions(path: Path | str, entries: list[Any], noun: str, form: str) -> list[tuple[str, str]]:
    """As they are written. A data folder's readers tidy them, which would move published scores."""
    captions = []
    for number, entry in enumerate(entries, start=1):
        where = f"{path}: {noun} {number}"
        for key in ("image_id", "caption"):
            if not isinstance(entry, dict) or key not in entry:
                raise UserError(f'{where} has no "{key}". {form}')
        image, caption = _id_as_text(entry["image_id"], where), entry["caption"]
        if not isinstance(caption, str):
            raise UserError(
                f"{where} (image {printable(image)}) has the caption {shown(caption)}, which is "
                "not text. Give it one string, or remove the entry."
            )
        if looks_structured(caption := bare_caption(caption)):
            raise UserError(f"{where} holds a record, and not text. Keep only its text.")
        if len(caption) > CAPTION_CHARACTERS:
            raise UserError(
                f"{where} (image {printable(image)}) has {len(caption):,} characters, and the "
                f"limit is {CAPTION_CHARACTERS:,}. Shorten it."
            )
        captions.append((image, caption))
    return captions


def _id_as_text(value: object, where: str) -> str:
    if isinstance(value, float) and value.is_integer():  # As pandas writes ids.
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise UserError(f"{where} has the id {shown(value)}. Use a string or an integer.")
    return str(value)
