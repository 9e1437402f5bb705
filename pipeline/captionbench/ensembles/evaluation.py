"""Weigh an ensemble's members, caption a split with them, and score the captions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from captionbench.ensembles.ensemble import Ensemble
from captionbench.ensembles.fitting import fit_weights
from captionbench.ensembles.settings import ENSEMBLE, Member
from captionbench.evaluation import OnProgress, References, caption_and_score
from captionbench.features.cache import FeatureCache
from captionbench.features.streaming import StreamedFeatures
from captionbench.model import CaptionModel
from captionbench.scoring.scorer import Scorer
from captionbench.search_settings import CaptionSettings
from captionbench.storage import content_digest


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
