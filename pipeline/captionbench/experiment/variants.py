"""What a label stands for: a built-in name, or a variant with settings of its own.

Each kind says in which of the parameters' lists it belongs, and makes its own steps.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from captionbench.captioning.members import EnsembleVariant
from captionbench.captioning.outside import CaptionFiles, ReadyMade
from captionbench.encoders.settings import ExtractSettings
from captionbench.experiment.steps.caption import CaptionSource
from captionbench.experiment.steps.caption_file import ReadCaptions
from captionbench.experiment.steps.extract import Extract
from captionbench.experiment.steps.features import FeatureStep
from captionbench.experiment.steps.import_features import ImportFeatures
from captionbench.experiment.steps.join import Join
from captionbench.experiment.steps.prepare import Prepare
from captionbench.experiment.steps.ready_made import WriteCaptions
from captionbench.experiment.steps.train import DecoderChoice
from captionbench.features.import_settings import ImportSettings
from captionbench.training.settings import SelfCriticalSettings

Earlier = Mapping[str, FeatureStep]  # the steps of the encoders before this one, by label


@dataclass(frozen=True)
class Network:
    listed_in: ClassVar = "encoders"
    why_not_tunable: ClassVar = ""

    name: str
    extract: ExtractSettings

    @property
    def parts(self) -> dict[str, "Network"]:
        return {}

    @property
    def networks(self) -> list["Network"]:
        return [self]

    def step(self, label: str, prepare: Prepare, earlier: Earlier) -> FeatureStep:
        return Extract(prepare.bench, label, prepare, None, self.name, self.extract)


@dataclass(frozen=True)
class Joined:
    listed_in: ClassVar = "encoders"
    why_not_tunable: ClassVar = "encoders side by side, which cannot be fine-tuned"

    parts: dict[str, Network]

    @property
    def networks(self) -> list[Network]:
        return list(self.parts.values())

    def step(self, label: str, prepare: Prepare, earlier: Earlier) -> FeatureStep:
        return Join(prepare.bench, label, prepare, None, [earlier[part] for part in self.parts])


class Imported(ImportSettings):
    listed_in = "encoders"
    why_not_tunable = "imported features, with no network to fine-tune"

    @property
    def parts(self) -> dict[str, Network]:
        return {}

    @property
    def networks(self) -> list[Network]:
        return []

    def step(self, label: str, prepare: Prepare, earlier: Earlier) -> FeatureStep:
        return ImportFeatures(prepare.bench, label, prepare, None, self)


@dataclass(frozen=True)
class DecoderVariant(DecoderChoice):
    listed_in: ClassVar = "decoders"

    self_critical: SelfCriticalSettings | None = None


class FileVariant(CaptionFiles):
    listed_in = "outside"

    def runs(self, label: str, prepare: Prepare, split: str) -> list[CaptionSource]:
        return [ReadCaptions(prepare.bench, label, prepare, split, self, f) for f in self.files]


class ReadyMadeVariant(ReadyMade):
    listed_in = "outside"

    def runs(self, label: str, prepare: Prepare, split: str) -> list[CaptionSource]:
        return [WriteCaptions(prepare.bench, label, prepare, split, self)]


EncoderVariant = Network | Joined | Imported
OutsideVariant = FileVariant | ReadyMadeVariant
Variant = EncoderVariant | DecoderVariant | EnsembleVariant | OutsideVariant


def listed_in(name: str, variants: Mapping[str, Variant | None]) -> dict[str, Any]:
    return {label: one for label, one in variants.items() if one and one.listed_in == name}
