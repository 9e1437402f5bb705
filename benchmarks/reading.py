"""Whether ten times the rows take ten times as long to read, in each kind of format."""

import argparse
import csv
import io
import json
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from tabulate import tabulate

from captionbench.datasets.table import read_dataset

Rows = list[tuple[str, bytes, str]]  # a photo's name, its file and its caption
ROWS_IN_A_SHARD = 500


def generated(count: int) -> Rows:
    """The photos are tiny, so that decoding them does not hide the rest."""
    rows = []
    for number in range(count):
        photo = Image.new("RGB", (8, 8), number)
        photo.putpixel((0, 0), (255, 255, 255))
        photo.save(saved := io.BytesIO(), "PNG")
        rows.append((f"p{number}.png", saved.getvalue(), f"A dog runs past post {number}."))
    return rows


def loose(folder: Path, rows: Rows) -> list[tuple[str, str]]:
    for name, photo, _ in rows:
        (folder / name).write_bytes(photo)
    return [(name, text) for name, _, text in rows]


def write_csv(path: Path, rows: list[tuple[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)


def shards(rows: Rows) -> Iterator[tuple[int, Rows]]:
    return enumerate(rows[n : n + ROWS_IN_A_SHARD] for n in range(0, len(rows), ROWS_IN_A_SHARD))


def table(folder: Path, rows: Rows) -> None:
    write_csv(folder / "captions.csv", [("image", "caption"), *loose(folder, rows)])


def workbook(folder: Path, rows: Rows) -> None:
    book = openpyxl.Workbook()
    for row in [("image", "caption"), *loose(folder, rows)]:
        book.active.append(row)
    book.save(folder / "captions.xlsx")


def coco(folder: Path, rows: Rows) -> None:
    pairs = list(enumerate(loose(folder, rows)))
    content = {
        "images": [{"id": n, "file_name": name} for n, (name, _) in pairs],
        "annotations": [{"image_id": n, "caption": text} for n, (_, text) in pairs],
    }
    (folder / "captions.json").write_text(json.dumps(content), encoding="utf-8")


def conversations(folder: Path, rows: Rows) -> None:
    question = {"from": "human", "value": "<image>\nDescribe it."}
    content = [
        {"image": name, "conversations": [question, {"from": "gpt", "value": text}]}
        for name, text in loose(folder, rows)
    ]
    (folder / "captions.json").write_text(json.dumps(content), encoding="utf-8")


def two_tables(folder: Path, rows: Rows) -> None:
    pairs = list(enumerate(loose(folder, rows)))
    for column, heading in enumerate(["filename", "caption"]):
        own = [(f"u{number}", pair[column]) for number, pair in pairs]
        write_csv(folder / f"{heading}s.csv", [("uid", heading), *own])


def text_files(folder: Path, rows: Rows) -> None:
    for name, text in loose(folder, rows):
        (folder / name).with_suffix(".txt").write_text(text, encoding="utf-8")


def json_files(folder: Path, rows: Rows) -> None:
    for name, text in loose(folder, rows):
        content = json.dumps({"caption": text})
        (folder / name).with_suffix(".json").write_text(content, encoding="utf-8")


def parquet(folder: Path, rows: Rows) -> None:
    for number, own in shards(rows):
        records = [{"image": {"bytes": b, "path": name}, "text": text} for name, b, text in own]
        pq.write_table(pa.Table.from_pylist(records), folder / f"{number:04}.parquet")


def webdataset(folder: Path, rows: Rows) -> None:
    for number, own in shards(rows):
        with tarfile.open(folder / f"{number:04}.tar", "w") as archive:
            for name, photo, text in own:
                for path, content in ((name, photo), (f"{name[:-3]}txt", text.encode())):
                    member = tarfile.TarInfo(path)
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


WRITERS: dict[str, Callable[[Path, Rows], None]] = {
    "CSV": table,
    "xlsx": workbook,
    "COCO JSON": coco,
    "Conversations": conversations,
    "Two tables": two_tables,
    "A text file for each photo": text_files,
    "A JSON file for each photo": json_files,
    "Parquet shards": parquet,
    "WebDataset": webdataset,
}


def seconds_to_read(write: Callable[[Path, Rows], None], rows: Rows) -> float:
    with tempfile.TemporaryDirectory() as temporary:
        write(Path(temporary), rows)
        start = time.perf_counter()
        if len(read_dataset(Path(temporary), workers=1).images) != len(rows):
            raise RuntimeError("Not every photo was read.")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reading", description=__doc__)
    parser.add_argument("--rows", type=int, default=2000, help="of the smaller data set")
    few = parser.parse_args().rows
    rows, lines = generated(10 * few), []
    for name, write in WRITERS.items():
        seconds_to_read(write, rows[:20])  # for the imports
        short, long = (seconds_to_read(write, own) for own in (rows[:few], rows))
        lines.append([name, short, long, long / short])
    headings = ["Format", f"Seconds for {few:,} photos", f"For {len(rows):,}", "Ratio"]
    print(tabulate(lines, headings, "pipe", floatfmt=".1f"))


if __name__ == "__main__":
    main()
