"""What all scores of a run are measured by: the references, the metrics and their tools."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from captionbench.core.storage import content_digest
from captionbench.core.transformers_model import TransformersModel
from captionbench.experiment.steps.base import Inputs
from captionbench.experiment.steps.prepare import Data, Prepare
from captionbench.experiment.workbench import plugin_code
from captionbench.scoring.registry import METRICS, NEED_THE_PARSER, checkpoints_of
from captionbench.scoring.settings import ScoreSettings

if TYPE_CHECKING:
    from captionbench.scoring.scorer import Scorer

METRICS_VERSION = 1  # of the built-in ones, as `PlanStep.version` explains
SECONDS_TO_START_METRICS = 12.0  # not measured, as that would take as long


@dataclass(eq=False, repr=False)
class Yardstick:
    """`folders` has the paths of the judges that `given.metrics` calls by their last names."""

    prepare: Prepare
    given: ScoreSettings
    folders: Mapping[str, str]

    @property
    def split(self) -> str:
        return self.given.split

    @property
    def data(self) -> Data:
        return self.prepare.data

    @cached_property
    def judges(self) -> dict[str, TransformersModel]:
        """Those of the keys, whatever the hub has by the time that they are loaded."""
        names = (name for key in self.given.keys for name in checkpoints_of(key))
        find = self.prepare.bench.transformers_model
        return {name: find(self.folders.get(name, name), name, "score.metrics") for name in names}

    @cached_property
    def signatures(self) -> dict[str, Inputs]:
        """By metric. Installing a missing tool changes one, and so brings its metric."""
        tools = self.prepare.bench.tools
        shared = {"metrics version": METRICS_VERSION, "java": tools.java is not None}
        signatures: dict[str, Inputs] = {name: dict(shared) for name in self.given.keys}
        for name, signature in signatures.items():
            if name in METRICS.plugins():
                signature |= plugin_code(METRICS[name])
            elif name in NEED_THE_PARSER:
                signature["parser"] = tools.parser
            elif judges := checkpoints_of(name):
                signature["revisions"] = [self.judges[judge].revision for judge in judges]
        return signatures

    @cached_property
    def settings(self) -> Inputs:
        metrics = content_digest(list(self.signatures.items()))
        return {"split": self.split, "metrics version": METRICS_VERSION, "metrics": metrics}

    @cached_property
    def language(self) -> Inputs:
        """Judged once, so that all rows get the same metrics. Naming `ptb` says it is English."""
        foreign = 0 if self.prepare.given.tokenizer == "ptb" else self.data.summary["foreign_share"]
        return {"tokenizer": self.data.vocabulary.tokenizer, "language": foreign}

    @cached_property
    def inputs(self) -> Inputs:
        """What scores depend on, besides the captions."""
        references = self.data.captions(self.split)
        digest = content_digest([references, self.data.photos_digest(references)])
        return {**self.settings, "references": digest, **self.language}

    @cached_property
    def scorer(self) -> "Scorer":
        """It stays open, with its JVM and its parsed references, for all the rows."""
        from captionbench.experiment.steps.metric import StoredScorer

        return self.prepare.bench.scorers.enter_context(StoredScorer(self))

    @property
    def has_scorer(self) -> bool:
        return "scorer" in vars(self)

    def seconds_to_start(self) -> float:
        """Only the first step that asks has to wait."""
        remembered = self.prepare.bench.remembered
        is_first, remembered[self] = self not in remembered, True
        return SECONDS_TO_START_METRICS if is_first else 0
