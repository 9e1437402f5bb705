"""Caption a split with a trained model, and score the captions."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from captionbench.features.cache import FeatureCache
from captionbench.model import CaptionModel
from captionbench.progress import progress_bar
from captionbench.results import CellResult, write_result
from captionbench.scoring.per_image_csv import write_per_image
from captionbench.scoring.scorer import Scorer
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
    scores = scorer.score(references[split], captions[split])
    result = CellResult(
        scores={**scores.corpus, "val_cider": scorer.cider(references["val"], captions["val"])},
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
    write_result(folder / "result.json", result)
