"""Rows of an Excel workbook's sheets."""

import warnings
import zipfile
from pathlib import Path

from captionbench.core.errors import UserError
from captionbench.datasets.problems import refusal
from captionbench.datasets.readers.delimited import Row, check_width
from captionbench.datasets.text_files import check_size

MOST_ROWS = 1 << 20  # Excel's own limit


def sheets_of(path: Path, name: str) -> dict[str, list[Row]]:
    """The visible sheets by title, with the values that formulas last had."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            parts = (part for part in archive.infolist() if "/media/" not in part.filename)
            check_size(name, sum(part.file_size for part in parts))
        # It warns of styles and extensions that it drops.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets: dict[str, list[Row]] = {}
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
                            rows.append(Row(number, cells))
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
