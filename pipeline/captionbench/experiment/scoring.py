"""The plan from a trained model on: captions, each metric's statistics, and results."""

from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.captioning.members import Member, describe, describe_ensemble
from captionbench.core.storage import content_digest, read_json_if_whole, write_json
from captionbench.decoders.settings import MODEL_FILE
from captionbench.experiment.inputs import CAPTIONS_FILE, DESCRIPTION_FILE
from captionbench.experiment.outside import outside_captions
from captionbench.experiment.plan import Plan
from captionbench.experiment.signs import Sign
from captionbench.experiment.store import Step

if TYPE_CHECKING:
    from captionbench.decoders.model import CaptionModel
    from captionbench.experiment.stored_scorer import StoredScorer
    from captionbench.features.cache import FeatureCache
    from captionbench.scoring.results import CellResult
    from captionbench.scoring.scorer import Scorer

MOST_TO_FIT = 6  # The time of fitting grows with their number.
WEIGHTS_FILE = "weights.json"


class Scorers(ExitStack):
    """Scorers that stay open, with their JVM and their parsed references, for plans in turn."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[str, StoredScorer] = {}

    def of(self, plan: Plan) -> "Scorer":
        from captionbench.experiment.stored_scorer import StoredScorer, scorer_settings

        if (key := repr(scorer_settings(plan))) not in self._open:
            self._open[key] = self.enter_context(StoredScorer(plan))
        self._open[key].plan = plan
        return self._open[key]


class Scoring(ExitStack):
    """Use it in a `with` block. METEOR starts once at the most in it, or in that of `scorers`."""

    def __init__(self, plan: Plan, scorers: Scorers | None = None) -> None:
        super().__init__()
        self._scorers = scorers or self.enter_context(Scorers())
        self._plan, self._params = plan, plan.params
        self._splits: list[str] = list(dict.fromkeys(["val", plan.params.score.split]))

    def result(self, cell: Member) -> Step:
        captions = self._by_split(lambda fold, split: self._captions(fold, cell, split))
        return self._result(describe(cell), captions, self._described(captions["val"][0]), [])

    def read_result(self, cell: Member) -> "CellResult":
        from captionbench.scoring.results import read_result

        return read_result(self._plan.get(self.result(cell)).folder / "result.json")

    def ensemble(self, label: str) -> Step:
        """Each fold has weights of its own. The result records the first's."""
        is_fitted = self._params.ensembles[label].weights is None
        used = {fold: self._weights(fold, label) for fold in self._plan.folds}
        captions = self._by_split(
            lambda fold, split: self._joint_captions(fold, label, used[fold], split)
        )
        first = used[self._plan.folds[0]]

        def description() -> Sign:
            described = {cell: asdict(self.read_result(cell)) for cell in first}
            return describe_ensemble(described, list(first.values()), is_fitted)

        return self._result(label, captions, description, [list(first), is_fitted])

    def outside(self, label: str, run: int) -> Step:
        step = outside_captions(self._plan, label, run)
        captions = {split: [step] for split in self._splits}
        return self._result(label, captions, self._described(step), [])

    def fitting(self, fold: Plan, label: str) -> Step:
        members, references = self._members(label), fold.data.captions("val")

        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.ensemble import fit_weights

            loaded = [self._loaded(fold, cell) for cell in members]
            features = [model.read_features(cache, list(references)) for model, cache in loaded]
            models, search = [model for model, _ in loaded], self._params.caption
            weights = fit_weights(models, features, references, search, label)
            write_json(folder / WEIGHTS_FILE, weights)

        inputs = {**self._reading(fold, members, "val"), "references": content_digest(references)}
        return Step("weigh", {**inputs, "mixing": self._mixing}, make, label)

    def nearest(self, encoder: str) -> Step:
        """The reference line that copies from the nearest training photo, by this encoder."""
        plan, split, features = self._plan, self._params.score.split, self._plan.features(encoder)

        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.nearest import copy_from_nearest
            from captionbench.features.cache import FeatureCache
            from captionbench.scoring.results import STATISTICS_FILE, Statistics, write_statistics

            cache, references = FeatureCache(features.path), plan.data.captions(split)
            texts: dict[str, str] = {}
            for data in (fold.data for fold in plan.folds):
                train, images = data.captions("train"), list(data.captions(split))
                texts |= copy_from_nearest(cache, train, images, data.vocabulary)
            rows = self._scorer.score(references, texts, True, plan.data.photos).statistics
            write_statistics(folder / STATISTICS_FILE, Statistics(list(references), rows))

        trained = [fold.data.captions("train") for fold in plan.folds]
        inputs = {
            "features": features.digest(plan.data.photos),
            "captions": content_digest(trained),
        }
        return Step("lines", {**inputs, **self._yardstick}, make, encoder)

    def lines(self) -> Step:
        data, split = self._plan.data, self._params.score.split

        def make(folder: Path, progress: Path) -> None:
            from captionbench.scoring.lines import write_lines

            train, references = data.captions("train"), data.captions(split)
            write_lines(folder, self._scorer, train, references, data.photos)

        train = content_digest(list(data.captions("train").values()))
        return Step("lines", {"split": split, "captions": train, **self._yardstick}, make, split)

    def _by_split(self, step: Callable[[Plan, str], Step]) -> dict[str, list[Step]]:
        return {split: [step(fold, split) for fold in self._plan.folds] for split in self._splits}

    def _described(self, captions: Step) -> Callable[[], Sign]:
        return lambda: read_json_if_whole(self._plan.get(captions).folder / DESCRIPTION_FILE)

    def _captions(self, fold: Plan, cell: Member, split: str) -> Step:
        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.evaluation import caption_alone

            model, cache = self._loaded(fold, cell)
            label, images = fold.title(cell), list(fold.data.captions(split))
            captions = caption_alone(model, cache, images, self._params.caption, label, folder)
            write_json(folder / CAPTIONS_FILE, captions)
            write_json(folder / DESCRIPTION_FILE, model.description)

        return Step("caption", self._reading(fold, [cell], split), make, describe(cell))

    def _joint_captions(
        self, fold: Plan, label: str, weights: Mapping[Member, float], split: str
    ) -> Step:
        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.evaluation import caption_together

            members = [self._loaded(fold, cell) for cell in weights]
            images, shares = list(fold.data.captions(split)), list(weights.values())
            captions = caption_together(members, shares, images, self._params.caption, label)
            write_json(folder / CAPTIONS_FILE, captions)

        inputs = {**self._reading(fold, weights, split), "weights": list(weights.values())}
        return Step("caption", {**inputs, "mixing": self._mixing}, make, label)

    def _weights(self, fold: Plan, label: str) -> dict[Member, float]:
        """Of the members that have any."""
        weights = self._params.ensembles[label].weights or read_json_if_whole(
            self._plan.get(self.fitting(fold, label)).folder / WEIGHTS_FILE
        )
        pairs = zip(self._members(label), weights, strict=True)
        return {cell: weight for cell, weight in pairs if weight}

    def _members(self, label: str) -> list[Member]:
        row = self._params.ensembles[label]
        if row.weights is not None:
            return list(row.members)
        merit = {cell: self.read_result(cell).scores["val_cider"] for cell in row.members}
        return sorted(merit, key=lambda cell: (-merit[cell], cell))[:MOST_TO_FIT]

    def _result(
        self,
        label: str,
        captions: Mapping[str, Sequence[Step]],
        description: Callable[[], Sign],
        names: Any,
    ) -> Step:
        """`captions` has, by split, a step for each fold."""
        data, split = self._plan.data, self._params.score.split

        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.recording import write_scored
            from captionbench.scoring.results import ATTENTION_FILE, join_attention

            if not self._plan.store.find(captions[split][-1]):
                self._scorer.warm_up()  # The JVM starts while the model writes.
            made = {name: list(map(self._plan.get, steps)) for name, steps in captions.items()}
            references, texts = {name: data.captions(name) for name in made}, {}
            for name, parts in made.items():
                given = ChainMap(*(read_json_if_whole(m.folder / CAPTIONS_FILE) for m in parts))
                texts[name] = {image: given[image] for image in references[name] if image in given}
            how = {"split": split, "search": asdict(self._params.caption), **description()}
            write_scored(folder, self._scorer, references, texts, how, data.photos)
            if maps := [
                m.folder / ATTENTION_FILE for m in made[split] if ATTENTION_FILE in m.files
            ]:
                join_attention(maps, folder / ATTENTION_FILE)

        first, *others = captions[split]
        inputs = {
            **first.inputs,
            "folds": content_digest([step.key for step in others]),
            "validation": content_digest([[s.key for s in captions["val"]], data.captions("val")]),
            "members": names,
            **self._yardstick,
        }
        return Step("score", inputs, make, label)

    def _reading(self, fold: Plan, cells: Collection[Member], split: str) -> Sign:
        """What the captions of these models depend on."""
        images, signs = list(fold.data.captions(split)), fold.signs
        models = list(map(fold.model, cells))
        kinds = (signs.decoder_kind(self._params.decoders[cell.decoder].name) for cell in cells)
        return {
            "model": content_digest([model.files[MODEL_FILE] for model, _ in models]),
            "photos": content_digest([images, *(read.digest(images) for _, read in models)]),
            "caption": asdict(self._params.caption),
            "code": content_digest([kind["code"] for kind in kinds]),
        }

    def _loaded(self, fold: Plan, cell: Member) -> tuple["CaptionModel", "FeatureCache"]:
        from captionbench.core.hardware import pick_device
        from captionbench.decoders.model import load_model
        from captionbench.features.cache import FeatureCache

        model, features = fold.model(cell)
        device = pick_device(self._params.runtime.device)
        return load_model(model.folder / MODEL_FILE, device), FeatureCache(features.path)

    @cached_property
    def _mixing(self) -> str:
        return self._plan.signs.code_of("ensemble")

    @cached_property
    def _yardstick(self) -> Sign:
        """What scores depend on, besides the captions."""
        data, signs, split = self._plan.data, self._plan.signs, self._params.score.split
        references = data.captions(split)
        return {
            "split": split,
            "references": content_digest([references, data.photos_digest(references)]),
            "tokenizer": data.vocabulary.tokenizer,
            "language": data.foreign_share(self._params.data.tokenizer),
            "metrics": content_digest(list(signs.metrics.items())),
            "scoring code": signs.scoring_code,
        }

    @cached_property
    def _scorer(self) -> "Scorer":
        return self._scorers.of(self._plan)
