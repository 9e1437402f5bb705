"""Flickr token files: lines of `IMAGE#N<tab>CAPTION`."""

import re

from captionbench.datasets.readers.entries import CaptionFile, ImageMention, clean
from captionbench.datasets.text_files import filled_lines

_CAPTION_LINE = re.compile(r"([^\t]{1,1000}?\.\w{1,9})#\d+(?:\s+(.*))?", re.DOTALL)
_HEADER = re.compile(r"[^\t.]*\t[^\t.]*")


def is_token_file(head: str) -> bool:
    lines = [line for _, line in filled_lines(head)]
    return 2 * sum(bool(_CAPTION_LINE.fullmatch(line)) for line in lines) >= len(lines) > 0


def read(name: str, text: str) -> CaptionFile:
    file = CaptionFile(name, "flickr-token")
    with_more_columns = []
    for number, line in filled_lines(text):
        match = _CAPTION_LINE.fullmatch(line)
        if match and match[2]:
            caption = match[2]
            if re.fullmatch(r'"(?:[^"]|"")*+"', caption):  # as a spreadsheet saves it
                caption = caption[1:-1].replace('""', '"')
            file.entries.append(ImageMention(match[1], file.captions_in(caption, number), number))
            if "\t" in caption:
                with_more_columns.append(number)
        elif match:
            file.entries.append(ImageMention(match[1], (), number))
        elif file.entries:
            file.error(number, "Expected IMAGE#N, a tab and a caption. Mend or delete the line.")
        elif not _HEADER.fullmatch(line):
            file.warning(number, f"'{clean(line)[:80]}' is taken for a title, and left out.")
    # On a few lines, a tab is only a stray space.
    if 2 * len(with_more_columns) > len(file.entries):
        file.error(
            with_more_columns[0],
            "Here and on most lines a second tab follows the image's name, so it is unclear which "
            "column is the caption. Keep only IMAGE#N and the caption.",
        )
    return file
