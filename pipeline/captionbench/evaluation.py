"""Caption a split with a trained model, and score the captions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from captionbench.attending import attention_while_writing
from captionbench.features.cache import FeatureCache
from captionbench.model import CaptionModel
from captionbench.progress import progress_bar
from captionbench.result_arrays import (
    ATTENTION_FILE,
    STATISTICS_FILE,
    Statistics,
    write_attention,
    write_statistics,
)
from captionbench.results import CellResult, write_result
from captionbench.scoring.per_image_csv import write_per_image
from captionbench.scoring.scorer import Scorer
from captionbench.scoring.totals import mean_statistics
from captionbench.search_settings import CaptionSettings
from captionbench.storage import write_json

References = Mapping[str, Mapping[str, Sequence[str]]]
OnProgress = Callable[[int], object]


def evaluate(
    model: CaptionModel,
    cache: FeatureCache,
    references: References,
    split: str,
    search: CaptionSettings,
    scorer: Scorer,
    folder: Path,
    label: str = "",
) -> None:
    """Write `split`'s captions and scores to `folder`. `references` is by split, and has `val`."""

    def caption(images: list[str], on_progress: OnProgress) -> list[str]:
        return model.caption(model.read_features(cache, images), search, on_progress)

    captions = caption_and_score(
        caption,
        references,
        split,
        search,
        scorer,
        folder,
        label or f"{cache.record.get('encoder')} {model.name}",
        decoder_params=model.parameter_count,
        features=model.feature_record,
        model={"decoder": model.name, **asdict(model.decoder.config)},
        training=model.training_record,
    )
    features = model.read_features(cache, list(captions))
    if maps := attention_while_writing(model, features, list(captions.values())):
        by_image = zip(captions, maps, strict=True)
        write_attention(folder / ATTENTION_FILE, {i: (w, m.numpy()) for i, (w, m) in by_image})


def caption_and_score(
    caption: Callable[[list[str], OnProgress], list[str]],
    references: References,
    split: str,
    search: CaptionSettings,
    scorer: Scorer,
    folder: Path,
    label: str,
    **description: Any,
) -> dict[str, str]:
    """Return `split`'s captions. `description` has the result's fields that say what wrote them."""
    captions = {}
    with progress_bar(f"caption {label}", sum(map(len, references.values())), "image") as bar:
        for name, images in references.items():
            captions[name] = dict(zip(images, caption(list(images), bar.update), strict=True))
    scores = scorer.score(references[split], captions[split], statistics=True)
    validation = scorer.cider_by_image(references["val"], captions["val"])
    coco_results = [{"image_id": image, "caption": text} for image, text in captions[split].items()]
    write_json(folder / "captions.json", coco_results)
    write_per_image(folder / "per_image.csv", scores.per_image)
    rows = {**scores.statistics, "val_cider": mean_statistics(validation.per_image)}
    statistics = Statistics(list(references[split]), rows, list(references["val"]))
    write_statistics(folder / STATISTICS_FILE, statistics)
    result = CellResult(
        scores={**scores.corpus, "val_cider": 100 * float(validation.corpus)},
        split=split,
        search=asdict(search),
        scorer=scores.signature,
        **description,
    )
    write_result(folder / "result.json", result)
    return captions[split]
