"""The plan from a trained model on: captions, each metric's statistics, and results."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.captioning.members import Member, describe, describe_ensemble
from captionbench.core.storage import content_digest, link_or_copy, read_json_if_whole, write_json
from captionbench.decoders.settings import MODEL_FILE
from captionbench.experiment.plan import Plan
from captionbench.experiment.signs import Sign
from captionbench.experiment.store import Step

if TYPE_CHECKING:
    from captionbench.decoders.model import CaptionModel
    from captionbench.features.cache import FeatureCache
    from captionbench.scoring.results import CellResult
    from captionbench.scoring.scorer import Scorer

MOST_TO_FIT = 6  # The time of fitting grows with their number.
CAPTIONS_FILE, DESCRIPTION_FILE, WEIGHTS_FILE = "captions.json", "model.json", "weights.json"


class Scoring(ExitStack):
    """Use it in a `with` block, in which METEOR starts once at the most."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan, self._params = plan, plan.params
        self._splits: list[str] = list(dict.fromkeys(["val", plan.params.score.split]))

    def result(self, cell: Member) -> Step:
        captions = {split: self._captions(cell, split) for split in self._splits}

        def description() -> Sign:
            return read_json_if_whole(self._plan.get(captions["val"]).folder / DESCRIPTION_FILE)

        return self._result(describe(cell), captions, description, [])

    def read_result(self, cell: Member) -> "CellResult":
        from captionbench.scoring.results import read_result

        return read_result(self._plan.get(self.result(cell)).folder / "result.json")

    def ensemble(self, label: str) -> Step:
        row = self._params.ensembles[label]
        members, weights = self._members(label), row.weights
        if weights is None:
            weights = read_json_if_whole(self._plan.get(self.fitting(label)).folder / WEIGHTS_FILE)
        used = {cell: weight for cell, weight in zip(members, weights, strict=True) if weight}
        captions = {split: self._joint_captions(label, used, split) for split in self._splits}

        def description() -> Sign:
            described = {cell: asdict(self.read_result(cell)) for cell in used}
            return describe_ensemble(described, list(used.values()), row.weights is None)

        return self._result(label, captions, description, [list(used), row.weights is None])

    def fitting(self, label: str) -> Step:
        members, references = self._members(label), self._plan.data.captions("val")

        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.ensemble import fit_weights

            loaded = list(map(self._loaded, members))
            features = [model.read_features(cache, list(references)) for model, cache in loaded]
            models, search = [model for model, _ in loaded], self._params.caption
            weights = fit_weights(models, features, references, search, label)
            write_json(folder / WEIGHTS_FILE, weights)

        inputs = {**self._reading(members, "val"), "references": content_digest(references)}
        return Step("weigh", {**inputs, "mixing": self._mixing}, make, label)

    def lines(self) -> Step:
        data, split = self._plan.data, self._params.score.split

        def make(folder: Path, progress: Path) -> None:
            from captionbench.scoring.lines import write_lines

            train, references = data.captions("train"), data.captions(split)
            write_lines(folder, self._scorer, train, references, data.photos)

        train = content_digest(list(data.captions("train").values()))
        return Step("lines", {"split": split, "captions": train, **self._yardstick}, make, split)

    def _captions(self, cell: Member, split: str) -> Step:
        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.evaluation import caption_alone

            model, cache = self._loaded(cell)
            label, images = f"{cell.encoder} {cell.decoder}", list(self._plan.data.captions(split))
            captions = caption_alone(model, cache, images, self._params.caption, label, folder)
            write_json(folder / CAPTIONS_FILE, captions)
            write_json(folder / DESCRIPTION_FILE, model.description)

        return Step("caption", self._reading([cell], split), make, describe(cell))

    def _joint_captions(self, label: str, weights: Mapping[Member, float], split: str) -> Step:
        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.evaluation import caption_together

            members, images = list(map(self._loaded, weights)), self._plan.data.captions(split)
            shares, search = list(weights.values()), self._params.caption
            captions = caption_together(members, shares, list(images), search, label)
            write_json(folder / CAPTIONS_FILE, captions)

        inputs = {**self._reading(weights, split), "weights": list(weights.values())}
        return Step("caption", {**inputs, "mixing": self._mixing}, make, label)

    def _members(self, label: str) -> list[Member]:
        row = self._params.ensembles[label]
        if row.weights is not None:
            return list(row.members)
        merit = {cell: self.read_result(cell).scores["val_cider"] for cell in row.members}
        return sorted(merit, key=lambda cell: (-merit[cell], cell))[:MOST_TO_FIT]

    def _result(
        self, label: str, captions: Mapping[str, Step], description: Callable[[], Sign], names: Any
    ) -> Step:
        data, split = self._plan.data, self._params.score.split

        def make(folder: Path, progress: Path) -> None:
            from captionbench.captioning.recording import write_scored
            from captionbench.scoring.results import ATTENTION_FILE

            if not self._plan.store.find(captions[split]):
                self._scorer.warm_up()  # The JVM starts while the model writes.
            made = {name: self._plan.get(step) for name, step in captions.items()}
            texts = {name: read_json_if_whole(m.folder / CAPTIONS_FILE) for name, m in made.items()}
            references = {name: data.captions(name) for name in made}
            how = {"split": split, "search": asdict(self._params.caption), **description()}
            write_scored(folder, self._scorer, references, texts, how, data.photos)
            if ATTENTION_FILE in made[split].files:
                link_or_copy(made[split].folder / ATTENTION_FILE, folder / ATTENTION_FILE)

        inputs = {
            **captions[split].inputs,
            "validation": content_digest([captions["val"].key, data.captions("val")]),
            "members": names,
            **self._yardstick,
        }
        return Step("score", inputs, make, label)

    def _reading(self, cells: Collection[Member], split: str) -> Sign:
        """What the captions of these models depend on."""
        images, signs = list(self._plan.data.captions(split)), self._plan.signs
        models = list(map(self._plan.model, cells))
        kinds = (signs.decoder_kind(self._params.decoders[cell.decoder].name) for cell in cells)
        return {
            "model": content_digest([model.files[MODEL_FILE] for model, _ in models]),
            "photos": content_digest([images, *(read.digest(images) for _, read in models)]),
            "caption": asdict(self._params.caption),
            "code": content_digest([kind["code"] for kind in kinds]),
        }

    def _loaded(self, cell: Member) -> tuple["CaptionModel", "FeatureCache"]:
        from captionbench.core.hardware import pick_device
        from captionbench.decoders.model import load_model
        from captionbench.features.cache import FeatureCache

        model, features = self._plan.model(cell)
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
            "metrics": content_digest(list(signs.metrics.items())),
            "scoring code": signs.scoring_code,
        }

    @cached_property
    def _scorer(self) -> "Scorer":
        from captionbench.experiment.stored_scorer import StoredScorer

        return self.enter_context(StoredScorer(self._plan))
