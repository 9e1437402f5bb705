"""A text file beside each image, with the same name and a caption on each line."""

import re
from itertools import pairwise

from captionbench.core.errors import some_of
from captionbench.datasets.folder import DataFolder
from captionbench.datasets.names import comparable, stem
from captionbench.datasets.problems import DataError
from captionbench.datasets.readers.entries import CaptionFile, Entry
from captionbench.datasets.text_files import filled_lines, read_text

NAME = "sidecars"
WHOLE = "sidecars_whole"  # each file is one caption, whatever its lines
_HEADING = re.compile(r"[\w ]{3,30}:$|[A-Z ]{4,30}:")


def pairs_in(folder: DataFolder) -> dict[str, list[str]]:
    """Each such file's images: `dog.txt` and `dog.jpg.txt` both belong to `dog.jpg`."""
    texts = [name for name in folder.texts if name.lower().endswith((".txt", ".caption"))]
    images: dict[str, list[str]] = {}
    for path in folder.images if texts else ():
        for key in (comparable(path), comparable(path).rpartition(".")[0]):
            images.setdefault(key, []).append(path)
    pairs = {name: images.get(comparable(name).rpartition(".")[0], []) for name in texts}
    if not any(pairs.values()):  # They may be in a folder of their own.
        pairs = {name: folder.images_called(stem(name)) for name in texts}
        pairs = pairs if 2 * sum(map(bool, pairs.values())) >= len(folder.images) else {}
    return {name: paths for name, paths in pairs.items() if paths}


def read(folder: DataFolder, pairs: dict[str, list[str]], asked: str = "") -> list[CaptionFile]:
    """None at all if they hold only numbers, as a detector's labels do. `asked` is the setting."""
    files = [_read_one(folder, name, images, asked) for name, images in pairs.items()]
    captions = (text for file in files for entry in file.entries for text in entry.captions)
    has_words = any(re.search(r"[^\W\d_e]", text) for text in captions)
    return files if has_words or any(file.problems for file in files) else []


def _read_one(folder: DataFolder, name: str, images: list[str], asked: str) -> CaptionFile:
    file = CaptionFile(name, NAME)
    if len(images) > 1:
        file.error(None, f"It lies beside {some_of(images)}. Keep one, or name it {images[0]}.txt.")
        return file
    try:
        lines = filled_lines(read_text(folder.root / name, name, file.problems))
    except DataError as error:
        file.problems += error.problems
        return file
    if asked == WHOLE and lines:
        lines = [(lines[0][0], " ".join(line for _, line in lines))]
    captions = [text for number, line in lines for text in file.captions_in(line, number)]
    file.entries.append(Entry(images[0], tuple(captions), None))
    choice = f"Set data.annotations to {WHOLE} for one caption a file, or to {NAME} for one a line."
    for (_, before), (number, line) in pairwise(() if asked else lines):
        if _HEADING.match(before):
            file.error(number, f"This may go on a report, or be a further caption. {choice}")
            break
        if before[0].isupper() and before[-1] not in ".!?" and line[0].islower():
            file.warning(number, f"This is read as a further caption. {choice}")
    return file
