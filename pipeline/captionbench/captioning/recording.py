"""Score a split's captions, and write the result's folder. It needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from captionbench.core.storage import write_json
from captionbench.scoring.registry import CIDERS, measure_among
from captionbench.scoring.results import (
    STATISTICS_FILE,
    CellResult,
    Statistics,
    write_per_image,
    write_result,
    write_statistics,
)
from captionbench.scoring.scorer import Scorer

References = Mapping[str, Mapping[str, Sequence[str]]]


def write_scored(
    folder: Path,
    scorer: Scorer,
    references: References,
    captions: Mapping[str, Mapping[str, str]],
    how: Mapping[str, Any],
    choosing: Mapping[str, Sequence[str]],
    photos: Mapping[str, Path] | None = None,
) -> None:
    """`references` and `captions` are by split, and have `val`, of which there may be no captions.

    `how` has the result's fields that say how the captions were made, the `split` among them.
    `choosing` has the references of those validation photos that `val_cider` is of.
    """
    split = how["split"]
    scores = scorer.score(references[split], captions[split], statistics=True, photos=photos)
    rows, corpus, val_images = dict(scores.statistics), dict(scores.corpus), []
    _write_captions(folder / "captions.json", captions[split])
    if captions["val"]:
        val_images = list(choosing)
        texts = {image: captions["val"][image] for image in choosing}
        val = scorer.score(choosing, texts, statistics=True, only=CIDERS)
        measure = measure_among(val.corpus)
        rows["val_cider"], corpus["val_cider"] = val.statistics[measure], val.corpus[measure]
        _write_captions(folder / "val_captions.json", captions["val"])
    write_per_image(folder / "per_image.csv", scores.per_image)
    statistics = Statistics(list(references[split]), rows, val_images, scores.findings)
    write_statistics(folder / STATISTICS_FILE, statistics)
    write_result(folder / "result.json", CellResult(corpus, scorer=scores.signature, **how))


def _write_captions(path: Path, captions: Mapping[str, str]) -> None:
    write_json(path, [{"image_id": image, "caption": text} for image, text in captions.items()])
