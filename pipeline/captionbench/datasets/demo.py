"""A generated data set: scenes of coloured shapes, in the same files as Flickr8k."""

import math
import random
import re
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from captionbench.core.errors import UserError
from captionbench.core.storage import renamed_when_whole, write_text

SCENES = {"train": 400, "val": 60, "test": 100}
SIDE = 224
SUPERSAMPLING = 2

COLOURS = {
    "red": (220, 40, 40),
    "green": (40, 170, 60),
    "blue": (45, 85, 225),
    "yellow": (240, 210, 30),
    "purple": (150, 55, 190),
}
BACKGROUNDS = {"white": (242, 242, 238), "black": (22, 22, 26), "grey": (128, 128, 132)}
SHAPES = ("circle", "square", "triangle", "star", "cross")
RADII = {"small": (22, 27), "large": (43, 50)}
SIZE_WORDS = {"small": ("small", "little"), "large": ("large", "big")}
CENTRES = {"left": (56, 112), "right": (168, 112), "top": (112, 56), "bottom": (112, 168)}
PLACE_WORDS = {
    "left": ("on the left", "to the left of"),
    "right": ("on the right", "to the right of"),
    "top": ("at the top", "above"),
    "bottom": ("at the bottom", "below"),
}
_FIRST_LINE = re.compile(rf"\w+_0000\.jpg#0\tA \w+ ({'|'.join(COLOURS)}) ({'|'.join(SHAPES)}) .*")


@dataclass(frozen=True)
class Figure:
    shape: str
    colour: str
    size: str
    place: str

    @property
    def name(self) -> str:
        return f"{self.colour} {self.shape}"


def ensure_demo(folder: Path) -> None:
    """Generate the set once. Files that are there, be they edited or the user's own, stay."""
    stamp = folder / ".generator"
    was_stopped = stamp.is_file() and stamp.read_bytes() == b"unfinished"
    if was_stopped or not any(path.suffix != ".partial" for path in folder.glob("*")):
        write_text(stamp, "unfinished")
        write_demo(folder)
        write_text(stamp, "finished")


def write_demo(folder: Path | str, scenes: dict[str, int] = SCENES, seed: int = 0) -> None:
    """Write `scenes[split]` images for each split, into a folder that has no other data."""
    if not isinstance(scenes, dict):
        raise UserError(f"scenes is {scenes!r}. Give a number for each split, as in {SCENES}.")
    chance, folder, lines = random.Random(seed), Path(folder), list[str]()
    _refuse_other_data(folder, scenes)
    for split, count in scenes.items():
        names = [f"{split}_{number:04}.jpg" for number in range(count)]
        for name in names:
            figures, background = _make_scene(chance)
            with renamed_when_whole(folder / "images" / name) as partial:
                _draw(figures, background, chance).save(partial, "JPEG", quality=90)
            captions = _describe(figures, background, chance)
            lines += [f"{name}#{n}\t{text.capitalize()}." for n, text in enumerate(captions)]
        write_text(folder / f"{split}.txt", "\n".join(names) + "\n")
    write_text(folder / "captions.txt", "\n".join(lines) + "\n")


def _refuse_other_data(folder: Path, scenes: dict[str, int]) -> None:
    """An earlier demo set is told by its stamp, or by the words of its first caption."""
    captions = folder / "captions.txt"
    first = captions.read_bytes().partition(b"\n")[0].decode("latin-1") if captions.exists() else ""
    if (folder / ".generator").exists() or _FIRST_LINE.fullmatch(first):
        return
    patterns = [
        "captions.txt",
        *(f"{s}.txt" for s in scenes),
        *(f"images/{s}_*.jpg" for s in scenes),
    ]
    if taken := [file for pattern in patterns for file in folder.glob(pattern)]:
        raise UserError(f"The demo set would replace {taken[0]}. Name a new folder for it.")


def _make_scene(chance: random.Random) -> tuple[list[Figure], str]:
    places = chance.choice([["left", "right"], ["top", "bottom"]])
    if chance.random() < 0.25:
        places = [chance.choice(places)]
    figures = [
        Figure(chance.choice(SHAPES), chance.choice([*COLOURS]), chance.choice([*RADII]), place)
        for place in places
    ]
    return figures, chance.choice([*BACKGROUNDS])


def _describe(figures: list[Figure], background: str, chance: random.Random) -> list[str]:
    def sized(figure: Figure) -> str:
        return f"{chance.choice(SIZE_WORDS[figure.size])} {figure.name}"

    first, last = figures[0], figures[-1]
    where, relation = PLACE_WORDS[first.place]
    if len(figures) == 1:
        return [
            f"a {sized(first)} {where}",
            f"a {first.name} {where} of a {background} background",
            f"there is one {sized(first)} {where}",
            f"a {sized(first)} alone on a {background} background",
            f"the {first.shape} {where} is {first.size} and {first.colour}",
        ]
    last_where, last_relation = PLACE_WORDS[last.place]
    return [
        f"a {sized(first)} {relation} a {sized(last)}",
        f"a {first.name} {where} and a {last.name} {last_where}",
        f"there is a {last.name} {last_relation} a {sized(first)}",
        f"a {sized(first)} and a {sized(last)} on a {background} background",
        f"the {first.name} is {relation} the {last.name}",
    ]


def _draw(figures: list[Figure], background: str, chance: random.Random) -> Image.Image:
    def shade(colour: tuple[int, int, int]) -> tuple[int, ...]:
        lighter = chance.randint(-12, 12)
        return tuple(channel + lighter for channel in colour)

    canvas = Image.new("RGB", (SIDE * SUPERSAMPLING,) * 2, shade(BACKGROUNDS[background]))
    for figure in figures:
        x, y = (centre + chance.uniform(-5, 5) for centre in CENTRES[figure.place])
        radius, tilt = chance.uniform(*RADII[figure.size]), chance.uniform(-0.2, 0.2)
        corners = [
            (
                SUPERSAMPLING * (x + radius * reach * math.sin(angle + tilt)),
                SUPERSAMPLING * (y - radius * reach * math.cos(angle + tilt)),
            )
            for angle, reach in _outline(figure.shape)
        ]
        ImageDraw.Draw(canvas).polygon(corners, fill=shade(COLOURS[figure.colour]))
    return canvas.reduce(SUPERSAMPLING)


def _outline(shape: str) -> list[tuple[float, float]]:
    """Corners as (angle from the top, distance from the centre in radii)."""
    if shape == "cross":
        arm = [(-0.32, 1.0), (0.32, 1.0), (math.pi / 4, 0.445)]
        return [(angle + n * math.pi / 2, reach) for n in range(4) for angle, reach in arm]
    if shape == "star":
        return [(n * math.pi / 5, 0.42 if n % 2 else 1.0) for n in range(10)]
    corners = {"circle": 64, "square": 4, "triangle": 3}[shape]
    offset = 0.5 if shape == "square" else 0
    return [((n + offset) * math.tau / corners, 1.0) for n in range(corners)]
