"""Score a row's captions, and write its result."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from captionbench.core.storage import content_digest
from captionbench.decoders.settings import CaptionSettings
from captionbench.experiment.steps.base import Counts, Inputs, PlanStep
from captionbench.experiment.steps.caption import CaptionSource
from captionbench.experiment.steps.yardstick import Yardstick

if TYPE_CHECKING:
    from captionbench.scoring.results import CellResult

# Not measured, as that would take as long as the work.
SECONDS_A_PHOTO, BYTES_A_PHOTO = 0.012, 1500


@dataclass(eq=False, repr=False)
class Score(PlanStep):
    """`captions` has, for validation and the scored split, a step for each fold.

    Its key holds their keys and not their outputs, so the store need not keep them.
    """

    kind = "score"

    captions: Mapping[str, Sequence[CaptionSource]]
    yardstick: Yardstick
    search: CaptionSettings

    def read_settings(self) -> Inputs:
        return {"caption": asdict(self.search), **self.yardstick.settings}

    def inputs(self, settings: Inputs) -> Inputs:
        first, *others = self.captions[self.yardstick.split]
        validation = [step.key().digest for step in self.captions["val"]]
        return {
            **first.key().inputs,
            "folds": content_digest([step.key().digest for step in others]),
            "validation": content_digest([validation, self.yardstick.data.choosing]),
            "members": first.names(),
            **self.yardstick.inputs,
        }

    def make(self, folder: Path, progress: Path) -> None:
        from captionbench.captioning.recording import write_scored
        from captionbench.scoring.results import ATTENTION_FILE, join_attention

        data, split, scorer = self.yardstick.data, self.yardstick.split, self.yardstick.scorer
        references, texts = {name: data.captions(name) for name in self.captions}, {}
        for name, steps in self.captions.items():
            given = ChainMap(*(step.captions() for step in steps))
            texts[name] = {image: given[image] for image in references[name] if image in given}
        # Each fold has a model of its own. The result records the first's.
        described = self.captions["val"][0].description()
        how = {"split": split, "search": asdict(self.search), **described}
        write_scored(folder, scorer, references, texts, how, data.choosing, data.photos)
        outputs = [step.output() for step in self.captions[split]]
        if maps := [one.folder / ATTENTION_FILE for one in outputs if ATTENTION_FILE in one.files]:
            join_attention(maps, folder / ATTENTION_FILE)

    def result(self) -> "CellResult":
        from captionbench.scoring.results import read_result

        return read_result(self.output().folder / "result.json")

    def seconds(self) -> float:
        photos = len(self.yardstick.data.captions(self.yardstick.split))
        return self.yardstick.seconds_to_start() + photos * SECONDS_A_PHOTO

    def size(self, counts: Counts) -> float:
        return counts.scored * BYTES_A_PHOTO
