"""Photos worth a look, each with its references and every model's caption."""

import base64
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from captionbench.datasets.photos import UnreadablePhoto, open_photo
from captionbench.datasets.subset import shuffled
from captionbench.features.records import why_no_maps
from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.rows import Row
from captionbench.scoring.results import ATTENTION_FILE, CellResult, WordMaps

PHOTO_SIDE = 448


@dataclass(frozen=True)
class Caption:
    """`parts` spell its text. Each has its word's weights in base64, or none."""

    model: str
    cider: float
    resize: str
    parts: list[tuple[str, str]]
    made_up: Sequence[str]


@dataclass(frozen=True)
class Card:
    """`source` is the photo as a data URL; empty if it cannot be read."""

    name: str
    source: str
    references: Sequence[str]
    captions: list[Caption]


class Gallery:
    """`drawn` are the cells with attention maps. `undrawn` says by encoder why others have none."""

    def __init__(
        self,
        results: Mapping[Cell, CellResult],
        captions: Mapping[Row, Mapping[str, str]],
        evidence: Evidence,
    ) -> None:
        """`results` has a cell of each row, and the recommended one first."""
        self._results, self._captions, self._evidence = results, captions, evidence
        self._ciders = {cell: evidence.scores_by_image(cell) for cell in results}
        self._made_up = {}
        attending = (c for c in results if (evidence.folders[c] / ATTENTION_FILE).is_file())
        why = {c: _why_undrawn(evidence.records.get(c, results[c].features)) for c in attending}
        self.drawn = {cell for cell in why if not why[cell]}
        self.undrawn = {cell.encoder: why[cell] for cell in why if why[cell]}
        for cell in results:
            found = evidence.statistics_of(cell)
            made_up = found.findings.get("made_up", ())
            self._made_up[cell] = dict(zip(found.images, made_up, strict=False))

    def shelves(self, count: int) -> dict[str, list[Card]]:
        """`count` photos of each kind, or fewer where the split is small. None is shown twice."""
        orders = self._orders()
        count = min(count, math.ceil(len(self._evidence.new_images) / len(orders)))
        chosen: dict[str, list[str]] = {}
        for title, order in orders.items():
            taken = {image for images in chosen.values() for image in images}
            chosen[title] = list(islice((image for image in order if image not in taken), count))
        cards = self._cards([image for images in chosen.values() for image in images])
        return {title: [cards[i] for i in images] for title, images in chosen.items() if images}

    def _orders(self) -> dict[str, list[str]]:
        images, split = shuffled(self._evidence.new_images), self._evidence.vocabulary.split
        ranked = sorted(images, key=next(iter(self._ciders.values())).__getitem__)
        orders = {"Best": ranked[::-1], "Worst": ranked}
        if len(self._captions) > 1:
            orders["Most disagreement"] = sorted(
                images, key=lambda i: agreement([split(c[i]) for c in self._captions.values()])
            )
        return {**orders, "At random": images}

    def _cards(self, images: Sequence[str]) -> dict[str, Card]:
        evidence = self._evidence
        cards = {
            i: Card(i, data_url(evidence.photos[i]), evidence.references[i], []) for i in images
        }
        for cell, result in self._results.items():
            resize = (result.features.get("preprocessing") or {}).get("resize", "")
            maps = evidence.attention_of(cell) if cell in self.drawn else {}
            row = cell.row(result)
            for image, card in cards.items():
                parts = _parts(self._captions[row][image], maps.get(image))
                cider, made_up = self._ciders[cell][image], self._made_up[cell].get(image, ())
                card.captions.append(Caption(row.name, cider, resize, parts, made_up))
        for card in cards.values():
            card.captions[1:] = sorted(card.captions[1:], key=lambda caption: -caption.cider)
        return cards


def agreement(captions: Sequence[Sequence[str]]) -> float:
    """The mean, over pairs of captions, of the share of their words that both have."""
    words = list({word for caption in captions for word in caption})
    has = np.array([[word in own for word in words] for own in map(set, captions)], float)
    both = has @ has.T
    either = both.diagonal() + both.diagonal()[:, None] - both
    return float((both / either.clip(min=1))[np.triu_indices(len(captions), 1)].mean().round(9))


def _why_undrawn(record: Mapping[str, Any]) -> str:
    if why := why_no_maps(record):
        return why
    is_known = record["preprocessing"]["resize"]
    return "" if is_known else "its own transform does not say which part of a photo it keeps"


def _parts(caption: str, maps: WordMaps | None) -> list[tuple[str, str]]:
    parts, done = list[tuple[str, str]](), 0
    for word, weights in zip(*maps, strict=True) if maps else ():
        # The sign for a space is not in the text.
        if found := re.compile(re.escape(word), re.IGNORECASE).search(caption, done):
            drawn = found[0], base64.b64encode(weights).decode()
            parts, done = [*parts, (caption[done : found.start()], ""), drawn], found.end()
    return [part for part in [*parts, (caption[done:], "")] if part[0]]


def data_url(path: Path, side: int = PHOTO_SIDE) -> str:
    """Saved anew, so without the camera's and the place's metadata."""
    try:
        photo = open_photo(path, least_side=side)
    except UnreadablePhoto:
        return ""
    photo.thumbnail((side, side))
    photo.info.clear()
    saved = io.BytesIO()
    photo.save(saved, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{base64.b64encode(saved.getvalue()).decode()}"
