"""An Excel workbook's sheets, as tables."""

import warnings
import zipfile
from pathlib import Path

from captionbench.core.errors import UserError, some_of
from captionbench.datasets.names import split_called
from captionbench.datasets.problems import Place, Problem, refusal
from captionbench.datasets.readers.delimited import RawRow, check_width
from captionbench.datasets.readers.entries import CaptionFile, NoCaptions, Reading
from captionbench.datasets.readers.tabular import read_rows
from captionbench.datasets.text_files import check_size, peek

MOST_ROWS = 1 << 20  # Excel's own limit


def read_workbook(path: Path, name: str, reading: Reading) -> CaptionFile | None:
    """Several sheets are read together if they are named after the splits."""
    if not peek(path).startswith("PK\x03\x04") and path.suffix.lower() not in (".xlsx", ".xlsm"):
        return NotImplemented
    sheets, other_tables = {}, []
    for title, rows in _sheets_of(path, name).items():
        try:
            if file := read_rows(name, "xlsx", rows, reading):
                sheets[title] = file
        except NoCaptions as error:
            other_tables.append(error)
    sheets = {title: file for title, file in sheets.items() if file.columns} or sheets
    if not sheets and other_tables:
        raise other_tables[0]
    if len(sheets) <= 1 or not any(file.columns for file in sheets.values()):
        return next(iter(sheets.values()), None)
    if not all(map(split_called, sheets)):
        raise refusal(
            name,
            None,
            f"The sheets {some_of(list(sheets))} each hold captions. Copy them onto one, hide all "
            "but one, or name them train, val and test.",
        )
    whole = CaptionFile(name, "xlsx")
    for title, file in sheets.items():
        split = title if reading.wants_splits else ""
        whole.entries += [
            entry._replace(
                place=_on_sheet(title, entry.place), split_name=entry.split_name or split
            )
            for entry in file.entries
        ]
        whole.problems += [
            Problem(name, _on_sheet(title, found.place), found.message, found.fatal)
            for found in file.problems
        ]
        whole.headings, whole.no_images = file.headings, file.no_images
        whole.columns, whole.rejected = file.columns, whole.rejected + file.rejected
        whole.drafts += file.drafts
    return whole


def _on_sheet(title: str, place: Place) -> str:
    return f"sheet {title}" + (f", line {place}" if place else "")


def _sheets_of(path: Path, name: str) -> dict[str, list[RawRow]]:
    """The visible sheets by title, with the values that formulas last had."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            parts = (part for part in archive.infolist() if "/media/" not in part.filename)
            check_size(name, sum(part.file_size for part in parts))
        # It warns of styles and extensions that it drops.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets: dict[str, list[RawRow]] = {}
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # which some programs write wrongly
                    rows = sheets[sheet.title] = []
                    numbers = range(1, MOST_ROWS + 1)
                    for number, values in zip(numbers, sheet.values, strict=False):
                        cells = ["" if cell is None else cell for cell in values]
                        while cells and not str(cells[-1]).strip():
                            cells.pop()
                        check_width(name, f"sheet {sheet.title}, line {number}", cells)
                        if cells:
                            rows.append(RawRow(number, cells))
            return sheets
    except UserError:
        raise
    except Exception as error:  # zip, zlib, XML and openpyxl share no base class
        raise refusal(
            name,
            None,
            f"It cannot be read as a workbook ({type(error).__name__}). Remove any password, and "
            "save it again as .xlsx or as CSV UTF-8.",
        ) from error
