"""Which columns of a table hold the images, the captions, the splits and the groups."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from captionbench.core.errors import some_of
from captionbench.datasets.names import has_photo_suffix, split_called, words_in
from captionbench.datasets.problems import Problem, refusal, shown
from captionbench.datasets.readers.entries import REJECTION_FLAGS, NoCaptions, Reading, cell_text

IMAGE_WORDS = {
    *("image", "images", "img", "file", "filename", "filepath", "path", "photo", "picture", "pic"),
    *("imageid", "imagename", "photograph", "bild", "datei", "foto", "imagen", "fichier"),
}
CAPTION_WORDS = {"caption", "captions", "cap", "caps"}
TEXT_WORDS = {
    *("description", "descriptions", "desc", "text", "texts", "sentence", "sentences", "comment"),
    *("reference", "references", "ref", "report", "findings", "impression", "alt", "raw"),
    *("prediction", "annotation", "beschreibung", "bildunterschrift", "légende", "descripción"),
}
_ABOUT_A_CAPTION = {"id", "ids", "tokens", "type", "date"}
_SPLIT_HEADINGS = {"split", "set", "subset", "partition", "phase", "fold", "usage"}
_ROW_NUMBERS = {"index", "idx", "row", "unnamed", "line"}
_ABOUT_ITS_MAKING = {"by", "status", "source", "author", "annotator", "lang", "language"}
_COUNTING = {"first", "second", "third", "fourth", "fifth", "other", "extra", "alternative", "no"}


@dataclass(frozen=True)
class Columns:
    """Places in a row. `other_prose` could hold captions too, and is not read."""

    image: int
    captions: list[int]
    other_prose: list[int]
    split: int | None
    group: int | None
    flags: list[int]


class ColumnChooser:
    """Judges by `header`, which has '' for a column without a heading, and by some rows."""

    def __init__(
        self, file: str, header: list[str], rows: Sequence[Sequence[object]], reading: Reading
    ) -> None:
        self._file, self._header, self._reading = file, header, reading
        self._words = [set(words_in(heading)) for heading in header]
        self._places = range(len(header))
        self._values = [
            [row[place] for row in rows if place < len(row) and cell_text(row[place])]
            for place in self._places
        ]

    def choose(self) -> Columns:
        """`captions` is empty for a table of other things."""
        settings = self._reading.settings
        image = self._image()
        split = self._named(settings.split_column) if settings.split_column else self._split()
        group = self._named(settings.group_column)
        free = [place for place in self._places if place not in (image, split, group)]
        prose = [place for place in free if self._mostly(place, _is_prose)]
        captions = [self._required(n, "caption_columns") for n in settings.caption_column_names]
        captions = captions or self._captions(free, prose)
        flags = [place for place in free if self._header[place].lower() in REJECTION_FLAGS]
        others = [place for place in prose if place not in captions]
        if settings.group_column and group is None and captions:
            raise self._no_column(settings.group_column, "group")
        return Columns(
            image, captions, others, split if settings.own_splits else None, group, flags
        )

    def label(self, places: Sequence[int]) -> str:
        return some_of([shown(self._header[p]) if self._header[p] else p + 1 for p in places], 12)

    def _image(self) -> int:
        if self._reading.settings.image_column != "auto":
            return self._required(self._reading.settings.image_column, "image_column")

        found = [p for p in self._places if self._mostly(p, self._is_image)]
        # A row number, or a rating from 1 to 5, would also find 1.jpg and 2.jpg.
        found = [p for p in found if not self._is_row_number(p)]
        distinct = {place: len(set(map(cell_text, self._values[place]))) for place in found}

        def merit(place: int) -> tuple[bool, ...]:
            named = self._mostly(place, lambda value: has_photo_suffix(cell_text(value)))
            headed = bool(self._words[place] & IMAGE_WORDS) and not self._mostly(place, _is_prose)
            varied = place in found and 10 * distinct[place] > max(distinct.values())
            return named and place in found, headed and place in found, named, varied, headed

        merits = {place: merit(place) for place in self._places}
        best = [place for place in merits if merits[place] == max(merits.values())]
        best = [place for place in best if any(merits[place])]
        best = best or [place for place in self._places if self._words[place] == {"id"}]
        if not best:
            message = "No column names images. Name it in data.image_column."
            raise NoCaptions([Problem(self._file, None, message)])
        last_parts = {tuple(map(_last_part, self._values[place])) for place in best}
        if len(last_parts) > 1:
            message = f"The columns {self.label(best)} all name images. Set data.image_column."
            is_ours = any(self._mostly(place, _is_prose) for place in self._places)
            problem = Problem(self._file, None, message)
            raise refusal(self._file, None, message) if is_ours else NoCaptions([problem])
        return max(best, key=lambda place: sum(len(cell_text(v)) for v in self._values[place]))

    def _captions(self, free: list[int], prose: list[int]) -> list[int]:
        worded = [
            place
            for place in free
            if not self._mostly(place, _is_number)
            and not self._words[place] & _ABOUT_ITS_MAKING
            and (place in prose or not self._words[place] & _ABOUT_A_CAPTION)
        ]
        found = [place for place in worded if self._words[place] & CAPTION_WORDS]
        if not found:
            found = [place for place in worded if self._words[place] & TEXT_WORDS]
            # A `comment` may be a reviewer's, and a `text` the same prompt in every row.
            if not any(place in prose and self._varies(place) for place in found):
                found = sorted({*found, *prose})
        # Numbered columns are one kind. `caption_en` and `caption_de` are not.
        kinds = {
            frozenset(w.removesuffix("s") for w in self._words[place] - _COUNTING if len(w) > 1)
            for place in found
        }
        if len(kinds) > 1 or (len(found) > 1 and not any(self._header)):
            raise refusal(
                self._file,
                None,
                f"The columns {self.label(found)} could each hold captions. Name those that do in "
                "data.caption_columns.",
            )
        return found

    def _varies(self, place: int) -> bool:
        values = list(map(cell_text, self._values[place]))
        return len(set(values)) >= min(5, len(values) / 2)

    def _split(self) -> int | None:
        """By its values, so that a column with `test` and `control` is not taken for one."""
        found = []
        for place, words in enumerate(self._words):
            labels = [
                text for text in map(cell_text, self._values[place]) if len(words_in(text)) < 3
            ]
            splits = [split_called(text) for text in labels if not re.search(r"[./\\\d]", text)]
            known = list(filter(None, splits))
            fits = 2 * len(known) > len(self._values[place]) and "train" in known
            if words == {"split"} or fits or (known and words & _SPLIT_HEADINGS):
                found.append(place)
        return min(found, key=lambda place: self._words[place] != {"split"}, default=None)

    def _named(self, name: str) -> int | None:
        """By its heading, in any case, or by its number."""
        headings = [re.sub(r"[\W_]", "", text.casefold()) for text in (name, *self._header)]
        if name and name in self._header:
            return self._header.index(name)
        if headings[0] and headings[0] in headings[1:]:
            return headings.index(headings[0], 1) - 1
        return next((place for place in self._places if name == str(place + 1)), None)

    def _required(self, name: str, setting: str) -> int:
        if (place := self._named(name)) is None:
            raise self._no_column(name, setting)
        return place

    def _no_column(self, name: str, setting: str) -> NoCaptions:
        message = (
            f"data.{setting} is {shown(name)}, but it has no such column. Choose one of: "
            f"{self.label(self._places)}."
        )
        return NoCaptions([Problem(self._file, None, message)])

    def _is_row_number(self, place: int) -> bool:
        unheaded = self._words[place] <= _ROW_NUMBERS and any(self._header)
        return unheaded and self._mostly(place, _is_number)

    def _is_image(self, value: object) -> bool:
        return self._reading.is_image(cell_text(value))

    def _mostly(self, place: int, fits: Callable[[object], object]) -> bool:
        return 2 * sum(bool(fits(value)) for value in self._values[place]) > len(
            self._values[place]
        )


def _last_part(value: object) -> str:
    return re.split(r"[/\\]", cell_text(value))[-1]


def _is_number(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, int | float) for item in value)
    return not re.search(r"[^\W\d_]", cell_text(value))


def _is_prose(value: object) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) or _is_prose(item) for item in value[:5])
    if not isinstance(value, str) or has_photo_suffix(value) or _is_number(value):
        return False
    # Chinese and Thai have no spaces.
    return len(value.split()) > 1 or sum(character > "\u0e00" for character in value) > 3
