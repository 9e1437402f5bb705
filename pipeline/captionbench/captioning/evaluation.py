"""Caption a split with a trained model, and score the captions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from captionbench.captioning.attending import attention_while_writing
from captionbench.captioning.ensemble import Ensemble, fit_weights
from captionbench.captioning.members import ENSEMBLE, Member
from captionbench.core.progress import progress_bar
from captionbench.core.storage import content_digest, write_json
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.features.cache import FeatureCache
from captionbench.features.streaming import StreamedFeatures
from captionbench.scoring.results import (
    ATTENTION_FILE,
    STATISTICS_FILE,
    CellResult,
    Statistics,
    write_attention,
    write_per_image,
    write_result,
    write_statistics,
)
from captionbench.scoring.scorer import Scorer
from captionbench.scoring.totals import mean_statistics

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


def evaluate_ensemble(
    members: Mapping[Member, tuple[CaptionModel, FeatureCache]],
    weights: Sequence[float] | None,
    references: References,
    split: str,
    search: CaptionSettings,
    scorer: Scorer,
    folder: Path,
    label: str,
) -> None:
    """As `evaluate` does for one model. Without `weights`, they are fitted on validation."""

    def features(images: list[str]) -> list[StreamedFeatures]:
        return [m.read_features(cache, images) for m, cache in members.values()]

    models, fitted = [model for model, _ in members.values()], weights is None
    if weights is None:
        weights = fit_weights(
            models, features(list(references["val"])), references["val"], search, label
        )
    ensemble = Ensemble(models, weights)

    def caption(images: list[str], on_progress: OnProgress) -> list[str]:
        return ensemble.caption(features(images), search, on_progress)

    used = {m: weight for m, weight in zip(members, ensemble.weights, strict=True) if weight}
    models = [members[member][0] for member in used]
    tuned_to_cider = sum("self_critical" in model.training_record for model in models)
    caption_and_score(
        caption,
        references,
        split,
        search,
        scorer,
        folder,
        label,
        decoder_params=sum(model.parameter_count for model in models),
        features=_encoders_together([model.feature_record for model in models]),
        model={
            "decoder": ENSEMBLE,
            "fitted": fitted,
            "members": [{**member._asdict(), "weight": weight} for member, weight in used.items()],
        },
        training={"self_critical": {"members": tuned_to_cider}} if tuned_to_cider else {},
    )


def _encoders_together(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """An encoder that several members read counts once."""
    sizes = list({content_digest(record): record["parameters"] for record in records}.values())
    untrained = all(record["weights"] == "random" for record in records)
    return {
        "weights": "random" if untrained else ENSEMBLE,
        "parameters": None if None in sizes else sum(sizes),
        "top5_error": None,
    }
