"""Gather what the caption files say of each image, and find its file."""

import filecmp
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq

from captionbench.datasets.folder import DataFolder, several_images
from captionbench.datasets.names import (
    comparable,
    file_name,
    parent,
    split_called,
    split_name_of,
    stem,
)
from captionbench.datasets.problems import Place, Problem, shown
from captionbench.datasets.readers import text_lines
from captionbench.datasets.readers.entries import CaptionFile, ImageMention
from captionbench.datasets.records import Split


@dataclass
class Subject:
    """One image, under all the spellings of its name. `path` is None if it is missing.

    `name` is spelt as on disk, with the folders of its first mention, in `file` at `place`.
    `labels` has its other columns, and None for one that differs between its rows.
    `split_name` is the data's own word for its split.
    """

    name: str
    path: str | None
    file: str
    place: Place
    captions: list[str] = field(default_factory=list)
    split: Split | None = None
    split_of_file: Split | None = None
    split_name: str = ""
    group: str = ""
    id: str = ""
    in_shard: bool = False
    labels: dict[str, str | None] = field(default_factory=dict)

    def problem(self, message: str, fatal: bool = True) -> Problem:
        return Problem(self.file, self.place, message, fatal, self.name)


class Matcher:
    def __init__(self, folder: DataFolder, problems: list[Problem]) -> None:
        self._folder, self._problems = folder, problems
        self._paths: dict[tuple[str, str, Split | None], str | None] = {}
        self._subjects: dict[tuple[object, ...], Subject] = {}
        self._by_other_name: dict[str, Subject] = {}

    def add(self, file: CaptionFile) -> None:
        for entry in file.entries:
            own_file = str(entry.place) if file.parts else file.name
            # A photo's own file is named after the photo, and only its folder can name a split.
            name_in_file = split_name_of(f"{parent(own_file)}/" if file.parts else own_file)
            name_in_file = "" if file.format == text_lines.NAME else name_in_file
            split_of_file = split_called(name_in_file)
            subject = self._subject(entry, file, own_file, entry.split or split_of_file)
            if file.parts:  # by which a list of splits may call it
                for name in (own_file, file_name(own_file), stem(own_file)):
                    self._by_other_name[comparable(name)] = subject
            subject.split_name = entry.split_name or subject.split_name or name_in_file
            subject.captions += entry.captions
            if not entry.captions and not file.rejected:
                message = f"{subject.name} has no caption here."
                self._problems.append(Problem(file.name, entry.place, message, False, subject.name))
            group = comparable(entry.group)
            for noun, old, new in (
                ("splits", subject.split, entry.split),
                ("splits", subject.split_of_file, None if entry.split else split_of_file),
                ("groups", subject.group, group),
            ):
                if old and new and old != new:
                    message = f"{subject.name} is in two {noun}, {shown(old)} and {shown(new)}."
                    remedy = f"Keep it in one; {subject.file} names it first."
                    self._problems.append(Problem(file.name, entry.place, f"{message} {remedy}"))
            subject.split = subject.split or entry.split
            subject.split_of_file = subject.split_of_file or split_of_file
            subject.group = subject.group or group
            for heading, value in entry.labels:
                known = subject.labels.setdefault(heading, value)
                if known and known.casefold() != value.casefold():
                    subject.labels[heading] = None

    def subject_called(self, name: str, file: str, split: Split | None) -> Subject | None:
        """For a name in a list, which adds no image to the data set."""
        paths = [*self._folder.images_called(name, parent(file), split), None]
        found = filter(None, (self._subjects.get(_key(name, path)) for path in paths))
        return next(found, self._by_other_name.get(comparable(name)))

    def subjects(self) -> list[Subject]:
        """Sorted by `id`, which is the name, or the whole path where two share a name."""
        counts = Counter(subject.name for subject in self._subjects.values())
        for subject in self._subjects.values():
            subject.id = subject.name if counts[subject.name] == 1 else subject.path or subject.name
        return sorted(self._subjects.values(), key=lambda subject: subject.id)

    def _subject(
        self, entry: ImageMention, file: CaptionFile, own_file: str, split: Split | None
    ) -> Subject:
        if entry.held:  # A photo is often in a shard once for each of its captions.
            path = f"{file.joined_with or own_file}/{entry.held.key}"
            new = Subject(entry.image, path, file.name, entry.place, in_shard=True)
            subject = self._subjects.setdefault((entry.image, entry.held.digest, split), new)
            for name in (comparable(entry.image), stem(comparable(entry.image))):
                self._by_other_name.setdefault(name, subject)
            return subject
        near = "/".join(filter(None, [parent(own_file), entry.near]))
        found = self._find(entry, near, split, file.name)
        if (key := _key(entry.image, found)) not in self._subjects:
            self._subjects[key] = Subject(_name(entry.image, found), found, file.name, entry.place)
        return self._subjects[key]

    def _find(self, entry: ImageMention, near: str, split: Split | None, file: str) -> str | None:
        key = (entry.image, near, split)
        if key not in self._paths:
            matches = self._folder.images_called(*key)
            if len(matches) > 1 and entry.near:
                matches = self._folder.images_called(f"{entry.near}/{entry.image}") or matches
            files = (self._folder.root / path for path in matches[1:])
            if not all(filecmp.cmp(self._folder.root / matches[0], f, False) for f in files):
                message = several_images(entry.image, matches)
                self._problems.append(Problem(file, entry.place, message))
            self._paths[key] = next(iter(matches), None)
        return self._paths[key]


def _key(name: str, path: str | None) -> tuple[bool, str]:
    return (True, path) if path else (False, comparable(name))


def _name(written: str, path: str | None) -> str:
    if path is None:
        return written
    folders = (reversed(comparable(name).split("/")[:-1]) for name in (written, path))
    depth = 1 + len(list(takewhile(lambda pair: eq(*pair), zip(*folders, strict=False))))
    return unicodedata.normalize("NFC", "/".join(path.split("/")[-depth:]))
