"""Small data folders, and what is read from them."""

import csv
import io
import json

import openpyxl
from PIL import Image
from typer.testing import CliRunner

from captionbench.cli import app
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.table import read_dataset

NAMES = [f"p{n}.jpg" for n in range(8)]
CAPTIONS = {
    name: [f"A café dog, number {n}; it runs.", f'The "best" dog’s toy {n}']
    for n, name in enumerate(NAMES)
}
PAIRS = [(name, text) for name, texts in CAPTIONS.items() for text in texts]
SPLIT_OF = dict(zip(NAMES, ["train"] * 4 + ["val"] * 2 + ["test"] * 2, strict=True))


def write_photos(folder, names, first=0):
    for n, name in enumerate(names, first):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16 + n, 12), "red").save(folder / name, "JPEG")


def write_files(folder, files):
    """Text, bytes, a workbook's sheets, or anything else as JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        elif path.suffix == ".xlsx":
            book = openpyxl.Workbook()
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_text(json.dumps(content))


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_coco(names, **extra):
    pairs = [(n, text) for n, name in enumerate(names) for text in CAPTIONS[name]]
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [{"image_id": n, "caption": text, **extra} for n, text in pairs],
    }


def read(folder, files=None, **settings):
    write_files(folder, files or {})
    return read_dataset(folder, workers=1, settings=DataSettings(**settings))


def checked(folder, *options):
    """What `captionbench check` finds."""
    arguments = ["check", str(folder), "--json", *options]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def captions_of(dataset):
    return {name: texts for images in dataset.captions.values() for name, texts in images.items()}


def splits_of(dataset):
    return {name: split for split, images in dataset.captions.items() for name in images}


def warnings_of(dataset):
    """Without the one that every folder of so few photos gets."""
    return [str(problem) for problem in dataset.problems if "so few" not in problem.message]
