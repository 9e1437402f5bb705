"""Tables with an image column and caption columns: CSV, TSV, a sheet, or JSON records."""

import re
from collections.abc import Sequence
from typing import Any

from captionbench.datasets.drafts import is_unchecked
from captionbench.datasets.limits import COLUMNS
from captionbench.datasets.names import (
    plain_heading,
    split_called,
    words_in,
)
from captionbench.datasets.problems import Place, shown
from captionbench.datasets.readers.columns import (
    CAPTION_WORDS,
    TEXT_WORDS,
    ColumnChooser,
    Columns,
)
from captionbench.datasets.readers.delimited import ROWS_TO_JUDGE_BY, RawRow, check_width
from captionbench.datasets.readers.entries import (
    CaptionFile,
    ImageMention,
    Reading,
    cell_text,
    is_set,
    labels_in,
)
from captionbench.datasets.readers.image_column import IMAGE_WORDS, ROW_NUMBERS
from captionbench.datasets.readers.nested import ANSWERERS, is_chat, unpacked
from captionbench.datasets.readers.photo_cells import names_photos, photos_in_cell
from captionbench.datasets.shards import Held, is_spelt_out

MOST_ROWS_ABOVE_THE_DATA = 50
_ONE_CAPTION = "is read as one caption."
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def find_header(rows: Sequence[RawRow], reading: Reading) -> tuple[list[str], int] | None:
    """The headings, if any, and the first row of data. None for rows that are no such table."""
    top = [
        list(map(cell_text, row.cells[: COLUMNS + 1])) for row in rows[:MOST_ROWS_ABOVE_THE_DATA]
    ]
    wide = [index for index, cells in enumerate(top) if sum(map(bool, cells)) > 1]
    settings = reading.settings
    caption_words = CAPTION_WORDS | TEXT_WORDS | _words(settings.caption_column_names)
    image_words = IMAGE_WORDS | ROW_NUMBERS | {"id"} | _words([settings.image_column])

    def names_image(cell: str) -> bool:
        return names_photos(cell) or reading.is_image(cell)

    def is_header(cells: list[str]) -> bool:
        headings = [_words([cell]) for cell in cells if len(cell.split()) <= 5]
        images = {place for place, words in enumerate(headings) if words & image_words}
        captions = {place for place, words in enumerate(headings) if words & caption_words}
        if reading.role == "names" and settings.image_column != "auto":
            return plain_heading(settings.image_column) in map(plain_heading, cells)
        return bool(images and captions) and len(images | captions) > 1

    first = next((index for index in wide if any(map(names_image, top[index]))), None)
    above = [index for index in wide if first is None or index < first]
    headers = [index for index in above if is_header(top[index])]
    if first is None:  # Ids are the only names, and a row of them could pass for a header too.
        if reading.role == "references" or reading.by_row:  # which need no column of images
            headers = headers or [i for i in wide[:1] if _words(top[i]) & caption_words]
        return (top[headers[0]], headers[0] + 1) if headers else None
    # In another language, a header is still the last row above the data, and no narrower.
    narrowest = min(len(top[index]) for index in wide if index >= first)
    headers = headers or [index for index in above if len(top[index]) >= narrowest]
    if headers:
        return top[headers[-1]], headers[-1] + 1
    return [""] * narrowest, first


def read_rows(
    name: str, kind: str, rows: Sequence[RawRow], reading: Reading, delimiter: str = ""
) -> CaptionFile | None:
    if not (found := find_header(rows, reading)):
        return None
    header, start = found
    if not delimiter:  # A sheet's rows end at their last value, and never overflow.
        header += [""] * (max(len(row.cells) for row in rows[start:] or rows) - len(header))
    return _read(CaptionFile(name, kind), header, rows[start:], reading, delimiter)


def read_records(
    name: str, kind: str, records: Sequence[tuple[Place, Any]], reading: Reading
) -> CaptionFile | None:
    """JSON objects, whose keys are the headings."""
    records = [(place, {"messages": r} if is_chat(r) else r) for place, r in records]
    objects = [(place, record) for place, record in records if isinstance(record, dict)]
    if 2 * len(objects) <= len(records):
        return None
    file = CaptionFile(name, kind)
    for place, record in records:
        if not isinstance(record, dict):
            file.error(place, f"{shown(record)} is not an object with an image and a caption.")
    header = list(dict.fromkeys(key for _, record in objects for key in record))
    check_width(name, None, header)
    rows = [RawRow(place, [record.get(key) for key in header]) for place, record in objects]
    return _read(file, header, rows, reading, "")


