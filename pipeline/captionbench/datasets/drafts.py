"""Captions that a model wrote and that nobody has checked. They are never training data.

A draft's row has a mark, which is a digest of its text. So an edit shows, whatever program made it.
"""

import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from captionbench.core.storage import content_digest
from captionbench.datasets.readers.entries import cell_text, clean

BOOKKEEPING = ("confidence", "checked", "draft")
COLUMNS = ("image", "caption", *BOOKKEEPING)
# A .txt beside a photo has no room for a mark, so its folder gets a table of this name.
SIDECAR_TABLE = "captionbench-drafts.csv"
HOW_TO_CHECK = "Correct a caption, or write yes in its column `checked`, to make it count."


def mark_of(caption: str) -> str:
    """A spreadsheet may drop the apostrophe that keeps a caption from being a formula."""
    text = unicodedata.normalize("NFC", clean(caption)).removeprefix("'")
    return f"draft-{content_digest(text)[:10]}"


def is_unchecked(caption: object, row: Mapping[Any, Any]) -> bool:
    """Whether it is the draft of this row, whose headings are in lower case."""
    is_checked = cell_text(row.get("checked")).lower() not in ("", "no", "n", "false", "0")
    texts = [text := cell_text(caption)]
    with suppress(UnicodeError):  # Excel opens UTF-8 as Windows-1252, which is no person's edit.
        texts.append(text.encode("cp1252").decode())
    return not is_checked and cell_text(row.get("draft")) in map(mark_of, texts)
