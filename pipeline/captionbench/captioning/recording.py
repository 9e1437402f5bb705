"""Score a split's captions, and write the result's folder. It needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from captionbench.core.storage import write_json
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
    photos: Mapping[str, Path] | None = None,
) -> None:
    """`references` and `captions` are by split, and have `val`.

    `how` has the result's fields that say how the captions were made, the `split` among them.
    """
    split = how["split"]
    scores = scorer.score(references[split], captions[split], statistics=True, photos=photos)
    validation = scorer.score(references["val"], captions["val"], statistics=True, only=["cider"])
    coco_results = [{"image_id": image, "caption": text} for image, text in captions[split].items()]
    write_json(folder / "captions.json", coco_results)
    write_per_image(folder / "per_image.csv", scores.per_image)
    rows = {**scores.statistics, "val_cider": validation.statistics["cider"]}
    statistics = Statistics(list(references[split]), rows, list(references["val"]))
    write_statistics(folder / STATISTICS_FILE, statistics)
    corpus = {**scores.corpus, "val_cider": validation.corpus["cider"]}
    write_result(folder / "result.json", CellResult(corpus, scorer=scores.signature, **how))
