"""Caption a split with a trained model, and score the captions."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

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


def evaluate(
    model: CaptionModel,
    cache: FeatureCache,
    references: Mapping[str, Mapping[str, Sequence[str]]],
    split: str,
    search: CaptionSettings,
    scorer: Scorer,
    folder: Path,
    label: str = "",
) -> None:
    """Write `split`'s captions and scores to `folder`. `references` is by split, and has `val`."""
    captions = {}
    label = label or f"{cache.record.get('encoder')} {model.name}"
    with progress_bar(f"caption {label}", sum(map(len, references.values())), "image") as bar:
        for name, images in references.items():
            found = model.caption(model.read_features(cache, list(images)), search, bar.update)
            captions[name] = dict(zip(images, found, strict=True))
    scores = scorer.score(references[split], captions[split], statistics=True)
    validation = scorer.cider_by_image(references["val"], captions["val"])
    result = CellResult(
        scores={**scores.corpus, "val_cider": 100 * float(validation.corpus)},
        decoder_params=sum(parameter.numel() for parameter in model.decoder.parameters()),
        split=split,
        features=model.feature_record,
        model={"decoder": model.name, **asdict(model.decoder.config)},
        training=model.training_record,
        search=asdict(search),
        scorer=scores.signature,
    )
    coco_results = [{"image_id": image, "caption": text} for image, text in captions[split].items()]
    write_json(folder / "captions.json", coco_results)
    write_per_image(folder / "per_image.csv", scores.per_image)
    rows = {**scores.statistics, "val_cider": mean_statistics(validation.per_image)}
    statistics = Statistics(list(references[split]), rows, list(references["val"]))
    write_statistics(folder / STATISTICS_FILE, statistics)
    features = model.read_features(cache, list(captions[split]))
    if maps := attention_while_writing(model, features, list(captions[split].values())):
        by_image = zip(captions[split], maps, strict=True)
        write_attention(folder / ATTENTION_FILE, {i: (w, m.numpy()) for i, (w, m) in by_image})
    write_result(folder / "result.json", result)
