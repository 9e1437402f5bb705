"""Captioning and scoring in one call, as the stages of release 0.1 do it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from captionbench.captioning.ensemble import fit_weights
from captionbench.captioning.evaluation import caption_alone, caption_together
from captionbench.captioning.members import Member, describe_ensemble, shares_of
from captionbench.captioning.recording import References, write_scored
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.features.cache import FeatureCache
from captionbench.scoring.scorer import Scorer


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
    label = label or f"{cache.record.get('encoder')} {model.name}"
    captions = {
        name: caption_alone(
            model, cache, list(ids), search, label, folder if name == split else None
        )
        for name, ids in references.items()
    }
    how = {"split": split, "search": asdict(search), **model.description}
    write_scored(folder, scorer, references, captions, how)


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
    """Without `weights`, they are fitted on validation."""
    loaded, fitted, val = list(members.values()), weights is None, references["val"]
    if weights is None:
        features = [model.read_features(cache, list(val)) for model, cache in loaded]
        weights = fit_weights([model for model, _ in loaded], features, val, search, label)
    weights = shares_of(weights, len(loaded), "The ensemble")
    captions = {
        name: caption_together(loaded, weights, list(ids), search, label)
        for name, ids in references.items()
    }
    described = {member: model.description for member, (model, _) in members.items()}
    how = {"split": split, "search": asdict(search)}
    write_scored(
        folder, scorer, references, captions, how | describe_ensemble(described, weights, fitted)
    )
