"""The photos that a cell names or holds: one, a list, or several with marks between them."""

import re
from collections.abc import Callable

from captionbench.datasets.names import PHOTO_SUFFIXES, has_photo_suffix, without_caption_number
from captionbench.datasets.readers.entries import cell_text
from captionbench.datasets.shards import Held, is_spelt_out

_SUFFIX = "|".join(map(re.escape, PHOTO_SUFFIXES))
# A name may have commas and spaces of its own, so only its suffix shows where it ends.
_NAME_END = re.compile(rf"((?:{_SUFFIX})(?:\?[^\s,;|]*)?)(?: \(\w+://\S+\))?(?:[\s,;|]+|$)", re.I)
_IN_A_TEXT = re.compile(r"<img>([^<]+)</img>|!\[[^\[\]]*\]\(([^()]+)\)")
_QUOTED = re.compile(r"""(["'])(.+?)\1""")
_LONGEST_NAMES = 20_000


def photos_in_cell(cell: object, is_image: Callable[[str], bool]) -> list[str | Held]:
    """`is_image` tells ids with marks between them from one id that has such marks."""
    if isinstance(cell, Held):
        return [cell]
    if isinstance(cell, list):
        if shown := [name for item in cell for name in photos_in_text(item)]:
            return [*shown]
        return [photo for item in cell for photo in photos_in_cell(item, is_image)]
    if not (text := cell_text(cell)) or is_spelt_out(text) or len(text) > _LONGEST_NAMES:
        return [text] if text else []
    if text.startswith("[") and text.endswith("]") and re.match(r"""\[\s*["'\]]""", text):
        return [name.replace("\\/", "/") for _, name in _QUOTED.findall(text)]
    if names := photos_in_text(text):
        return [*names]
    *parts, rest = _NAME_END.split(text)
    if parts and not rest and not (len(parts) == 2 and is_image(text)):
        return [start + end for start, end in zip(parts[::2], parts[1::2], strict=True)]
    ids = re.split(r"\s*[,;|\n]\s*", text.strip("[]"))
    if not is_image(text) and all(map(is_image, ids)):
        return [*ids]
    return [without_caption_number(text)]


def photos_in_text(text: object) -> list[str]:
    """Those that a prompt shows, as in `<img>dog.jpg</img> What is this?`."""
    is_marked = isinstance(text, str) and ("<img" in text or "![" in text)
    return ["".join(groups) for groups in _IN_A_TEXT.findall(str(text))] if is_marked else []


def is_plainly_a_photo(photo: str | Held) -> bool:
    """Unlike an id, which only the folder can show to be one."""
    return is_held(photo) or any(map(has_photo_suffix, str(photo).split("?")))


def is_held(photo: str | Held) -> bool:
    return isinstance(photo, Held) or is_spelt_out(photo)


def names_photos(cell: object) -> bool:
    photos = photos_in_cell(cell, lambda name: False)
    return bool(photos) and all(map(is_plainly_a_photo, photos))
