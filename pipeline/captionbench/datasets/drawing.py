"""Splits and folds that are made for the user. Photos that belong together stay together."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from captionbench.datasets.duplicates import joined
from captionbench.datasets.matching import Subject
from captionbench.datasets.records import LEAST_IMAGES_PER_SPLIT, SPLITS, Split

PARTS = 10  # A drawn split, and a fold's validation photos, are one of so many.
Placing = dict[str, Split]  # by image id


@dataclass(frozen=True)
class Unit:
    """Images that go to one split. `number` is a hash of its group or name, and of nothing else."""

    number: int
    ids: list[str]
    stratum: str


def units_of(
    subjects: Sequence[Subject], copies: Sequence[Sequence[str]], strata: Mapping[str, str]
) -> list[Unit]:
    """`copies` and `strata` are by image id."""
    numbers = {subject.id: _hashed(subject.group or subject.name) for subject in subjects}
    links: list[tuple[str | int, str | int]] = [*numbers.items()]
    for group in copies:
        present = [image for image in group if image in numbers]
        links += ((present[0], image) for image in present)
    units = []
    for linked in joined(links):
        ids = sorted(image for image in linked if isinstance(image, str))
        stratum = Counter(strata.get(image, "") for image in ids).most_common(1)[0][0]
        units.append(Unit(min(numbers[image] for image in ids), ids, stratum))
    return sorted(units, key=lambda unit: unit.number)


def draw_splits(units: Sequence[Unit], lacking: Sequence[Split]) -> tuple[Placing, bool]:
    """A tenth for each of `lacking`, and whether a split then needed more.

    Without strata each unit goes by its own number, so that new photos move no old one.
    """
    by_number: dict[int, Split] = {0: "val", 1: "test"}
    drawn = [by_number.get(unit.number % PARTS, "train") for unit in units]
    if any(unit.stratum for unit in units):
        drawn = _by_strata(units)
    splits: list[Split] = [split if split in lacking else "train" for split in drawn]
    moved = bool(lacking) and _top_up(splits, [len(unit.ids) for unit in units], lacking)
    return {i: split for unit, split in zip(units, splits, strict=True) for i in unit.ids}, moved


def draw_folds(units: Sequence[Unit], count: int) -> list[Placing]:
    """Each image is tested in one fold. A fold validates on a part of the next one's test."""
    folds: list[list[Unit]] = [[] for _ in range(count)]
    sizes, shares = [0] * count, Counter[tuple[int, str]]()
    for unit in sorted(units, key=lambda unit: (unit.stratum, -len(unit.ids))):
        fold = min(range(count), key=lambda n: (shares[n, unit.stratum], sizes[n]))
        folds[fold].append(unit)
        sizes[fold] += len(unit.ids)
        shares[fold, unit.stratum] += len(unit.ids)
    wanted, placings = max(LEAST_IMAGES_PER_SPLIT, round(sum(sizes) / PARTS)), []
    for test, following in zip(folds, [*folds[1:], folds[0]], strict=True):
        placing: Placing = {image: "train" for unit in units for image in unit.ids}
        placing |= {image: "test" for unit in test for image in unit.ids}
        taken = 0
        for unit in _strata_in_turn(following):
            if taken < wanted:
                placing |= dict.fromkeys(unit.ids, "val")
                taken += len(unit.ids)
        placings.append(placing)
    return placings


def short_splits(placing: Placing, among: Sequence[Split] = SPLITS) -> list[Split]:
    counts = Counter(placing.values())
    return [split for split in among if counts[split] < LEAST_IMAGES_PER_SPLIT]


def _hashed(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8])


def _strata(units: Sequence[Unit]) -> list[list[Unit]]:
    found = defaultdict(list)
    for unit in units:
        found[unit.stratum].append(unit)
    return [found[name] for name in sorted(found)]


def _by_strata(units: Sequence[Unit]) -> list[Split]:
    """From the two ends of each stratum's order, so that new photos move few old ones."""
    splits: dict[int, Split] = {}
    seen = 0
    for own in _strata(units):
        # What rounding takes from one stratum goes to the next, so that small ones count too.
        share = round((seen + len(own)) / PARTS) - round(seen / PARTS)
        seen += len(own)
        splits |= {unit.number: "val" for unit in own[:share]}
        splits |= {unit.number: "test" for unit in own[share:][::-1][:share]}
    return [splits.get(unit.number, "train") for unit in units]


def _strata_in_turn(units: Sequence[Unit]) -> list[Unit]:
    """In an order whose every beginning has each stratum's share."""
    places = [((n + 0.5) / len(own), unit) for own in _strata(units) for n, unit in enumerate(own)]
    return [unit for _, unit in sorted(places, key=lambda pair: pair[0])]


def _top_up(splits: list[Split], sizes: Sequence[int], lacking: Sequence[Split]) -> bool:
    """Move units to any split that the hash left too small, from those that can spare them."""
    counts: Counter[Split] = Counter()
    for split, size in zip(splits, sizes, strict=True):
        counts[split] += size
    moved = False
    for short in ("train", *lacking):
        for place, (split, size) in enumerate(zip(splits, sizes, strict=True)):
            spare = counts[split] - size >= LEAST_IMAGES_PER_SPLIT
            if counts[short] < LEAST_IMAGES_PER_SPLIT and spare:
                splits[place], moved = short, True
                counts.update({split: -size, short: size})
    return moved
