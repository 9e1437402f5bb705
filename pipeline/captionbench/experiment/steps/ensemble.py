"""Fit an ensemble's weights on validation, and caption with all of its members at once."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from captionbench.captioning.listing import LISTING_FILE, write_listing
from captionbench.captioning.members import Member, describe_ensemble
from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.decoders.settings import MODEL_FILE, CaptionSettings
from captionbench.experiment.steps.base import Inputs, PlanStep, remembered
from captionbench.experiment.steps.caption import (
    CAPTIONS_FILE,
    CaptionSource,
    Model,
    captioning_inputs,
)
from captionbench.experiment.steps.score import Score

MOST_TO_FIT = 6  # The time of fitting grows with their number.
WEIGHTS_FILE = "weights.json"


@dataclass(eq=False, repr=False)
class Weigh(PlanStep):
    """`models` are of one fold. `scores` are by cell."""

    kind = "weigh"

    models: Sequence[Model]
    scores: Mapping[Member, Score]
    search: CaptionSettings

    def inputs(self, settings: Inputs) -> Inputs:
        reading = captioning_inputs(self.candidates(), "val", self.search)
        return {**reading, "references": content_digest(self._references())}

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.captioning.ensemble import fit_weights

        loaded, references = [model.load() for model in self.candidates()], self._references()
        features = [model.read_features(cache, list(references)) for model, cache in loaded]
        models = [model for model, _ in loaded]
        weights = fit_weights(models, features, references, self.search, self.label)
        write_json(folder / WEIGHTS_FILE, weights)

    @remembered
    def candidates(self) -> list[Model]:
        """The best on validation."""
        merit = {cell: score.result().scores["val_cider"] for cell, score in self.scores.items()}
        return sorted(self.models, key=lambda one: (-merit[one.cell], one.cell))[:MOST_TO_FIT]

    def reason(self, changes: str) -> str:
        return "its weights are to be fitted"

    def seconds(self) -> float:
        from captionbench.captioning.ensemble import MOST_PICKS

        models = self.models[:MOST_TO_FIT]
        # A trial of the weights has about half of the members.
        trial = len(self._references()) * _seconds_a_photo(models, self.search) / 2
        return MOST_PICKS * len(models) * trial

    def _references(self) -> dict[str, list[str]]:
        return self.models[0].fold.data.choosing


@dataclass(eq=False, repr=False)
class CaptionTogether(CaptionSource):
    """`weights` are the user's, in the order of `models`, or else the step that fits them."""

    kind = "caption"

    models: Sequence[Model]
    scores: Mapping[Member, Score]
    weights: Sequence[float] | Weigh
    split: str
    search: CaptionSettings

    def read_settings(self) -> Inputs:
        weights = None if isinstance(self.weights, Weigh) else self.weights
        cells = [model.cell for model in self.models]
        return {"members": cells, "weights": weights, "caption": asdict(self.search)}

    def inputs(self, settings: Inputs) -> Inputs:
        reading = captioning_inputs(list(self.shares()), self.split, self.search)
        return {**reading, "weights": list(self.shares().values())}

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.captioning.evaluation import caption_together

        members, shares = [model.load() for model in self.shares()], list(self.shares().values())
        captions = caption_together(members, shares, self._images(), self.search, self.label)
        write_json(folder / CAPTIONS_FILE, captions)

    @remembered
    def shares(self) -> dict[Model, float]:
        """Of the members that have any weight."""
        models, weights = self.models, self.weights
        if isinstance(weights, Weigh):
            models = weights.candidates()
            weights = list(read_json_if_whole(weights.output().folder / WEIGHTS_FILE))
        return {model: weight for model, weight in zip(models, weights, strict=True) if weight}

    def description(self) -> Inputs:
        results = {one.cell: asdict(self.scores[one.cell].result()) for one in self.shares()}
        is_fitted = self.settings["weights"] is None
        return describe_ensemble(results, list(self.shares().values()), is_fitted)

    def names(self) -> list[object]:
        return [[model.cell for model in self.shares()], self.settings["weights"] is None]

    def seconds(self) -> float:
        models = self.models if self.settings["weights"] else self.models[:MOST_TO_FIT]
        return len(self._images()) * _seconds_a_photo(models, self.search)

    def _images(self) -> list[str]:
        return list(self.models[0].fold.data.captions(self.split))


@dataclass(eq=False, repr=False)
class ScoreTogether(Score):
    """`places` are the members' output folders, from the root of the project."""

    places: Mapping[Member, Path]

    def read_settings(self) -> Inputs:
        return {**super().read_settings(), "places": [p.as_posix() for p in self.places.values()]}

    def put(self, place: Path) -> None:
        """With the listing that `load` reads."""
        super().put(place)
        root, files = place.parents[2], {}
        for member in self.result().model["members"]:
            cell = Member(*(member[key] for key in Member._fields))
            files[root / self.places[cell] / MODEL_FILE] = member["weight"]
        write_listing(place / LISTING_FILE, files)


def _seconds_a_photo(models: Sequence[Model], search: CaptionSettings) -> float:
    return sum(model.first.trial.to_search(search) for model in models)
