"""Per-image scores as a CSV file that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from captionbench.errors import UserError

# A negative integer is a number to a spreadsheet, not a formula.
_FORMULA = re.compile(r"(?!-[0-9]+\Z)(\s*[=+\-@]|[\t\r\n])")


def write_per_image(path: Path, per_image: Mapping[str, Mapping[str, float]]) -> None:
    keys = list(next(iter(per_image.values())))
    try:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["image_id", *keys])
            for image, values in per_image.items():
                cell = f"'{image}" if _FORMULA.match(image) else image
                writer.writerow([cell, *(round(values[key], 6) for key in keys)])
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror}. Choose another file."
        ) from None
