"""Which columns of a table hold the images, the captions, the splits and the groups."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from captionbench.core.errors import some_of
from captionbench.datasets.drafts import BOOKKEEPING
from captionbench.datasets.limits import LABEL_COLUMNS
from captionbench.datasets.names import (
    is_of_ids,
    is_of_subjects,
    plain_heading,
    split_called,
    words_in,
)
from captionbench.datasets.problems import DataError, Problem, refusal, shown
from captionbench.datasets.readers.entries import (
    REJECTION_FLAGS,
    NoCaptions,
    Reading,
    cell_text,
    is_flag,
)
from captionbench.datasets.readers.image_column import ImageSigns, best_columns, signs_of
from captionbench.datasets.readers.nested import (
    ANSWERERS,
    Nested,
    is_labelled,
    needs_a_path,
    nested_columns,
    text_in,
    unpacked,
)
from captionbench.datasets.readers.photo_cells import names_photos
from captionbench.datasets.shards import is_spelt_out

CAPTION_WORDS = {"caption", "captions", "cap", "caps", "txt"}
_BY_PEOPLE = {"reference", "references", "ref", "answer", "answers", "gt", "truth", "gold"}
BY_A_MODEL = {
    *("prediction", "predictions", "pred", "predict", "predicted", "generated", "hypothesis"),
}
# What a model was asked, what it answered, and what it thought before that.
_PROMPTS = {"prompt", "question", "instruction", "input", "query", "system"}
_REPLIES = {"output", "response", "completion"}
_THOUGHTS = {"reasoning", "thinking", "think", "thought", "thoughts", "rationale"}
TEXT_WORDS = {
    *("description", "descriptions", "desc", "text", "texts", "sentence", "sentences", "comment"),
    *("report", "findings", "impression", "alt", "raw", "annotation", "beschreibung"),
    *("bildunterschrift", "légende", "descripción", *_BY_PEOPLE, *BY_A_MODEL),
}
_IN_A_PATH = CAPTION_WORDS | TEXT_WORDS | ANSWERERS | {"annotations"}
_TAGS, _LANGUAGE = {"tag", "tags", "keywords"}, {"lang", "language", "locale"}
_OF_A_PART = {"box", "boxes", "bbox", "polygon", "object", "objects", "region", "regions"}
_ABOUT_A_CAPTION = {"id", "ids", "tokens", "type", "date"}
_SPLIT_HEADINGS = {"split", "set", "subset", "partition", "phase", "fold", "usage"}
_ABOUT_ITS_MAKING = {"by", "status", "source", "author", "annotator", "lang", "language", "drafts"}
_COUNTING = {"first", "second", "third", "fourth", "fifth", "other", "extra", "alternative", "no"}


@dataclass(frozen=True)
class Columns:
    """Places in a row, after whose end come the `nested` columns.

    `other_prose` could hold captions too, and is not read. `labels` are by heading.
    Without an `image`, each row is one, and `no_images` says why.
    """

    image: int | None
    captions: list[int]
    other_prose: list[int]
    split: int | None
    group: int | None
    flags: list[int]
    nested: dict[int, Nested]
    labels: dict[str, int]
    no_images: str


class ColumnChooser:
    """Judges by `header`, which has '' for a column without a heading, and by some rows."""

    def __init__(
        self, file: str, header: list[str], rows: Sequence[Sequence[object]], reading: Reading
    ) -> None:
        self._file, self._reading, settings = file, reading, reading.settings
        rows = [
            [*map(unpacked, row[: len(header)]), *[None] * (len(header) - len(row))] for row in rows
        ]
        asked = [*settings.caption_column_names, settings.image_column, *settings.label_columns]
        found = nested_columns(header, rows, [*asked, settings.split_column, settings.group_column])
        self._nested = dict(enumerate(found, len(header)))
        self._header = header + [column.heading for column in found]
        self._words = [set(words_in(heading)) for heading in self._header]
        self._places = range(len(self._header))
        rows = [[*row, *(column.of(row) for column in found)] for row in rows]
        self._values = [
            [row[place] for row in rows if cell_text(row[place])] for place in self._places
        ]

    def choose(self) -> Columns:
        """`captions` is empty for a table of other things."""
        settings = self._reading.settings
        image, no_images = None, ""
        try:
            image = None if self._reading.by_row else self._image()
        except NoCaptions as error:
            # A table of references may have the results in its rows too.
            if self._reading.role != "references" or settings.image_column != "auto":
                raise
            no_images = error.problems[0].message
        split = self._named(settings.split_column) if settings.split_column else self._split()
        group = self._named(settings.group_column)
        free = [p for p in self._places if p not in (image, split, group) and self._is_flat(p)]
        if "draft" in map(str.lower, self._header):
            free = [place for place in free if self._header[place].lower() not in BOOKKEEPING]
        prose = [place for place in free if self._mostly(place, _is_prose)]
        prose = [place for place in prose if not self._words[place] & _THOUGHTS]
        if self._reading.role == "names":
            captions, prose = [], []
        else:
            captions = [self._named_captions(name) for name in settings.caption_column_names]
            captions = captions or self._captions(free, prose)
        flags = [place for place in free if self._header[place].lower() in REJECTION_FLAGS]
        others = [place for place in prose if not self._repeats(place, captions)]
        if settings.group_column and group is None and captions:
            raise self._no_column(settings.group_column, "group")
        unasked = [p for p in free if p not in (*captions, *flags) and self._may_label(p)]
        labels = {self._header[place]: place for place in unasked[:LABEL_COLUMNS]}
        labels |= {n: p for n in settings.label_columns if (p := self._named(n)) is not None}
        split = split if self._reading.wants_splits else None
        read = (image, split, group, *captions, *labels.values())
        used = {place: self._nested[place] for place in read if place in self._nested}
        return Columns(image, captions, others, split, group, flags, used, labels, no_images)

    def label(self, places: Sequence[int]) -> str:
        return some_of([shown(self._header[p]) if self._header[p] else p + 1 for p in places], 12)

    def heading(self, place: int) -> str:
        """As a setting would name it."""
        return self._header[place] or str(place + 1)

    def is_by_a_model(self, place: int) -> bool:
        return bool(self._words[place] & BY_A_MODEL)

    def is_a_prompt(self, place: int) -> bool:
        return bool(self._words[place] & _PROMPTS)

    def doubts(self) -> Iterator[str]:
        """Signs that the captions are not in one language."""
        for place in (place for place in self._places if self._header[place].lower() in _LANGUAGE):
            if len(languages := sorted(set(map(cell_text, self._values[place])))) > 1:
                yield (
                    f"Its {self.label([place])} has {some_of(list(map(shown, languages)))}, and "
                    "all are read as one language. Keep the rows of one."
                )

    def _is_flat(self, place: int) -> bool:
        """A column of records is read whole or through its paths, and never both ways."""
        if place in self._nested and self._nested[place].steps:
            return not self._is_flat(self._nested[place].place)
        return not self._mostly(place, lambda value: needs_a_path(value) or is_labelled(value))

    def _repeats(self, place: int, others: Sequence[int]) -> bool:
        return any(self._values[place] == self._values[other] for other in others)

    @cached_property
    def _signs(self) -> dict[int, ImageSigns]:
        def signs(place: int) -> ImageSigns:
            on_top = place not in self._nested
            is_text = self._mostly(place, _is_prose) or (on_top and not self._is_flat(place))
            values = [] if on_top and not self._is_flat(place) else self._values[place]
            return signs_of(self._header[place], values, on_top, is_text, self._reading.is_image)

        return {place: signs(place) for place in self._places}

    def _image(self) -> int:
        if self._reading.settings.image_column != "auto":
            return self._required(self._reading.settings.image_column, "image_column")
        numbers = [p for p, own in self._signs.items() if own.counts_rows and any(self._header)]
        best = best_columns({p: own for p, own in self._signs.items() if p not in numbers})
        if not best:
            message = "No column names images. Name it in data.image_column."
            if numbers:
                message = (
                    f"No column names images, unless {self.label(numbers[:1])} is more than the "
                    "rows' numbers. If it is the images' id, name it in data.image_column."
                )
            raise NoCaptions([Problem(self._file, None, message)])
        if len({self._signs[place].photos for place in best}) > 1:
            message = f"The columns {self.label(best)} all name images. Set data.image_column."
            is_ours = any(self._mostly(place, _is_prose) for place in self._places)
            problem = Problem(self._file, None, message)
            raise refusal(self._file, None, message) if is_ours else NoCaptions([problem])
        return max(best, key=self._length)

    def _captions(self, free: list[int], prose: list[int]) -> list[int]:
        found = self._candidates(free, prose)
        kinds = {self._kind(place) for place in found}
        if len(kinds) > 1 and all(self._repeats(place, found[:1]) for place in found):
            return found[:1]
        if len(kinds) > 1 or (len(found) > 1 and not any(self._header)):
            able = sorted({*found, *filter(self._varies, prose)})
            raise self._ask(f"The columns {self.label(able)} could each hold captions.")
        if found and self._reading.role != "results" and (other := self._seems_to_be(found[0])):
            raise self._ask(f"Its only text, {self.label(found)}, seems to be {other}.")
        return found

    def _seems_to_be(self, place: int) -> str:
        """What a column is, if it is hardly people's captions of whole photos."""
        words = self._words[place]
        is_record = place in self._nested or self._mostly(place, lambda v: type(v) is dict)
        if words & BY_A_MODEL and not words & CAPTION_WORDS:
            return "a model's"
        if words & _TAGS and not (is_record or words & _IN_A_PATH):
            return "tags"
        if words & _OF_A_PART and (is_record or not words & _IN_A_PATH):
            return "about parts of the photos"
        if words and not words & _IN_A_PATH and not self._varies(place):
            return "the same in most rows"
        return ""

    def _candidates(self, free: list[int], prose: list[int]) -> list[int]:
        """Those with the most telling headings, if their content bears that out. Or else all."""
        worded = [
            place
            for place in free
            if not self._mostly(place, _is_no_text)
            and not self._words[place] & (_ABOUT_ITS_MAKING | _THOUGHTS)
            and (place in prose or not self._words[place] & _ABOUT_A_CAPTION)
        ]
        if self._reading.role == "results" and (own := list(filter(self.is_by_a_model, worded))):
            return [place for place in own if place in prose] or own
        on_top = [place for place in worded if place not in self._nested]
        inside = [place for place in worded if place in self._nested and place in prose]
        unheaded = [place for place in prose if place not in self._nested]
        if (
            any(self._words[place] & _REPLIES for place in unheaded)
            or self._reading.role != "captions"
        ):
            unheaded = [place for place in unheaded if not self.is_a_prompt(place)] or unheaded
        inside = [place for place in inside if not self._words[place] & {"user", "human"}] or inside
        rivals = [
            place
            for place in on_top
            if place in prose
            and self._varies(place)
            and not self._words[place] & (BY_A_MODEL | _PROMPTS | _TAGS)
        ]
        tiers = [
            [place for place in places if self._words[place] & words]
            for places, words in (
                (on_top, CAPTION_WORDS),
                (on_top, TEXT_WORDS),
                (inside, _IN_A_PATH),
            )
        ]
        for tier in tiers:
            by_people = [place for place in tier if not self.is_by_a_model(place)]
            # A `comment` may be a reviewer's, and a `text` the same prompt in every row.
            sure = [
                place
                for place in by_people
                if (place in prose and self._varies(place))
                or (self._kind(place) == {"caption"} and not rivals)
            ]
            if sure:
                settled = any(self._words[p] & _BY_PEOPLE or p in self._nested for p in sure)
                kinds = {self._kind(place) for place in tier if place in prose or place in sure}
                found = [p for p in (by_people if settled else tier) if self._kind(p) in kinds]
                return found + [p for p in rivals if p not in found and self._outweighs(p, sure)]
            if any(self._varies(place) for place in tier if place in prose) or (
                rivals and any(self._kind(place) == {"caption"} for place in tier)
            ):
                break
        found = sorted({*tiers[0], *tiers[1], *tiers[2], *unheaded})
        by_people = [place for place in found if not self.is_by_a_model(place)]
        return by_people or found if self._reading.role == "references" else found

    def _outweighs(self, rival: int, headed: list[int]) -> bool:
        """Text inside records may be about a part of the photo, and a `comment` about anything."""
        words = set().union(*(self._words[place] for place in headed))
        if headed[0] in self._nested:
            return not words & ANSWERERS
        is_plain = words & (CAPTION_WORDS | _BY_PEOPLE)
        return not is_plain and self._length(rival) > 1.5 * max(map(self._length, headed))

    def _length(self, place: int) -> int:
        return sum(len(str(text_in(value))) for value in self._values[place])

    def _kind(self, place: int) -> frozenset[str]:
        """Numbered columns are one kind. `caption_en` and `caption_de` are not."""
        return frozenset(w.removesuffix("s") for w in self._words[place] - _COUNTING if len(w) > 1)

    def _ask(self, doubt: str) -> DataError:
        return refusal(self._file, None, f"{doubt} Name those that do in data.caption_columns.")

    def _named_captions(self, name: str) -> int:
        """A column of records stands for the one path into it that leads to captions."""
        place = self._required(name, "caption_columns")
        if not self._mostly(place, needs_a_path):
            return place
        start = f"{self._header[place]}."
        inner = [p for p in self._nested if self._header[p].startswith(start)]
        prose = [p for p in inner if self._mostly(p, _is_prose)]
        if len(prose) == 1:
            return prose[0]
        raise refusal(
            self._file,
            None,
            f"{shown(name)} holds records, and no text. Name a path into them in "
            f"data.caption_columns, such as {self.label(prose or inner) or shown(start + 'KEY')}.",
        )

    def _may_label(self, place: int) -> bool:
        """In a sample of the rows, a subject's id need not repeat."""
        values, heading = list(map(cell_text, self._values[place])), self._header[place]
        return (
            1 < len(set(values)) <= len(values) / 2 or is_of_ids(heading) or is_of_subjects(heading)
        )

    def _varies(self, place: int) -> bool:
        values = list(map(str, self._values[place]))
        return len(set(values)) >= min(5, len(values) / 2)

    def _split(self) -> int | None:
        """By its values, so that a column with `test` and `control` is not taken for one."""
        found = []
        for place, words in enumerate(self._words[: len(self._words) - len(self._nested)]):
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
        headings = [plain_heading(text) for text in (name, *self._header)]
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
        places = sorted(
            self._places, key=lambda p: p in self._nested and not self._mostly(p, _is_prose)
        )
        if setting == "image_column":
            places = [p for p in places if self._signs[p].found] or places
        message = (
            f"data.{setting} is {shown(name)}, but it has no such column. Choose one of: "
            f"{self.label(places)}."
        )
        return NoCaptions([Problem(self._file, None, message)])

    def _mostly(self, place: int, fits: Callable[[object], object]) -> bool:
        values = self._values[place]
        return 2 * sum(bool(fits(value)) for value in values) > len(values)


def _is_number(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, int | float) for item in value)
    return not re.search(r"[^\W\d_]", cell_text(value))


def _is_no_text(value: object) -> bool:
    """A number, a flag, a photo, or the name or address of a file."""
    is_name = re.fullmatch(r"\w+://\S+|[!-~]+\.[a-z]{3,4}", cell_text(value))
    return _is_number(value) or is_flag(value) or _holds_photos(value) or bool(is_name)


def _holds_photos(value: object) -> bool:
    return names_photos(value) and (not isinstance(value, str) or is_spelt_out(value))


def _is_prose(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_is_prose, value[:5]))
    value = text_in(value)
    if not isinstance(value, str) or names_photos(value) or _is_number(value):
        return False
    # Chinese and Thai have no spaces.
    return len(value.split()) > 1 or sum(character > "\u0e00" for character in value) > 3
