"""A data folder of any size, with photos as costly to decode as real ones, and Zipf's law."""

from pathlib import Path

import numpy as np
from PIL import Image

from captionbench.core.storage import file_digest
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.records import BySplit, Dataset

CAPTIONS_PER_IMAGE = 5
MEAN_WORDS, WORDS_SPREAD = 10.8, 3.8  # Flickr8k's
FLICKR8K_WORDS = 2536  # those seen five times or more in its training split
SIDE = 224


def write_generated(folder: Path, images: int, words: int = FLICKR8K_WORDS) -> Dataset:
    """Split 6:1:1, like Flickr8k. Given room, every word occurs five times in training.

    The result is what reading the folder gives, which takes packages that a GPU machine may lack.
    """
    random = np.random.default_rng(0)
    names = [f"{number:06}.jpg" for number in range(images)]
    (folder / "images").mkdir(parents=True)
    grain = random.integers(0, 256, (2 * SIDE, 2 * SIDE, 3), dtype=np.uint8)
    texture = Image.fromarray(grain)
    for name in names:
        colours = Image.fromarray(random.integers(0, 256, (8, 8, 3), dtype=np.uint8))
        left, top = random.integers(0, SIDE, 2).tolist()
        noise = texture.crop((left, top, left + SIDE, top + SIDE))
        photo = Image.blend(colours.resize((SIDE, SIDE), Image.Resampling.BILINEAR), noise, 0.15)
        photo.save(folder / "images" / name, quality=85)

    held_out = max(2, images // 8)
    splits = np.split(np.array(names), [images - 2 * held_out, images - held_out])
    lines = []
    by_split: BySplit = {"train": {}, "val": {}, "test": {}}
    for split, members in zip(by_split, splits, strict=True):
        (folder / f"{split}.txt").write_text("\n".join(members), encoding="utf-8")
        captions = _captions(CAPTIONS_PER_IMAGE * len(members), words, random)
        for number, caption in enumerate(captions):
            image, place = divmod(number, CAPTIONS_PER_IMAGE)
            lines.append(f"{members[image]}#{place}\t{caption} .")
            by_split[split].setdefault(str(members[image]), []).append(f"{caption} .")
    (folder / "captions.txt").write_text("\n".join(lines), encoding="utf-8")
    files = [ImageFile(n, f"images/{n}", file_digest(folder / "images" / n)) for n in names]
    return Dataset("generated", files, by_split, {})


def _captions(count: int, words: int, random: np.random.Generator) -> list[str]:
    shape = (MEAN_WORDS / WORDS_SPREAD) ** 2
    lengths = random.gamma(shape, MEAN_WORDS / shape, count).round().clip(2).astype(int)
    chances = 1 / np.arange(1, words + 1) ** 1.1
    ranks = random.choice(words, lengths.sum(), p=chances / chances.sum())
    assured = np.tile(np.arange(words), 5)[: len(ranks) // 4]
    ranks[random.permutation(len(ranks))[: len(assured)]] = assured
    spelled = np.array([_word(rank) for rank in range(words)])[ranks]
    return [" ".join(caption) for caption in np.split(spelled, lengths.cumsum()[:-1])]


def _word(rank: int) -> str:
    syllables = ("ba", "de", "fi", "go", "ku", "la", "me", "ni", "po", "ru")
    return "".join(syllables[int(digit)] for digit in str(rank))
