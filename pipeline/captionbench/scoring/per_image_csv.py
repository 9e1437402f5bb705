"""Per-image scores as a CSV file that is safe to open in a spreadsheet."""

import csv
from collections.abc import Mapping
from pathlib import Path

from captionbench.errors import UserError
from captionbench.spreadsheets import as_cell


def write_per_image(path: Path, per_image: Mapping[str, Mapping[str, float]]) -> None:
    keys = list(next(iter(per_image.values())))
    try:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["image_id", *keys])
            for image, values in per_image.items():
                writer.writerow([as_cell(image), *(round(values[key], 6) for key in keys)])
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror}. Choose another file."
        ) from None
