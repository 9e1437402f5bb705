"""Which column of a table holds the images: the one whose values find the photos."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from captionbench.datasets.names import file_name, stem, words_in
from captionbench.datasets.readers.photo_cells import is_held, is_plainly_a_photo, photos_in_cell
from captionbench.datasets.shards import Held

IMAGE_WORDS = {
    *("image", "images", "img", "file", "filename", "filepath", "path", "photo", "picture", "pic"),
    *("imageid", "imagename", "photograph", "bild", "datei", "foto", "imagen", "fichier"),
    *("imgid", "photos", "pictures"),
}
ROW_NUMBERS = {"index", "idx", "row", "unnamed", "line"}
_COUNTED = {"doc", "question", "qid", "sample", "example", "request", *ROW_NUMBERS}
_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}(\.0)?")
_MEASURES = {"width", "height", "size", "count", "type", "format", "quality", "score", "detail"}


@dataclass(frozen=True)
class ImageSigns:
    """What a column shows of being the images'. Each holds for most of its values.

    `found`: they are known photos. `named`: they are plainly photos, known or not.
    `running`: they may only count the rows. `counter`: its heading says that they count something
    else than photos; `counts_rows`: that they count rows.
    """

    held: bool
    found: bool
    named: bool
    headed: bool
    on_top: bool
    is_id: bool
    running: bool
    counter: bool
    counts_rows: bool
    photos: tuple[str, ...]

    @property
    def merit(self) -> tuple[bool, ...]:
        sure = self.named and self.found
        telling = self.headed and self.found
        return self.held, sure, sure and self.on_top, telling, self.found, self.named, self.headed

    @property
    def variety(self) -> int:
        return len(set(self.photos))


def signs_of(
    heading: str,
    values: Sequence[object],
    on_top: bool,
    is_text: bool,
    is_image: Callable[[str], bool],
) -> ImageSigns:
    """`is_text` columns hold prose or records, whatever their heading says."""
    cells = [photos for value in values if (photos := photos_in_cell(value, is_image))]

    def mostly(fits: Callable[[str | Held], object]) -> bool:
        return 2 * sum(any(map(fits, photos)) for photos in cells) > len(cells)

    # Of a path into records, only the last step says what its values are.
    words = set(words_in(heading if on_top else heading.rpartition(".")[2]))
    named, is_id = mostly(is_plainly_a_photo), bool(words & {"id", "cocoid"})
    texts = [str(photos[0]) for photos in cells]
    numeric = bool(texts) and all(map(_WHOLE_NUMBER.fullmatch, texts))
    headed = bool(words & IMAGE_WORDS) and not words & _MEASURES and (named or not is_text)
    found = mostly(lambda photo: is_held(photo) or is_image(str(photo)))
    return ImageSigns(
        held=mostly(lambda photo: isinstance(photo, Held)),
        found=found and (on_top or named or headed or is_id) and not words & _MEASURES,
        named=named,
        headed=headed and (on_top or named or is_id or found),
        on_top=on_top,
        is_id=is_id,
        running=numeric and (bool(words & _COUNTED) or counts_up(texts)),
        counter=numeric and bool(words & _COUNTED) and not words & IMAGE_WORDS,
        counts_rows=numeric and words <= ROW_NUMBERS,
        photos=tuple(stem(file_name(text[-300:].replace("\\", "/"))).lstrip("0") for text in texts),
    )


def best_columns(signs: dict[int, ImageSigns]) -> list[int]:
    """Several that name different photos are a question for the user."""
    most = max((own.variety for own in signs.values() if own.found), default=0)
    # A rating from 1 to 5 would also find 1.jpg and 2.jpg.
    able = {
        place: own
        for place, own in signs.items()
        if any(own.merit) and (own.named or own.headed or 10 * own.variety > most)
    }
    if any(own.found and own.is_id and not own.running for own in able.values()):
        able = {place: own for place, own in able.items() if not own.counter}
    if not able:
        return [place for place, own in signs.items() if own.is_id and own.on_top]
    top = max(own.merit for own in able.values())
    best = [place for place, own in able.items() if own.merit == top]
    best = [place for place in best if able[place].on_top] or best
    # A running number finds photos by chance, so any column that could be the id counts too.
    if all(able[place].running for place in best):
        first = able[best[0]]
        for place, own in able.items():
            is_about_photos = own.named or (own.headed and (own.is_id or first.counter))
            could_be = (own.found and own.is_id) or (is_about_photos and not first.headed)
            if could_be and not own.running and own.variety >= first.variety:
                best.append(place)
    return sorted({*best})


def counts_up(numbers: Sequence[str]) -> bool:
    """From 0 or 1, by even steps: the rows that are judged by may be every tenth."""
    if not all(map(_WHOLE_NUMBER.fullmatch, numbers)):
        return False
    values = [int(float(number)) for number in numbers]
    steps = {after - before for before, after in pairwise(values)}
    return len(values) > 2 and values[0] < 2 and len(steps) == 1 and min(steps) > 0