def _read(
    file: CaptionFile, header: list[str], rows: Sequence[RawRow], reading: Reading, delimiter: str
) -> CaptionFile:
    """A table without captions gives entries without them, since it may tell the splits."""
    check_width(file.name, None, header)
    file.headings = list(header)
    whole = [row for row in rows if len(row.cells) <= len(header)] or rows
    sample = [row.cells for row in whole[:: max(1, len(whole) // ROWS_TO_JUDGE_BY)]]
    chooser = ColumnChooser(file.name, header, sample, reading)
    columns = chooser.choose()
    file.no_images = columns.no_images
    file.image_column = "" if columns.image is None else chooser.heading(columns.image)
    if columns.captions:
        images = "its rows" if columns.image is None else chooser.label([columns.image])
        file.columns = f"images in {images}, captions in {chooser.label(columns.captions)}"
    is_guess = not reading.settings.caption_column_names and not (
        reading.role == "results" and any(map(chooser.is_by_a_model, columns.captions))
    )
    unread = columns.other_prose if is_guess else []
    if columns.captions:
        unread = [place for place in unread if not chooser.is_a_prompt(place)]
    if reading.role == "references":
        unread = [place for place in unread if not chooser.is_by_a_model(place)]
    if unread:
        file.unread_columns = chooser.label(unread)
        file.warning(
            None,
            f"The text in column {file.unread_columns} is not read. If the captions "
            "are there, name their columns in data.caption_columns, or delete the others.",
        )
    for doubt in chooser.doubts() if columns.captions else ():
        file.warning(None, doubt)
    last_named = max((place for place, heading in enumerate(header) if heading), default=COLUMNS)
    unnamed = [p for p in range(last_named + 1, len(header)) if p not in columns.captions]
    # fastai's `is_valid` holds true and false.
    flag_place = columns.split or 0
    flagged = columns.split is not None and split_called(chooser.label([flag_place]))
    paragraphs = [p for p in columns.captions if "paragraphs" in words_in(chooser.heading(p))]
    together: list[list[str]] = []
    keys = [heading.lower() for heading in header]
    flat = [place for place in columns.captions if place < len(header)]
    for number, row in enumerate(rows, 1):
        if [cell_text(cell) for cell in row.cells[: len(header) + 1]] == header:
            continue  # from joining two files
        if (cells := _fitted(file, row, header, columns, delimiter)) is None:
            continue
        if any(cell_text(cells[place]) for place in unnamed):
            file.error(row.place, "It has text in a column without a heading. Add one, or move it.")
        if "draft" in keys and reading.role != "results":
            by_heading = dict(zip(keys, cells, strict=True))
            for place, cell in enumerate(cells):
                if isinstance(cell, str) and cell and is_unchecked(cell, by_heading):
                    cells[place], file.drafts = None, file.drafts + 1
            if by_heading["draft"] and flat and not any(cells[place] for place in flat):
                continue
        cells += [None] * (max(columns.nested, default=0) + 1 - len(cells))
        for place, column in columns.nested.items():
            cells[place] = column.of(cells)
            if is_guess and column.steps[-1] in ANSWERERS and isinstance(cells[place], list):
                file.error(
                    row.place,
                    f"It has several answers, which may not all be captions. Set "
                    f"data.caption_columns to {shown(column.heading)} to read each, or to "
                    f"{shown(f'{column.heading}.0')} for the first alone.",
                )
        for place in paragraphs:
            if isinstance(cells[place], list):
                cells[place] = " ".join(map(cell_text, cells[place]))
        if flagged and (flag := cell_text(cells[flag_place]).lower()) in _FLAGS:
            cells[flag_place] = (
                flagged if _FLAGS[flag] else "test" if flagged == "train" else "train"
            )
        image = f"row {number}" if columns.image is None else unpacked(cells[columns.image])
        photos = _add_entries(file, row.place, image, cells, columns, reading)
        if len(photos) > 1 and columns.group is None:
            together.append(photos)
    if groups := _groups_of(together):
        file.entries = [entry._replace(group=groups.get(entry.image, "")) for entry in file.entries]
    _divide_at_bars(file)
    if 2 * sum(problem.message.endswith(_ONE_CAPTION) for problem in file.problems) > len(rows):
        file.error(None, "Most rows have more cells than the header. Give every column a heading.")
    return file


def _groups_of(together: list[list[str]]) -> dict[str, str]:
    """Photos that share a row would carry its words from training into the test."""
    leaders: dict[str, str] = {}

    def leader(photo: str) -> str:
        while leaders.setdefault(photo, photo) != photo:
            leaders[photo] = leaders[leaders[photo]]
            photo = leaders[photo]
        return photo

    for first, *others in together:
        for photo in others:
            leaders[leader(photo)] = leader(first)
    return {photo: leader(photo) for photo in list(leaders)}


def _divide_at_bars(file: CaptionFile) -> None:
    """If most cells hold several sentences with a | between them, as a product's title does not."""

    def pieces(text: str) -> list[str]:
        parts = re.split(r" ?\|+ ?", text) if "|" in text else [text]
        return parts if len(parts) > 1 and all(len(p.split()) > 2 for p in parts) else [text]

    texts = [text for entry in file.entries for text in entry.captions]
    if 2 * sum(len(pieces(text)) > 1 for text in texts) > len(texts):
        file.entries = [
            entry._replace(captions=tuple(p for text in entry.captions for p in pieces(text)))
            for entry in file.entries
        ]


def _fitted(
    file: CaptionFile, row: RawRow, header: list[str], columns: Columns, delimiter: str
) -> list[Any] | None:
    """A cell for each heading, or None after saying why that cannot be."""
    cells, width = list(row.cells), len(header)
    if row.unpaired and any(cell.lstrip().startswith('"') for cell in cells):
        file.warning(row.place, "A quotation mark is never closed, so it is read as text.")
    while len(cells) > width and not cell_text(cells[-1]):
        cells.pop()
    if len(cells) > width:
        return _joined(file, row, header, columns, delimiter)
    # One row of Kaggle's Flickr30k lacks the mark between the caption's number and the caption.
    if delimiter and columns.captions == [len(cells)] and len(cells) - 1 != columns.image:
        number_and_caption = re.fullmatch(r"\s*(\d+)\s+(\S.*)", cells[-1], re.DOTALL)
        cells[-1:] = number_and_caption.groups() if number_and_caption else cells[-1:]
    if delimiter and len(cells) == 1 and not re.fullmatch(r"\S+|.*\.\w{3,5}", cells[0].strip()):
        if not cells[0].startswith("#"):
            file.error(
                row.place,
                f"{shown(cells[0])} is not a row of the table. If it continues a caption, put that "
                "in quotation marks; otherwise delete it.",
            )
        return None
    return cells + [""] * (width - len(cells))


def _joined(
    file: CaptionFile, row: RawRow, header: list[str], columns: Columns, delimiter: str
) -> list[str] | None:
    """Surplus cells are a caption's own commas, if no other column could have them."""
    typed = (row.line or "").split(delimiter)
    if delimiter in ",;" and len(columns.captions) == 1 and not columns.other_prose:
        start = columns.captions[0]
        stop = len(typed) - (len(header) - start - 1)
        pieces, others = typed[start:stop], typed[:start] + typed[stop:]
        caption = delimiter.join(pieces)
        quoted = re.match(rf'\s*"[^"]*"{delimiter}\s*"', caption)
        # Prose has a space after a comma, which a further column would lack.
        spaced = all(re.match(r"[\s\d\"']|$", piece) for piece in pieces[1:])
        paired = all(cell.count('"') % 2 == 0 for cell in others)
        if len(pieces) > 1 and paired and not quoted and (spaced or any(header)):
            if not spaced:
                file.warning(row.place, f"{shown(caption)} {_ONE_CAPTION}")
            others = [cell.strip().strip('"') for cell in others]
            return [*others[:start], caption, *others[start:]]
    file.error(
        row.place,
        f"It has {len(row.cells)} cells where the table has {len(header)} columns, and it is "
        f"unclear which belong together. Put a caption that holds {delimiter!r} in quotation "
        "marks, or give every column a heading.",
    )
    return None


def _add_entries(
    file: CaptionFile,
    place: Place,
    image: Any,
    cells: list[Any],
    columns: Columns,
    reading: Reading,
) -> list[str]:
    """One for each photo in the row's `image` cell. Returns their names."""
    rejected = any(is_set(cells[flag]) for flag in columns.flags)
    values = (cells[column] for column in columns.captions)
    captions = tuple(text for value in values for text in file.captions_in(value, place, rejected))
    photos = [
        Held.in_text(photo) if isinstance(photo, str) and is_spelt_out(photo) else photo
        for photo in photos_in_cell(image, reading.is_image)
    ]
    if any(isinstance(item, dict) for item in (image if isinstance(image, list) else [image])):
        file.error(place, f"{shown(image)} is a record. Name a path in data.image_column.")
    elif photos:
        split = "" if columns.split is None else file.split_in(cells[columns.split], place)
        group = "" if columns.group is None else cell_text(cells[columns.group])
        labels = labels_in((heading, cells[own]) for heading, own in columns.labels.items())
        for name, photo in {str(photo): photo for photo in photos}.items():
            held = photo if isinstance(photo, Held) else None
            file.entries.append(ImageMention(name, captions, place, split, group, "", held, labels))
    elif captions and any(set(path.steps) & ANSWERERS for path in columns.nested.values()):
        file.warning(place, "It is a conversation without an image, so it is left out.")
    elif captions:
        file.error(
            place, "It has a caption but no image. Repeat the name in every row of an image."
        )
    return list(map(str, photos))


def _words(labels: Sequence[str]) -> set[str]:
    return {word for label in labels for word in words_in(label)} - {"auto"}
